"""Devices and precision: the part of a run that is not in its recipe."""

import functools

import keras
import tensorflow as tf

from keras_cnnfam import hardware
from keras_cnnfam.errors import UsageError, require_choice
from keras_cnnfam.graphs import all_layers, output_layers

STRATEGIES = ("auto", "mirrored", "tpu")
PRECISIONS = ("auto", "float32", "mixed_bfloat16")


def make_strategy(
    strategy: str | tf.distribute.Strategy, tpu: str | None
) -> tf.distribute.Strategy:
    if isinstance(strategy, tf.distribute.Strategy):
        return strategy
    require_choice("strategy", strategy, STRATEGIES)
    if tpu is not None and strategy == "mirrored":
        raise UsageError("A TPU address goes with the strategy 'tpu', not 'mirrored'.")
    if strategy == "tpu" or tpu is not None:
        return _connect_to_tpu(tpu or "local")
    if strategy == "mirrored" or len(tf.config.list_logical_devices("GPU")) > 1:
        return _mirror_local_devices()
    return tf.distribute.get_strategy()


@functools.cache
def _mirror_local_devices() -> tf.distribute.Strategy:
    """Made once: a second strategy reuses the first one's collective keys, and its sums fail."""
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
        raise UsageError(f"No TPU answered at {address!r}: {error}") from error
    return tf.distribute.TPUStrategy(resolver)


def device_kind(strategy: tf.distribute.Strategy) -> str:
    if isinstance(strategy, tf.distribute.TPUStrategy):
        return "TPU"
    return "GPU" if tf.config.list_logical_devices("GPU") else "CPU"


def check_batch(batch_size: int, accumulation: int, strategy: tf.distribute.Strategy) -> None:
    replicas = strategy.num_replicas_in_sync
    per_replica, remainder = divmod(batch_size, accumulation * replicas)
    if remainder:
        raise UsageError(
            f"batch_size {batch_size} does not divide among {replicas} devices with accumulation "
            f"{accumulation}. Set another accumulation or batch_size."
        )
    is_trapped = hardware.onednn_setting() == "on" and hardware.batch_of_one_is_slow()
    if per_replica == 1 and is_trapped and device_kind(strategy) == "CPU":
        raise UsageError(
            "On this processor oneDNN is hundreds of times slower on one image at a time. "
            f"Set {hardware.ONEDNN_VARIABLE}=0, or a larger batch_size."
        )


def choose_precision(requested: str, model: keras.Model, strategy: tf.distribute.Strategy) -> str:
    if requested != "auto":
        return requested
    kind = device_kind(strategy)
    if kind == "GPU":
        details = map(
            tf.config.experimental.get_device_details, tf.config.get_visible_devices(kind)
        )
        pays = all(each.get("compute_capability", (0, 0)) >= (8, 0) for each in details)
    elif kind == "CPU":
        # TensorFlow's depthwise gradients are slower in bfloat16 than in float32.
        has_depthwise = any(isinstance(x, keras.layers.DepthwiseConv2D) for x in all_layers(model))
        pays = hardware.cpu_has_fast_bfloat16() and not has_depthwise
    else:
        pays = True
    return "mixed_bfloat16" if pays else "float32"


def set_precision(model: keras.Model, precision: str) -> None:
    """Change how a built model computes, leaving Keras's global policy alone."""
    full_precision = (keras.layers.InputLayer, keras.layers.Normalization)
    ends = output_layers(model)
    for outer in model.layers:
        if not isinstance(outer, full_precision) and outer not in ends:
            for layer in all_layers(outer):
                layer.dtype_policy = precision
