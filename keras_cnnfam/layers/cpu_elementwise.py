"""Activations and layer normalisation in the forms that train fastest on a CPU."""

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any

import keras

from keras_cnnfam._support import onednn
from keras_cnnfam.layers.cpu_conv import is_tensorflow_on_cpu
from keras_cnnfam.layers.stand_in import stand_in

_IS_ALWAYS_FAST = contextvars.ContextVar("is_always_fast", default=False)


@contextlib.contextmanager
def fast_at_test_time() -> Iterator[None]:
    """Use the faster forms outside training too. They hold XLA, so this is not for an export."""
    token = _IS_ALWAYS_FAST.set(True)
    try:
        yield
    finally:
        _IS_ALWAYS_FAST.reset(token)


@stand_in
class Activation(keras.layers.Activation):
    """`keras.layers.Activation`, whose GELU, swish and hard swish train faster on a CPU."""

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        if not _suits_xla(inputs, training):
            return super().call(inputs)
        from keras_cnnfam.layers import fused_gelu, one_pass  # which need TensorFlow

        may_fuse = self.activation is keras.activations.gelu and onednn.may_be_on() and not training
        if may_fuse and (fused := fused_gelu.after_dense(inputs)) is not None:
            return fused
        if self.activation in one_pass.ACTIVATIONS:
            return one_pass.ACTIVATIONS[self.activation](inputs)
        return super().call(inputs)


@stand_in
class LayerNormalization(keras.layers.LayerNormalization):
    """`keras.layers.LayerNormalization`, which trains faster on a CPU over a map's channels."""

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        is_plain = self.center and self.scale and not self.rms_scaling
        if not (is_plain and self.axis in ([-1], [3]) and _suits_xla(inputs, training)):
            return super().call(inputs)
        from keras_cnnfam.layers import one_pass  # which needs TensorFlow

        outputs = one_pass.normalize_channels(inputs, self.gamma, self.beta, self.epsilon)
        return keras.ops.cast(outputs, self.compute_dtype)


def _suits_xla(maps: Any, training: bool | None) -> bool:
    """Return whether these are maps of one size. XLA compiles again for each size that it meets."""
    if not (training or _IS_ALWAYS_FAST.get()):
        return False
    is_fixed = len(maps.shape) == 4 and None not in tuple(maps.shape[1:])
    return is_tensorflow_on_cpu() and is_fixed and maps.dtype in ("float32", "bfloat16")
