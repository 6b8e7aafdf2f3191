"""A classifier's new head, by linear discriminant analysis."""

import keras
import numpy as np
import tensorflow as tf

from keras_cnnfam.data.split import Split
from keras_cnnfam.tasks.head_fit import ClassSums

_TEMPERATURES = np.geomspace(0.003, 3, 46)


class DiscriminantFit(ClassSums):
    """`is_balanced` ignores how common a class is."""

    def __init__(self, model: keras.Model, is_balanced: bool) -> None:
        super().__init__(model)
        self._is_balanced, self._temperature, self._spread = is_balanced, 1.0, 0.0

    def calibrate(self, validation: Split, label_smoothing: float) -> None:
        kernel, bias, prior = self._discriminants()
        losses = np.zeros(len(_TEMPERATURES))
        # Platt's smoothing, or a faultless validation set would call for infinite confidence.
        smoothing = max(label_smoothing, 1 / (len(validation) + 2))
        for features, batch in self.read(validation):
            scores = features @ kernel + bias
            self._spread = max(self._spread, scores.std())
            logits = _TEMPERATURES[:, None, None] * scores.mean(axis=1) + prior
            is_true = batch["label"][:, None] == np.arange(len(bias))
            targets = is_true * (1 - smoothing) + smoothing / len(bias)
            losses -= (targets * tf.nn.log_softmax(logits).numpy()).sum(axis=(1, 2))
        self._temperature = _TEMPERATURES[losses.argmin()]

    def solve(self) -> list[np.ndarray]:
        kernel, bias, prior = self._discriminants()
        shape, scale = self.head.kernel.shape, self._temperature
        if len(shape) > 2:
            # A ReLU may follow a convolutional head. Raising all scores alike keeps them clear.
            bias = bias + 2 * self._spread
        return [(scale * kernel).reshape(shape), scale * bias + prior]

    def _discriminants(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The kernel, the bias, and the log of each class's prior."""
        (means, covariance), counts = self.means_and_covariance(), np.maximum(self._counts, 0.5)
        centre = means.mean(axis=0)
        kernel = np.linalg.solve(covariance, (means - centre).T)
        bias = -0.5 * np.sum((means + centre) * kernel.T, axis=1)
        prior = np.zeros(len(counts)) if self._is_balanced else np.log(counts / counts.mean())
        return kernel, bias - bias.mean(), prior
