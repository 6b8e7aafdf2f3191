"""How each kind of pretrained network is fine-tuned. The values were chosen on held-out images."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """Of a pair, the first is for the usual images, and the second for grey or oblong ones.

    Attributes:
        photo_sides: The input's side for photos, by the side that the network was trained at.
        rates: Relative to the weights' size: for colour photos, and for all other pictures.
        stages: How many train. None is all.
        images_shown: In a whole run, within the bounds of its passes.
        crops: The augmentation for a classifier of photos.
        crop_share: The side of those crops, over the input's.
        is_steady: Whether training nearly always helps, so that the last epoch can be kept.
    """

    photo_sides: Mapping[int, int]
    rates: tuple[float, float]
    stages: tuple[int | None, int | None]
    images_shown: tuple[int, int]
    least_passes: tuple[int, int]
    crops: str
    crop_share: float = 1.0
    is_steady: bool = False


_CONVNEXT = Tuning(
    photo_sides={224: 192},
    rates=(0.0025, 0.0025),
    stages=(2, 2),
    images_shown=(1100, 800),
    least_passes=(4, 3),
    crops="close_ups",
    crop_share=2 / 3,
    is_steady=True,
)
_MOBILE = Tuning(
    photo_sides={},
    rates=(0.0015, 0.004),
    stages=(None, None),
    images_shown=(2400, 2400),
    least_passes=(6, 6),
    crops="photos",
    is_steady=True,
)
# Trained on crops of the photo, these do better on a whole one that is a little larger.
_CLASSIC = Tuning(
    photo_sides={224: 256},
    rates=(0.0065, 0.003),
    stages=(2, None),
    images_shown=(1000, 2000),
    least_passes=(4, 6),
    crops="close_ups",
)


def tuning_for(network: str) -> Tuning:
    if network.startswith("convnext"):
        return _CONVNEXT
    return _MOBILE if network.startswith(("mobilenetv3", "efficientnet")) else _CLASSIC
