"""Ridge regression from running sums, with a penalty that needs no held-out images."""

from typing import Any

import numpy as np

_PENALTIES = np.geomspace(1e-3, 1e4, 57)  # relative to a feature's mean sum of squares


class RidgeSums:
    def __init__(self) -> None:
        self._count = 0
        self._sums: list[Any] = [0.0] * 5
        self._axes: Any = None  # kept, since they take seconds to find for a wide head

    @property
    def target_means(self) -> np.ndarray:
        return self._sums[1] / self._count

    def add(self, features: np.ndarray, targets: np.ndarray) -> None:
        x, y = features.astype(np.float64), targets.astype(np.float64)
        parts = (x.sum(0), y.sum(0), x.T @ x, x.T @ y, np.square(y).sum(0))
        self._count, self._axes = self._count + len(x), None
        self._sums = [total + part for total, part in zip(self._sums, parts, strict=True)]

    def solve(
        self, shares_penalty: bool = False, least_penalty: float = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the kernel and the bias.

        Each target gets the penalty under which its values are likeliest (MacKay's evidence), or
        with `shares_penalty`, the one under which all are. `least_penalty` is in units of one
        image's mean squared distance from the centre.
        """
        count, (x, y, xx, xy, yy) = self._count, self._sums
        spreads, axes = self._axes = self._axes or np.linalg.eigh(xx - np.outer(x, x) / count)
        spreads = np.maximum(spreads, 0)
        along, total = axes.T @ (xy - np.outer(x, y) / count), yy - y**2 / count
        penalties = _PENALTIES[:, None] * max(spreads.mean(), 1e-30)
        penalties = np.maximum(penalties, least_penalty * spreads.sum() / count)
        unexplained = np.maximum(total - 1 / (spreads + penalties) @ along**2, 1e-9 * total + 1e-30)
        complexity = np.log1p(spreads / penalties).sum(1, keepdims=True)
        costs = (count - 1) * np.log(unexplained) + complexity
        costs = costs[:, total > 1e-9].sum(1, keepdims=True) if shares_penalty else costs
        kernel = axes @ (along / (spreads[:, None] + penalties[costs.argmin(0), 0]))
        return kernel, (y - x @ kernel) / count
