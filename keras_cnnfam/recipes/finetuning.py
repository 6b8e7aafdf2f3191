"""The recipe for the user's own photos. Its values were chosen by cross-validation."""

import os
from dataclasses import replace
from typing import Any

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import PathLike
from keras_cnnfam.recipes.general import general_recipe
from keras_cnnfam.recipes.overrides import apply_overrides
from keras_cnnfam.recipes.schema import Recipe, Transfer
from keras_cnnfam.zoo.catalogue import records
from keras_cnnfam.zoo.detector_weights import DETECTOR_RECORDS
from keras_cnnfam.zoo.variants import Variant, get_variant

_LIGHT_DETECTORS = {"ssd": "ssd_resnet18_fpn", "faster_rcnn": "faster_rcnn_resnet18_fpn"}
# Trained on crops of the photo, ImageNet models do better on a whole one that is a little larger.
_LARGER_SIZES = {224: 256}
# A pretrained run that has no record of `transfer.body_lr` began with these, and resumes with them.
EARLIER_DEFAULTS = {
    "epochs": 6,
    "data.augmentation": "photos",
    "data.label_smoothing": 0.0,
    "transfer.head_fraction": 0.3,
    "transfer.stages": None,
    "transfer.body_lr": None,
}
PATIENCE = 2
# For thumbnails, grey pictures and strips. Enlarged bilinearly, they are too blurred for the body.
UNLIKE_PHOTOS = {"transfer.body_lr": 0.003, "data.interpolation": "bicubic"}
# What a task changes. Cropping may cut a tag off or change a number, and so may mirroring.
_OF_TASK: dict[str, dict[str, Any]] = {
    "multilabel": {"data.augmentation": "whole_flip", "data.label_smoothing": 0.0},
    "regression": {"data.augmentation": "whole", "data.label_smoothing": 0.0},
    "geolocation": {"data.augmentation": "crops"},
    "embedding": {
        "data.augmentation": "warps",
        "data.label_smoothing": 0.0,
        "transfer.refit_head": False,
        "batch_size": 32,
    },
}


def for_task(recipe: Recipe, task: str) -> Recipe:
    """Return a classifier's recipe, as another task needs it."""
    return apply_overrides(recipe, {"task": task, **_OF_TASK[task]})


def augmentation_for(task: str | None) -> str | None:
    """Return the one that is safe for a task's targets, where a classifier's is not."""
    return _OF_TASK.get(task or "", {}).get("data.augmentation")


def variant_named(model: str, weights: PathLike | None = "imagenet") -> Variant:
    name, _, tag = model.partition(".")
    variant = get_variant(_LIGHT_DETECTORS.get(name.lower(), name))
    if tag and weights != "imagenet":
        raise UsageError(f"{model!r} names its weights already; got {weights!r} too.")
    return variant


def finetuning_recipe(source: PathLike, model: str, weights: PathLike | None) -> Recipe:
    """Return the default recipe for fine-tuning a model.

    `data.classes` is left for the caller to set, from the data.
    """
    variant, tag = variant_named(model, weights), "." in model
    if variant.builder and weights == "imagenet":
        weights = None  # the user's builder loads any weights itself
    if variant.task == "detection":
        raise UsageError(f"{variant.name} is a detector, and {source} has no boxes.")
    if weights == "imagenet":
        _require_weights(variant.name)
    from_scratch = general_recipe("finetune", variant.name, source, variant.input_size, "photos")
    if weights is None or str(weights).lower() == "none":
        return from_scratch
    arguments = {"weights": model if tag else os.fspath(weights)}
    return replace(as_pretrained(from_scratch), model_args=arguments)


def detector_choice(model: str, weights: PathLike | None) -> tuple[str, dict[str, Any]]:
    """Return the detector that a name means, and its arguments. A classifier is a backbone."""
    variant, tag = variant_named(model, weights), "." in model
    start = None if weights is None or str(weights).lower() == "none" else os.fspath(weights)
    arguments: dict[str, Any] = {"weights": model if tag else start}
    if variant.task == "detection":
        has_own = weights == "imagenet" and f"{variant.name}.coco" in DETECTOR_RECORDS
        return variant.name, {"weights": "coco"} if has_own else arguments
    if start == "imagenet" and not variant.builder:
        _require_weights(variant.name)
    return _LIGHT_DETECTORS["faster_rcnn"], arguments | {"backbone": variant.name}


def _require_weights(model: str) -> None:
    if all(record.model != model for record in records().values()):
        raise UsageError(
            f"{model} has no pretrained weights. To train it from scratch, set weights to none; or "
            "see `cnnfam list weights`."
        )


def as_pretrained(from_scratch: Recipe) -> Recipe:
    size = _LARGER_SIZES.get(from_scratch.data.image_size, from_scratch.data.image_size)
    return replace(
        from_scratch,
        data=replace(
            from_scratch.data, image_size=size, augmentation="close_ups", label_smoothing=0.1
        ),
        optimizer=replace(from_scratch.optimizer, lr=1e-4),
        transfer=Transfer(0.1, freeze_bn=True, refit_head=True, stages=2, body_lr=0.0065),
        epochs=7,
    )


def head_first(pretrained: Recipe) -> Recipe:
    """Return the recipe with a head that is solved on kept features, rather than trained."""
    return replace(
        pretrained, transfer=replace(pretrained.transfer, head_fraction=0, head_first=True)
    )


def usual_epochs(images: int, unfreezes_all: bool) -> int:
    """Return the most epochs to run, the head's among them."""
    shown, least = (2000, 6) if unfreezes_all else (1000, 4)
    return 1 + min(max(least, round(shown / images)), 3 * least)


def usual_patience(recipe: Recipe) -> int:
    """Return the epochs without gain that end a run. With all stages free, gains come late."""
    return max(PATIENCE, 0 if recipe.transfer.stages else int(recipe.epochs or 0) // 2)
