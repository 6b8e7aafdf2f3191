"""Which network and weights a fine-tuning starts from, given the names that the user typed."""

import os
from collections.abc import Iterable
from typing import Any

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import PathLike
from keras_cnnfam.zoo.catalogue import records
from keras_cnnfam.zoo.detector_weights import DETECTOR_RECORDS
from keras_cnnfam.zoo.reproduced import TAG, has_shipped
from keras_cnnfam.zoo.variants import Variant, get_variant

# The checkpoint whose features carry over best to new images, for the time that it takes.
BEST_FEATURES = "convnext_tiny.fb_in22k"

_QUICK_TO_TRAIN = "resnet18"
_OF_FASTER_RCNN = ("model_args.anchor_", "data.longest_side")
_LIGHT_DETECTORS = {
    "anchor_free": "anchor_free_convnext_tiny",
    "ssd": "ssd_resnet18_fpn",
    "faster_rcnn": "faster_rcnn_resnet18_fpn",
}


def default_model(weights: PathLike | None, has_boxes: bool, settings: Iterable[str]) -> str:
    """Return the name of the network to fine-tune, where the user names none.

    `settings` are the keys that the user gave. Some of them only Faster R-CNN can follow.
    """
    if weights != "imagenet":
        return _QUICK_TO_TRAIN
    if not has_boxes:
        return BEST_FEATURES
    is_anchored = any(key.startswith(_OF_FASTER_RCNN) for key in settings)
    return "faster_rcnn" if is_anchored else "anchor_free"


def named_start(model: str, weights: PathLike | None) -> tuple[Variant, str | None]:
    """Return the variant that a name means, and its constructor's `weights`."""
    name, _, tag = model.partition(".")
    variant = get_variant(_LIGHT_DETECTORS.get(name.lower(), name))
    if tag and weights != "imagenet":
        raise UsageError(f"{model!r} names its weights already; got {weights!r} too.")
    if weights is None or str(weights).lower() == "none":
        return variant, None
    if weights != "imagenet":
        return variant, os.fspath(weights)
    if tag.lower() == TAG and has_shipped(variant.name):
        return variant, model
    if not (variant.builder or variant.is_detector or _has_weights(variant.name)):
        other = f"; for CIFAR-10's, to {TAG}" * has_shipped(variant.name)
        raise UsageError(
            f"{variant.name} has no pretrained weights from ImageNet. To train it from scratch, "
            f"set weights to none{other}; or see `cnnfam list weights`."
        )
    if tag:
        return variant, model
    if variant.name == _LIGHT_DETECTORS["anchor_free"]:
        return variant, BEST_FEATURES
    return variant, "coco" if f"{variant.name}.coco" in DETECTOR_RECORDS else "imagenet"


def as_detector(variant: Variant, weights: str | None) -> tuple[str, dict[str, Any]]:
    """Return a detector's name and arguments. Any other network becomes its backbone."""
    if weights == BEST_FEATURES and not variant.is_detector:  # Naming the default changes nothing.
        return _LIGHT_DETECTORS["anchor_free"], {"weights": weights}
    if variant.is_detector:
        return variant.name, {"weights": weights}
    return _LIGHT_DETECTORS["faster_rcnn"], {"weights": weights, "backbone": variant.name}


def _has_weights(model: str) -> bool:
    return any(record.model == model for record in records().values())
