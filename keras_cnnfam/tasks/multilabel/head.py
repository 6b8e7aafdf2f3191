"""A new head for tags: ridge regression, scaled to give logits."""

import itertools

import keras
import numpy as np
from numpy.typing import ArrayLike

from keras_cnnfam.tasks.head_fit import Batches, RidgeFit

_CHOICES = list(itertools.product(np.geomspace(0.5, 16, 16), np.linspace(-3, 0, 7)))  # slope, shift
# With fewer images than features the evidence fits noughts and ones exactly, which ranks worse.
_LEAST_PENALTY = 0.5


class TagFit(RidgeFit):
    """`shares` of the images have each tag. That stands in where a tag is not known."""

    def __init__(self, model: keras.Model, shares: ArrayLike = 0) -> None:
        super().__init__(model)
        self._slope, self._shift, self._shares = 1.0, 0.0, shares

    def add(self, batches: Batches) -> None:
        for features, batch in batches:
            targets = np.where(np.isnan(batch["target"]), self._shares, batch["target"])
            self._sums.add(features.mean(axis=1), targets)

    def calibration_losses(self, batches: Batches, images: int, smoothing: float) -> np.ndarray:
        (kernel, bias, prior), losses = self._standardised(), np.zeros(len(_CHOICES))
        # Platt's smoothing, or a faultless validation set would call for infinite confidence.
        smoothing = 1 / (images * len(bias) + 2)
        for features, batch in batches:
            scores = features.mean(axis=1) @ kernel + bias
            targets = np.clip(batch["target"], smoothing, 1 - smoothing)
            for at, (slope, shift) in enumerate(_CHOICES):
                logits = slope * scores + prior + shift
                losses[at] += np.nansum(np.logaddexp(0, logits) - targets * logits)
        return losses

    def calibrate(self, losses: np.ndarray) -> None:
        self._slope, self._shift = _CHOICES[losses.argmin()]

    def solve(self) -> list[np.ndarray]:
        kernel, bias, prior = self._standardised()
        kernel = (self._slope * kernel).reshape(self.head.kernel.shape)
        return [kernel, self._slope * bias + prior + self._shift]

    def _standardised(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the kernel and bias in units of each tag's spread, and its log odds."""
        kernel, bias = self._sums.solve(shares_penalty=True, least_penalty=_LEAST_PENALTY)
        means = self._sums.target_means
        shares = np.clip(means, 1e-3, 1 - 1e-3)
        spreads = np.sqrt(shares * (1 - shares))
        return kernel / spreads, (bias - means) / spreads, np.log(shares / (1 - shares))
