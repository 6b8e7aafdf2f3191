"""What the processor offers, and the oneDNN setting. Usable before TensorFlow is imported."""

import functools
import os
import platform
from pathlib import Path

ONEDNN_VARIABLE = "TF_ENABLE_ONEDNN_OPTS"


@functools.cache
def cpu_flags() -> frozenset[str]:
    """The instruction sets that Linux reports; none on other systems."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return frozenset(next((line for line in lines if line.startswith("flags")), "").split()[2:])


def choose_onednn(smallest_batch: int) -> None:
    """Set oneDNN for a command, unless the user has. TensorFlow reads it once, on import."""
    if _is_x86():
        is_trapped = smallest_batch == 1 and not _may_use("avx512f")
        os.environ.setdefault(ONEDNN_VARIABLE, "0" if is_trapped else "1")


def onednn_setting() -> str:
    """ "on", "off", or "default" where TensorFlow decides."""
    value = os.environ.get(ONEDNN_VARIABLE)
    if value is None:
        return "default"
    return "off" if value.lower() in ("0", "false") else "on"


def batch_of_one_is_slow() -> bool:
    """Without AVX-512, oneDNN convolves a single image on a path hundreds of times slower."""
    return _is_x86() and onednn_setting() != "off" and not _may_use("avx512f")


def cpu_has_fast_bfloat16() -> bool:
    return onednn_setting() != "off" and (_may_use("avx512_bf16") or _may_use("amx_bf16"))


def _is_x86() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64")


def _may_use(flag: str) -> bool:
    """Any cap on oneDNN's instruction set is taken to rule the flag out, which is the safe side."""
    cap = os.environ.get("ONEDNN_MAX_CPU_ISA", "DEFAULT").upper()
    return flag in cpu_flags() and cap in ("DEFAULT", "ALL")
