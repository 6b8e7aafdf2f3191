"""A good start for a new classifier layer on a pretrained body, from one pass over the images.

Linear discriminant analysis does at once what gradient descent needs ten epochs for, needs no rate
that suits the body's scale, and keeps only sums in memory.
"""

from collections.abc import Callable, Iterator

import keras
import numpy as np
import tensorflow as tf

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.label_batches import evaluation_batches
from keras_cnnfam.data.split import Split
from keras_cnnfam.formats.card import View
from keras_cnnfam.tasks.framed_model import FramedModel

# (features as images x positions x channels, one-hot labels)
Batches = Iterator[tuple[np.ndarray, np.ndarray]]

_TEMPERATURES = np.geomspace(0.003, 3, 46)
_BATCH_SIZE = 16


class HeadFit:
    """`add` images, `calibrate`, then `solve`. `is_balanced` ignores how common a class is."""

    def __init__(self, model: keras.Model, is_balanced: bool) -> None:
        framed = FramedModel.of(model)
        self.head, self._is_balanced = _linear_head(framed.model), is_balanced
        self._read = _feature_reader(keras.Model(model.input, self.head.input), framed.view)
        self._counts = self._sums = self._products = np.zeros(())
        self._temperature, self._spread = 1.0, 0.0

    def add(self, split: Split) -> None:
        for features, targets in self._read(split):
            pooled = features.mean(axis=1)
            self._counts = self._counts + targets.sum(axis=0)
            self._sums = self._sums + targets.T @ pooled
            self._products = self._products + pooled.T @ pooled

    def calibrate(self, validation: Split, label_smoothing: float) -> None:
        """Set the head's confidence to suit the loss that it will be trained or judged by."""
        kernel, bias, prior = self._discriminants()
        losses = np.zeros(len(_TEMPERATURES))
        # Platt's smoothing, or a faultless validation set would call for infinite confidence.
        smoothing = max(label_smoothing, 1 / (len(validation) + 2))
        for features, targets in self._read(validation):
            scores = features @ kernel + bias
            self._spread = max(self._spread, scores.std())
            logits = _TEMPERATURES[:, None, None] * scores.mean(axis=1) + prior
            targets = targets * (1 - smoothing) + smoothing / len(bias)
            losses -= (targets * tf.nn.log_softmax(logits).numpy()).sum(axis=(1, 2))
        self._temperature = _TEMPERATURES[losses.argmin()]

    def solve(self) -> list[np.ndarray]:
        """The head's kernel and bias."""
        kernel, bias, prior = self._discriminants()
        shape, scale = self.head.kernel.shape, self._temperature
        if len(shape) > 2:
            # A ReLU may follow a convolutional head. Raising all scores alike keeps them clear.
            bias = bias + 2 * self._spread
        return [(scale * kernel).reshape(shape), scale * bias + prior]

    def _discriminants(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The kernel, the bias, and the log of each class's prior."""
        sums, products = self._sums, self._products
        images, width, counts = self._counts.sum(), len(products), np.maximum(self._counts, 0.5)
        means = sums / counts[:, None]
        within = (products - means.T @ sums) / images
        # The floor is for one image a class, which leaves no spread within classes to measure.
        variance = max(np.trace(within), 0.01 * np.trace(products) / images, 1e-12) / width
        shrinkage = width / (width + images)
        covariance = (1 - shrinkage) * within + shrinkage * variance * np.eye(width)
        centre = means.mean(axis=0)
        kernel = np.linalg.solve(covariance, (means - centre).T)
        bias = -0.5 * np.sum((means + centre) * kernel.T, axis=1)
        prior = np.zeros(len(counts)) if self._is_balanced else np.log(counts / counts.mean())
        return kernel, bias - bias.mean(), prior


def _linear_head(model: keras.Model) -> keras.Layer:
    head = [layer for layer in model.layers if layer.weights][-1]
    kernel_shape = tuple(getattr(head, "kernel", np.empty(0)).shape)
    if kernel_shape[:-2] not in ((), (1, 1)) or not getattr(head, "use_bias", False):
        raise UsageError(f"{model.name} has no linear head. Set transfer.head_fraction=0.")
    return head


def _feature_reader(body: keras.Model, view: View) -> Callable[[Split], Batches]:
    @tf.function(input_signature=[tf.TensorSpec(body.input.shape)], autograph=False)
    def extract(images: tf.Tensor) -> tf.Tensor:
        features = tf.cast(body(images, training=False), tf.float32)
        return tf.reshape(features, (tf.shape(images)[0], -1, features.shape[-1]))

    def read(split: Split) -> Batches:
        batches = evaluation_batches(split.for_resizing_to(view.resize), view, _BATCH_SIZE)
        for images, targets in batches:
            yield extract(images).numpy().astype(np.float64), targets.numpy().astype(np.float64)

    return read
