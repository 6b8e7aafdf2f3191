"""From a strategy's name to the devices."""

import functools
import os
import re
import sys
import warnings

import tensorflow as tf

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.processors import has_nvidia_card
from keras_cnnfam.training.on_tensorflow import workers
from keras_cnnfam.training.options import Options

_TPU_ADVICE = "The tensorflow package has no TPU support: install this package's tpu extra."


def make_strategy(options: Options) -> tf.distribute.Strategy:
    name = options.strategy
    if isinstance(name, tf.distribute.Strategy):
        return name
    # Or TensorFlow takes all of a card's memory at once. It reads this as it first uses a card.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if name == "tpu" or options.tpu is not None:
        return _connect_to_tpu(options.tpu or "local")
    # Before any look at the devices, which would start TensorFlow as a lone process.
    if name == "multi_worker" or (name == "auto" and workers.are_configured()):
        return workers.join(options.worker_timeout)
    if name == "mirrored" or len(tf.config.list_logical_devices("GPU")) > 1:
        return _mirror_local_devices()
    return tf.distribute.get_strategy()


@functools.cache
def _mirror_local_devices() -> tf.distribute.Strategy:
    """Return the strategy that spreads a step over this machine's devices.

    It is made once: a second would reuse the first one's collective keys, and its sums would fail.
    """
    if tf.config.list_logical_devices("GPU"):
        return tf.distribute.MirroredStrategy()
    cpus = tf.config.list_logical_devices("CPU")
    return tf.distribute.MirroredStrategy(cpus, tf.distribute.ReductionToOneDevice())


def _connect_to_tpu(address: str) -> tf.distribute.Strategy:
    try:
        resolver = tf.distribute.cluster_resolver.TPUClusterResolver(tpu=address)
        tf.config.experimental_connect_to_cluster(resolver)
        tf.tpu.experimental.initialize_tpu_system(resolver)
    except (ImportError, RuntimeError, ValueError, tf.errors.OpError) as error:
        raise UsageError(f"No TPU answered at {address!r}: {error}. {_TPU_ADVICE}") from error
    return tf.distribute.TPUStrategy(resolver)


def device_kind(strategy: tf.distribute.Strategy) -> str:
    if isinstance(strategy, tf.distribute.TPUStrategy):
        return "TPU"
    return "GPU" if tf.config.list_logical_devices("GPU") else "CPU"


def warn_of_unused_gpu() -> None:
    if has_nvidia_card() and not tf.config.list_physical_devices("GPU"):
        cure = "use WSL2" if sys.platform == "win32" else "install this package's gpu extra"
        warnings.warn(
            f"This machine has an NVIDIA card, and TensorFlow cannot use it: {cure}. Training is "
            "on the CPU. TF_CPP_MIN_LOG_LEVEL=0 shows TensorFlow's own reason.",
            stacklevel=2,
        )


def warn_of_long_compile() -> None:
    """Repeat a warning of TensorFlow's own, which a command hides with the rest of its log."""
    built = tf.sysconfig.get_build_info().get("cuda_compute_capabilities") or ()
    newest = max((int(re.sub(r"\D", "", name)) // 10 for name in built), default=None)
    for gpu in tf.config.get_visible_devices("GPU"):
        capability = tf.config.experimental.get_device_details(gpu).get("compute_capability")
        if newest and capability and capability[0] > newest:
            warnings.warn(
                "This TensorFlow has no kernels for a card of capability {}.{}, so the first run "
                "compiles them, which can take 30 minutes.".format(*capability),
                stacklevel=2,
            )
            return
