"""A new head for tags: ridge regression, scaled to give logits."""

import itertools

import keras
import numpy as np

from keras_cnnfam.data.split import Split
from keras_cnnfam.tasks.head_fit import RidgeFit

_SLOPES, _SHIFTS = np.geomspace(0.5, 16, 16), np.linspace(-3, 0, 7)


class TagFit(RidgeFit):
    is_trusted = True  # since mean AP of a few images is noisy, and rare tags need every image

    def __init__(self, model: keras.Model) -> None:
        super().__init__(model)
        self._slope, self._shift = 1.0, 0.0

    def calibrate(self, validation: Split, label_smoothing: float) -> None:
        kernel, bias, prior = self._standardised()
        choices = list(itertools.product(_SLOPES, _SHIFTS))
        losses = np.zeros(len(choices))
        # Platt's smoothing, or a faultless validation set would call for infinite confidence.
        smoothing = 1 / (len(validation) * len(bias) + 2)
        for features, batch in self.read(validation):
            scores = features.mean(axis=1) @ kernel + bias
            targets = np.clip(batch["target"], smoothing, 1 - smoothing)
            for at, (slope, shift) in enumerate(choices):
                logits = slope * scores + prior + shift
                losses[at] += np.sum(np.logaddexp(0, logits) - targets * logits)
        self._slope, self._shift = choices[losses.argmin()]

    def solve(self) -> list[np.ndarray]:
        kernel, bias, prior = self._standardised()
        kernel = (self._slope * kernel).reshape(self.head.kernel.shape)
        return [kernel, self._slope * bias + prior + self._shift]

    def _standardised(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the kernel and bias in units of each tag's spread, and its log odds."""
        kernel, bias = self._sums.solve(shares_penalty=True)
        means = self._sums.target_means
        shares = np.clip(means, 1e-3, 1 - 1e-3)
        spreads = np.sqrt(shares * (1 - shares))
        return kernel / spreads, (bias - means) / spreads, np.log(shares / (1 - shares))
