"""What a model's training photos look like to it, so that a photo of something else stands out.

Their features, at unit length, lie near a few axes. A photo's novelty is its squared distance from
those axes, over a limit that few held-out training photos pass.
"""

import base64
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_cnnfam._support.errors import UsageError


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

    @classmethod
    def from_json(cls, content: Mapping[str, Any], subject: object) -> "Familiar":
        familiar = cls(content["values"], content["width"], content["limit"], content["weights"])
        try:
            if len(familiar.rows()) and familiar.limit > 0:
                return familiar
        except ValueError:
            pass
        raise UsageError(f"The card of {subject} is damaged: 'familiar' cannot be read.")

    def rows(self) -> np.ndarray:
        return np.frombuffer(base64.b64decode(self.values), "<f2").reshape(-1, self.width)


def checksum(model: Any) -> str:
    """Return a text that changes with any weight, but not with their order."""
    return f"{sum(zlib.crc32(weight.numpy().tobytes()) for weight in model.weights):x}"
