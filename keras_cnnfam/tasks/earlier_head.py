"""What an earlier model had learnt of the classes that a new one still has."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class EarlierHead:
    """`is_exclusive` is true of a softmax, where only the differences between classes count."""

    names: Sequence[str]
    weights: list[np.ndarray]  # the kernel and the bias, whose last axes run over the names
    is_exclusive: bool

    def remaining(self, names: Sequence[str]) -> dict[int, int]:
        """Return the earlier number of each class that remains, by its new number."""
        known = {name.casefold(): row for row, name in enumerate(self.names)}
        return {at: known[x.casefold()] for at, x in enumerate(names) if x.casefold() in known}

    def blended(
        self, solved: list[np.ndarray], names: Sequence[str], share: float
    ) -> list[np.ndarray]:
        """Return the solved weights, with the rows that remain moved `share` of the way here."""
        rows = self.remaining(names)
        new, old, blend = list(rows), list(rows.values()), []
        for fresh, earlier in zip(solved, self.weights, strict=True):
            kept, fresh = earlier[..., old], fresh.copy()
            if self.is_exclusive:  # so a new class stands to the rest as it did in the solution
                fresh += (kept - fresh[..., new]).mean(-1, keepdims=True)
            fresh[..., new] += share * (kept - fresh[..., new])
            blend.append(fresh)
        return blend
