"""The recipe for the user's own annotated photos, fitted to their shapes and boxes."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import PathLike
from keras_cnnfam.data.split import Source, hold_out
from keras_cnnfam.recipes.finetuning import detector_choice
from keras_cnnfam.recipes.overrides import apply_overrides
from keras_cnnfam.recipes.schema import Data, Optimizer, Recipe, Schedule, Transfer
from keras_cnnfam.tasks.detection.fitting import Objects
from keras_cnnfam.zoo.variants import get_variant

_HOLDOUT = 0.15
_IMAGES_SHOWN = 2400  # in a whole run, within the bounds of its epochs
_EPOCHS = (6, 40)
_PYRAMID_SIZES = (32, 256)


def detector_recipe(
    data: str, source: Source, model: str, weights: PathLike | None, given: Mapping[str, Any]
) -> Recipe:
    """`given` holds the user's own settings, by dotted key."""
    name, arguments = detector_choice(model, weights)
    variant, start = get_variant(name), arguments.get("weights")
    train, objects = hold_out(source, _HOLDOUT)[0], Objects.of(source.train)
    if not len(objects.boxes):
        raise UsageError(f"{data} has no training boxes but crowds.")
    epochs = int(np.clip(round(_IMAGES_SHOWN / len(train)), *_EPOCHS))
    recipe = Recipe(
        name="finetune",
        source="keras_cnnfam",
        model=name,
        model_args=arguments,
        data=Data(data, augmentation="boxes_zoom", holdout=_HOLDOUT),
        optimizer=Optimizer(5e-4, 0.05, ("conv", "dense"), name="adamw", clip_norm=10.0),
        schedule=Schedule("cosine", warmup_fraction=0.1),
        transfer=Transfer(freeze_bn=True, stages=3) if start else Transfer(),
        batch_size=4,
        epochs=epochs if start else 4 * epochs,
        keep="best",
    )
    asked = apply_overrides(recipe, given)
    has_size = "data.image_size" in given
    is_whole = str(start).endswith(("coco", ".tflite", ".pth"))
    if not variant.name.endswith("resnet18_fpn") and variant.constructor == "SSD":
        sides = (asked.data.image_size if has_size else variant.input_size,) * 2
    elif given.keys() & {"data.image_width", "data.longest_side"}:
        sides = asked.data.image_size, asked.data.image_width or asked.data.image_size
    else:
        sides = objects.image_sides(asked.data.image_size if has_size else None)
    fitted: dict[str, Any] = {"data.image_size": sides[0], "data.image_width": sides[1]}
    if asked.data.longest_side:
        fitted["data.image_width"] = 0
    if not variant.builder:
        arguments = _options(
            objects, sides, {**variant.arguments, **asked.model_args}, is_whole, variant.constructor
        )
        fitted |= {
            f"model_args.{key}": x for key, x in arguments.items() if key not in asked.model_args
        }
    return apply_overrides(asked, fitted)


def _options(
    objects: Objects,
    sides: tuple[int, int],
    arguments: Mapping[str, Any],
    is_whole: bool,
    kind: str,
) -> dict[str, Any]:
    """A whole pretrained detector keeps the anchors that it learnt."""
    most = 50 * math.ceil(1.5 * objects.most_in_an_image / 50)
    options: dict[str, Any] = {"max_detections": max(100, most)}
    if kind == "FasterRCNN":
        options["score_floor"] = 0.01
        if most > 150:
            options |= {
                "proposals": 2 * most,
                "training_proposals": 4 * most,
                "regions_sampled": 512,
            }
    if is_whole or not arguments.get("pyramid"):
        return options
    finest = arguments.get("finest_level", 3 if kind == "SSD" else 2)
    sizes = objects.anchor_sizes(sides, 2 * (7 - finest), _PYRAMID_SIZES)
    return options | {"anchor_sizes": sizes, "anchor_ratios": objects.anchor_ratios(sides)}
