"""Batch normalisation on TensorFlow's fused kernel."""

import functools
from typing import Any

import keras

from keras_cnnfam._support import onednn
from keras_cnnfam.layers.cpu_conv import calls_onednn_itself, is_tensorflow_on_cpu
from keras_cnnfam.layers.stand_in import stand_in

_FUSED_DTYPES = ("float32", "bfloat16", "float16")
_SMALLEST_FUSED_EPSILON = 1e-5  # cuDNN's floor
# In bfloat16, oneDNN takes three times as long unless the channels fill whole vectors.
_VECTOR_CHANNELS = 16


@stand_in
class BatchNormalization(keras.layers.BatchNormalization):
    """`keras.layers.BatchNormalization`, computed by one fused kernel instead of many small ops.

    It takes the same arguments. Outputs, gradients and moving statistics are the stock layer's. The
    stock code runs wherever the kernel does not apply: other backends, inputs that are not
    channels-last images, float64, masks, `synchronized`, `renorm`, and an epsilon under 1e-5.

    Example:
        maps = keras.Input((8, 8, 16))
        outputs = cf.layers.BatchNormalization(momentum=0.9)(maps)
    """

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        if mask is not None or not self._can_fuse(inputs):
            return super().call(inputs, training=training, mask=mask)

        import tensorflow as tf

        uses_batch_statistics = bool(training and self.trainable)
        moving_mean = tf.convert_to_tensor(self.moving_mean)
        moving_variance = tf.convert_to_tensor(self.moving_variance)
        gamma = self.gamma if self.scale else tf.ones_like(moving_mean)
        beta = self.beta if self.center else tf.zeros_like(moving_mean)
        normalize: Any = functools.partial(
            _normalize, epsilon=self.epsilon, is_training=uses_batch_statistics
        )
        if uses_batch_statistics and calls_onednn_itself(self):
            from keras_cnnfam.layers import onednn_kernels  # which needs TensorFlow

            normalize = functools.partial(onednn_kernels.run, normalize)
        outputs, mean, unbiased_variance = normalize(
            inputs, gamma, beta, moving_mean, moving_variance
        )
        if uses_batch_statistics:
            # The stock layer averages the biased variance.
            count = tf.cast(tf.reduce_prod(tf.shape(inputs)[:-1]), tf.float32)
            variance = unbiased_variance * ((count - 1) / count)
            if inputs.shape[0] is None:
                # A short last batch can leave a replica no images, and their mean is NaN.
                mean = tf.where(count > 0, mean, moving_mean)
                variance = tf.where(count > 0, variance, moving_variance)
            rate = 1 - self.momentum
            self.moving_mean.assign(moving_mean * self.momentum + mean * rate)
            self.moving_variance.assign(moving_variance * self.momentum + variance * rate)
        return outputs

    def _can_fuse(self, inputs: Any) -> bool:
        return (
            keras.config.backend() == "tensorflow"
            and not onednn.is_stock()
            and len(inputs.shape) == 4
            and self.axis in (-1, 3)
            and self.variable_dtype == "float32"
            and self.compute_dtype in _FUSED_DTYPES
            and inputs.dtype == self.compute_dtype
            and self.epsilon >= _SMALLEST_FUSED_EPSILON
            and not (self.synchronized or self.renorm)
        )


def _normalize(*arguments: Any, epsilon: float, is_training: bool) -> list[Any]:
    """Return the outputs, mean and variance, from the maps, gamma, beta, mean and variance."""
    import tensorflow as tf

    maps, channels = arguments[0], arguments[0].shape[-1]
    is_in_vectors = is_training and maps.dtype == "bfloat16" and onednn.has_fast_bfloat16()
    spare = -channels % _VECTOR_CHANNELS if is_in_vectors and is_tensorflow_on_cpu() else 0
    if spare:
        arguments = tuple(
            tf.pad(x, [(0, 0)] * (len(x.shape) - 1) + [(0, spare)]) for x in arguments
        )
    named = dict(zip(("x", "scale", "offset", "mean", "variance"), arguments, strict=True))
    # The raw op, because tf.compat.v1.nn.fused_batch_norm raises epsilon to 1.001e-5.
    results = tf.raw_ops.FusedBatchNormV3(**named, epsilon=epsilon, is_training=is_training)[:3]
    return [tf.split(x, (channels, spare), -1)[0] if spare else x for x in results]
