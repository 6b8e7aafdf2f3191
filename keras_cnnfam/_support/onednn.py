"""oneDNN, TensorFlow's CPU kernels: when to turn them on, and how to avoid their one trap.

Without AVX-512, oneDNN convolves a batch of exactly one image hundreds of times more slowly than
a batch of two. This module says when that applies. Usable before TensorFlow is imported.
"""

import functools
import os
import platform
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from keras_cnnfam._support.errors import UsageError

VARIABLE = "TF_ENABLE_ONEDNN_OPTS"
STOCK_VARIABLE = "CNNFAM_STOCK"


def is_stock() -> bool:
    """Return whether the user has turned off all that we do in place of Keras and TensorFlow."""
    return os.environ.get(STOCK_VARIABLE, "").lower() not in ("", "0", "false")


@functools.cache
def cpu_flags() -> frozenset[str]:
    """Return the instruction sets that Linux reports; none on other systems."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return frozenset(next((line for line in lines if line.startswith("flags")), "").split()[2:])


def choose(smallest_batch: int) -> None:
    """Set oneDNN for a command, unless the user has. TensorFlow reads it once, on import."""
    if _is_x86():
        is_trapped = smallest_batch == 1 and not _may_use("avx512f")
        os.environ.setdefault(VARIABLE, "0" if is_trapped or is_stock() else "1")


def setting() -> str:
    """Return "on", "off", or "default" where TensorFlow decides."""
    value = os.environ.get(VARIABLE)
    if value is None:
        return "default"
    return "off" if value.lower() in ("0", "false") else "on"


def has_fast_bfloat16() -> bool:
    return setting() != "off" and (_may_use("avx512_bf16") or _may_use("amx_bf16"))


def has_avx512() -> bool:
    return may_be_on() and _may_use("avx512f")


def has_amx() -> bool:
    return setting() != "off" and _may_use("amx_bf16")


def fewest_images() -> int:
    """Return the size of the smallest batch that runs at full speed."""
    is_off = setting() == "off" or is_off_by_default()
    is_trapped = _is_x86() and not is_off and not _may_use("avx512f")
    return 2 if is_trapped and not sees_a_gpu() else 1


def may_be_on() -> bool:
    return _is_x86() and setting() != "off" and not is_off_by_default()


def run_padded(function: Callable[[Any], Any], images: Any) -> Any:
    """Return `function` of a batch, or a dict of them. A lone image is doubled if that pays."""
    import keras

    count = keras.tree.flatten(images)[0].shape[0]
    if count is None or count >= fewest_images() or keras.config.backend() != "tensorflow":
        return function(images)
    results = function(keras.tree.map_structure(lambda x: keras.ops.concatenate([x, x]), images))
    return keras.tree.map_structure(lambda each: each[:1], results)


def batch_size_without_lone_image(images: int, batch_size: int) -> int:
    """Raise a batch size until the last batch has more than one image."""
    while images > batch_size and images % batch_size == 1:
        batch_size += 1
    return batch_size


def check_training_batch(images: int) -> None:
    if setting() == "on" and images < fewest_images():
        raise UsageError(
            "On this processor oneDNN is hundreds of times slower on one image at a time. "
            f"Set {VARIABLE}=0, or a larger batch_size."
        )


def is_off_by_default() -> bool:
    """Return whether TensorFlow, left to decide, keeps oneDNN off on this processor."""
    is_newer = cpu_flags() & {"avx512_vnni", "avx512_bf16", "avx_vnni", "amx_bf16"}
    return setting() == "default" and "avx2" in cpu_flags() and not is_newer


def sees_a_gpu() -> bool:
    tensorflow = sys.modules.get("tensorflow")
    return bool(tensorflow and tensorflow.config.get_visible_devices("GPU"))


def _is_x86() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64")


def _may_use(flag: str) -> bool:
    """Return whether oneDNN may use an instruction set.

    Any cap on oneDNN's instruction set is taken to rule the flag out, which is the safe side.
    """
    cap = os.environ.get("ONEDNN_MAX_CPU_ISA", "DEFAULT").upper()
    return flag in cpu_flags() and cap in ("DEFAULT", "ALL")
