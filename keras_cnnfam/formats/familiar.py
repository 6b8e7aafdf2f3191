"""What a model's training photos look like to it, so that a photo of something else stands out.

Their features, at unit length, lie near a few axes. A photo's novelty is its squared distance from
those axes, over a limit that few held-out training photos pass.
"""

import base64
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

NOVELTY, UNFAMILIAR = "novelty", "unfamiliar"


@dataclass(frozen=True)
class Familiar:
    values: str  # the mean and then the axes, as float16 in base64
    width: int
    limit: float
    weights: str  # the `checksum` of the model that they are true of

    @classmethod
    def of(cls, rows: np.ndarray, limit: float, model: Any) -> "Familiar":
        values = base64.b64encode(rows.astype("<f2").tobytes()).decode()
        return cls(values, rows.shape[1], limit, checksum(model))

    def is_readable(self) -> bool:
        try:
            return len(self.rows()) > 0 and self.limit > 0
        except ValueError:
            return False

    def rows(self) -> np.ndarray:
        return np.frombuffer(base64.b64decode(self.values), "<f2").reshape(-1, self.width)


def checksum(model: Any) -> str:
    """Return a text that changes with any weight, but not with their order."""
    return f"{sum(zlib.crc32(weight.numpy().tobytes()) for weight in model.weights):x}"


def with_flag(novelty: Any) -> dict[str, Any]:
    return {NOVELTY: novelty, UNFAMILIAR: novelty > 1}


def describe_novelty(row: dict[str, Any]) -> str:
    """Return what follows an image's answer in words."""
    return " (unlike the training photos)" if row.get(UNFAMILIAR) else ""
