"""A good start for a new last layer on a pretrained body, from one pass over the images.

A closed form does at once what gradient descent needs ten epochs for, needs no rate that suits the
body's scale, and keeps only sums in memory.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable

import keras
import numpy as np
from numpy.typing import ArrayLike

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.split import Example
from keras_cnnfam.graph.wiring import without_auxiliary_heads
from keras_cnnfam.tasks.ridge import RidgeSums

# The head's inputs as images x positions x channels, with their targets.
Batches = Iterable[tuple[np.ndarray, Example]]


class HeadFit(ABC):
    """Fits a model's last linear layer in one go. A task's `head_solver` returns a new one.

    It is given images by `add`, and is then calibrated and asked to `solve`.

    Args:
        model: The model. Its last layer with weights becomes `head`.

    Example:
        class MeanLevel(cf.tasks.HeadFit):
            def add(self, batches):
                self.mean = np.mean([batch["level"].mean() for features, batch in batches])

            def solve(self):
                return [np.zeros(self.head.kernel.shape), np.array([self.mean])]
    """

    def __init__(self, model: keras.Model) -> None:
        self.head = linear_head(model)

    @abstractmethod
    def add(self, batches: Batches) -> None:
        """Take pairs of the head's inputs, as images x positions x channels, and their targets."""

    def calibration_losses(self, batches: Batches, images: int, smoothing: float) -> np.ndarray:
        """Return the loss of each level of confidence. `images` counts all that calibrate."""
        return np.zeros(1)

    def calibrate(self, losses: np.ndarray) -> None:
        """Take the confidence whose loss is least."""
        return None

    @abstractmethod
    def solve(self) -> list[np.ndarray]:
        """Return the head's kernel and bias."""

    def tempered(
        self, weights: list[np.ndarray], batch: Example, results: Example
    ) -> list[np.ndarray]:
        """Return a trained head's weights, as confident as its held-out results allow."""
        return weights


class ClassSums(HeadFit):
    """Keeps what linear discriminant analysis needs."""

    def __init__(self, model: keras.Model, classes: int) -> None:
        super().__init__(model)
        self._counts, self._products = np.zeros(classes), np.zeros(())
        self._sums = np.zeros((classes, self.head.kernel.shape[-2]))

    def add(self, batches: Batches) -> None:
        for features, batch in batches:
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

    def add(self, batches: Batches) -> None:
        for features, batch in batches:
            self._sums.add(features.mean(axis=1), (batch["target"] - self._offset) / self._scale)

    def solve(self) -> list[np.ndarray]:
        kernel, bias = self._sums.solve()
        return [kernel.reshape(self.head.kernel.shape), bias]


def linear_head(model: keras.Model) -> keras.Layer:
    head = [layer for layer in without_auxiliary_heads(model).layers if layer.weights][-1]
    kernel_shape = tuple(getattr(head, "kernel", np.empty(0)).shape)
    is_linear = len(kernel_shape) > 1 and kernel_shape[:-2] in ((), (1, 1))
    if not is_linear or not getattr(head, "use_bias", False):
        raise UsageError(f"{model.name} has no linear head. Set transfer.head_first=false.")
    return head
