"""A good start for a new last layer on a pretrained body, from one pass over the images.

A closed form does at once what gradient descent needs ten epochs for, needs no rate that suits the
body's scale, and keeps only sums in memory.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from keras_cnnfam._support import onednn
from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data import views
from keras_cnnfam.data.batches import BATCHES_AHEAD, framed_examples
from keras_cnnfam.data.split import Example, Split
from keras_cnnfam.tasks.framed_model import FramedModel
from keras_cnnfam.tasks.ridge import RidgeSums

_BATCH_SIZE = 16


class HeadFit(ABC):
    """`add` images, `calibrate`, then `solve`."""

    # Whether only a clear shortfall on held-out images is a reason not to learn from them too.
    is_trusted = False

    def __init__(self, model: keras.Model) -> None:
        framed = FramedModel.of(model)
        self.head, self._view = _linear_head(framed.model), framed.view
        body = keras.Model(model.input, self.head.input)

        @tf.function(input_signature=[tf.TensorSpec(body.input.shape)], autograph=False)
        def extract(images: tf.Tensor) -> tf.Tensor:
            features = tf.cast(body(images, training=False), tf.float32)
            return tf.reshape(features, (tf.shape(images)[0], -1, features.shape[-1]))

        self._extract = extract

    @abstractmethod
    def add(self, split: Split) -> None: ...

    def calibrate(self, validation: Split, label_smoothing: float) -> None:
        """Set the head's confidence to suit the loss that it will be trained or judged by."""
        return None

    @abstractmethod
    def solve(self) -> list[np.ndarray]:
        """Return the head's kernel and bias."""

    def read(self, split: Split) -> Iterator[tuple[np.ndarray, Example]]:
        """Yield the head's inputs as images x positions x channels, with their batch."""
        view, size = self._view, onednn.batch_size_without_lone_image(len(split), _BATCH_SIZE)
        split = split.for_resizing_to(view.resize)
        examples = framed_examples(split, lambda image: views.one_crop(image, view))
        for batch in examples.batch(size).prefetch(BATCHES_AHEAD):
            features = self._extract(batch.pop("image")).numpy().astype(np.float64)
            yield features, {name: column.numpy() for name, column in batch.items()}


class ClassSums(HeadFit):
    """Keeps what linear discriminant analysis needs."""

    _counts: np.ndarray = np.zeros(())
    _sums = _products = _counts

    def add(self, split: Split) -> None:
        if not self._counts.shape:
            self._counts = np.zeros(split.classes)
            self._sums = np.zeros((split.classes, self.head.kernel.shape[-2]))
        for features, batch in self.read(split):
            pooled = features.mean(axis=1)
            np.add.at(self._counts, batch["label"], 1)
            np.add.at(self._sums, batch["label"], pooled)
            self._products = self._products + pooled.T @ pooled

    def means_and_covariance(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each class's mean, and the covariance within classes, shrunk for few images."""
        products, images = self._products, self._counts.sum()
        means, width = self._sums / np.maximum(self._counts, 0.5)[:, None], len(products)
        within = (products - means.T @ self._sums) / images
        # The floor is for one image a class, which leaves no spread within classes to measure.
        variance = max(np.trace(within), 0.01 * np.trace(products) / images, 1e-12) / width
        shrinkage = width / (width + images)
        return means, (1 - shrinkage) * within + shrinkage * variance * np.eye(width)


class RidgeFit(HeadFit):
    """Least squares onto each batch's "target", less `offset` and over `scale`."""

    def __init__(self, model: keras.Model, offset: ArrayLike = 0, scale: ArrayLike = 1) -> None:
        super().__init__(model)
        self._offset, self._scale = np.asarray(offset), np.asarray(scale)
        self._sums = RidgeSums()

    def add(self, split: Split) -> None:
        for features, batch in self.read(split):
            self._sums.add(features.mean(axis=1), (batch["target"] - self._offset) / self._scale)

    def solve(self) -> list[np.ndarray]:
        kernel, bias = self._sums.solve()
        return [kernel.reshape(self.head.kernel.shape), bias]


def _linear_head(model: keras.Model) -> keras.Layer:
    head = [layer for layer in model.layers if layer.weights][-1]
    kernel_shape = tuple(getattr(head, "kernel", np.empty(0)).shape)
    is_linear = len(kernel_shape) > 1 and kernel_shape[:-2] in ((), (1, 1))
    if not is_linear or not getattr(head, "use_bias", False):
        raise UsageError(f"{model.name} has no linear head. Set transfer.head_fraction=0.")
    return head
