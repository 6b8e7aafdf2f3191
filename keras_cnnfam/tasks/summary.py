"""What a plan knows of the user's images, from a sample of them."""

import functools
import itertools
from dataclasses import dataclass

import numpy as np

from keras_cnnfam.data.split import Split
from keras_cnnfam.data.splits.training import Sets

_MEASURED_FOR_BOXES = 2000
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
        from keras_cnnfam.data.passes import images_at  # It needs TensorFlow.

        positions = np.linspace(0, min(len(split), _SAMPLED_AMONG) - 1, _SAMPLED).astype(int)
        thumbnails = split.for_resizing_to(_LARGEST_THUMBNAIL)
        images = images_at(thumbnails, set(positions.tolist())).values()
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

    def __str__(self) -> str:
        shape = "" if self.aspect == 1 else f", and {self.aspect:.2g} times as wide as high"
        return f"{'grey' if self.is_grey else 'in colour'}, about {self.side:.0f} pixels{shape}"

    def shape(self, most: int, least: int) -> dict[str, int]:
        """Return the input's settings. Enlarging past a point only costs time."""
        size = min(most, least if self.side <= least else _rounded(_ENLARGEMENT * self.side))
        if self.aspect == 1:
            return {"data.image_size": size}
        ratio = min(max(self.aspect, 1 / self.aspect), _LONGEST_RATIO)
        shorter = _rounded(size / ratio**0.5)
        sides = (shorter, _rounded(shorter * ratio))[:: 1 if self.aspect > 1 else -1]
        return dict(zip(("data.image_size", "data.image_width"), sides, strict=True))


class Summary:
    """The facts of a run's training images. Each is measured when it is first asked for."""

    def __init__(self, sets: Sets) -> None:
        self.train = sets.train
        self.trained = len(sets.train)
        self.images = self.trained + len(sets.held_out or ())
        self.has_only_spatial_targets = bool(sets.train.spatial) and all(
            name in sets.train.spatial for name in getattr(sets.train, "targets", ())
        )

    @functools.cached_property
    def pictures(self) -> Pictures:
        return Pictures.of(self.train)

    @functools.cached_property
    def objects(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For data with boxes: the first images' sides, each with its rows of objects."""
        return list(itertools.islice(self.train.sizes_and_objects(), _MEASURED_FOR_BOXES))


def _rounded(side: float) -> int:
    return _STRIDE * max(1, round(side / _STRIDE))
