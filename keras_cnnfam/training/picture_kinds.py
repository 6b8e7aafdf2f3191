"""What kind of pictures the user has, from a sample of them."""

from dataclasses import dataclass

import numpy as np

from keras_cnnfam.data.passes import images_at
from keras_cnnfam.data.split import Split

_SAMPLED, _SAMPLED_AMONG = 24, 10_000
_LARGEST_THUMBNAIL, _ENLARGEMENT = 160, 1.25
_OBLONG = 1.6  # longer than a camera's 3:2
_LONGEST_RATIO = 8
_STRIDE = 32


@dataclass(frozen=True)
class Pictures:
    """`aspect` is their width over their height if all are far from square, and otherwise 1."""

    side: float
    aspect: float
    is_grey: bool

    @classmethod
    def of(cls, split: Split) -> "Pictures":
        positions = np.linspace(0, min(len(split), _SAMPLED_AMONG) - 1, _SAMPLED).astype(int)
        images = images_at(
            split.for_resizing_to(_LARGEST_THUMBNAIL), {*positions.tolist()}
        ).values()
        sides = np.array([image.shape[:2] for image in images], float)
        low, aspect, high = np.quantile(sides[:, 1] / sides[:, 0], (0.2, 0.5, 0.8)).tolist()
        colour = np.median([np.ptp(image[::4, ::4], axis=-1).mean() for image in images])
        is_oblong = low > _OBLONG or high < 1 / _OBLONG
        return cls(
            float(np.median(np.sqrt(sides.prod(1)))), aspect if is_oblong else 1, bool(colour < 2)
        )

    @property
    def are_photos(self) -> bool:
        """Photos are like ImageNet's, and bear close-ups and mirrors. Other pictures may not."""
        return not (self.is_grey or self.side <= _LARGEST_THUMBNAIL or self.aspect != 1)

    def shape(self, most: int, least: int) -> dict[str, int]:
        """Return the input's settings. Enlarging past a point only costs time."""
        size = min(most, max(least, _rounded(_ENLARGEMENT * self.side)))
        if self.aspect == 1:
            return {"data.image_size": size}
        ratio = min(max(self.aspect, 1 / self.aspect), _LONGEST_RATIO)
        shorter = _rounded(size / ratio**0.5)
        sides = (shorter, _rounded(shorter * ratio))[:: 1 if self.aspect > 1 else -1]
        return dict(zip(("data.image_size", "data.image_width"), sides, strict=True))


def _rounded(side: float) -> int:
    return _STRIDE * max(1, round(side / _STRIDE))
