"""A classifier's new head, by linear discriminant analysis."""

import keras
import numpy as np
from scipy.special import log_softmax

from keras_cnnfam.data.split import Example
from keras_cnnfam.tasks.classification.scores import by_class
from keras_cnnfam.tasks.head_fit import Batches, ClassSums

_TEMPERATURES = np.geomspace(0.003, 3, 46)
# The mean of few images is mostly noise, which makes its class look far from every new image. So
# each class's mean is drawn towards that of all, as if it had this many more images there.
_IMAGINED_IMAGES = 2
# That noise already counts against a rare class, so its prior must not do so again. Each count is
# raised by this much, which evens out small ones and leaves large ones as they are.
_PRIOR_IMAGES = 50


class DiscriminantFit(ClassSums):
    """`is_balanced` ignores how common a class is."""

    def __init__(self, model: keras.Model, classes: int, is_balanced: bool) -> None:
        super().__init__(model, classes)
        self._is_balanced, self._temperature, self._spread = is_balanced, 1.0, 0.0

    def calibration_losses(self, batches: Batches, images: int, smoothing: float) -> np.ndarray:
        (kernel, bias, prior), losses = self._discriminants(), np.zeros(len(_TEMPERATURES))
        for features, batch in batches:
            scores = features @ kernel + bias
            self._spread = max(self._spread, scores.std())
            losses += _losses(scores.mean(axis=1), prior, batch["label"], images, smoothing)
        return losses

    def calibrate(self, losses: np.ndarray) -> None:
        self._temperature = _TEMPERATURES[losses.argmin()]

    def tempered(
        self, weights: list[np.ndarray], batch: Example, results: Example
    ) -> list[np.ndarray]:
        logs, labels = np.log(np.maximum(by_class(results), 1e-30)), batch["label"]
        scale = _TEMPERATURES[_losses(logs, np.zeros(1), labels, len(labels), 0).argmin()]
        return [scale * each for each in weights]

    def solve(self) -> list[np.ndarray]:
        kernel, bias, prior = self._discriminants()
        shape, scale = self.head.kernel.shape, self._temperature
        if len(shape) > 2:
            # A ReLU may follow a convolutional head. Raising all scores alike keeps them clear.
            bias = bias + 2 * self._spread
        return [(scale * kernel).reshape(shape), scale * bias + prior]

    def _discriminants(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the kernel, the bias, and the log of each class's prior."""
        _, covariance = self.means_and_covariance()
        counts = np.where(self._counts > 0, self._counts + _PRIOR_IMAGES, 0.5)
        centre = self._sums.sum(axis=0) / self._counts.sum()
        means = (self._sums + _IMAGINED_IMAGES * centre) / (
            self._counts[:, None] + _IMAGINED_IMAGES
        )
        kernel = np.linalg.solve(covariance, (means - centre).T)
        bias = -0.5 * np.sum((means + centre) * kernel.T, axis=1)
        prior = np.zeros(len(counts)) if self._is_balanced else np.log(counts / counts.mean())
        return kernel, bias - bias.mean(), prior


def _losses(
    scores: np.ndarray, prior: np.ndarray, labels: np.ndarray, images: int, smoothing: float
) -> np.ndarray:
    """Return the summed cross-entropy at each temperature."""
    # Platt's smoothing, or a faultless validation set would call for infinite confidence.
    smoothing, classes = max(smoothing, 1 / (images + 2)), scores.shape[1]
    targets = (labels[:, None] == np.arange(classes)) * (1 - smoothing) + smoothing / classes
    return np.array([-np.sum(targets * log_softmax(x * scores + prior, 1)) for x in _TEMPERATURES])
