"""The recipe for the user's own annotated photos, fitted to their shapes and boxes."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import PathLike
from keras_cnnfam.applications.by_name import create_model
from keras_cnnfam.data.split import Source, hold_out
from keras_cnnfam.graph.features import features
from keras_cnnfam.layers.detection.detector import detections_layer
from keras_cnnfam.recipes.finetuning import detector_choice, variant_named
from keras_cnnfam.recipes.overrides import apply_overrides
from keras_cnnfam.recipes.schema import Data, Optimizer, Recipe, Schedule, Transfer
from keras_cnnfam.tasks.detection.fitting import Objects
from keras_cnnfam.training.given_models import built_own, has_learnt, with_model
from keras_cnnfam.zoo.detector_weights import choose_detector_record
from keras_cnnfam.zoo.variants import get_variant

_HOLDOUT = 0.15
_IMAGES_SHOWN = 1700  # in a whole run, within the bounds of its epochs
_EPOCHS = (6, 40)
_USUAL_SIZES = (32, 256)  # of a pyramid's anchors


def detector_recipe(
    data: str,
    source: Source,
    model: str,
    weights: PathLike | None,
    given: Mapping[str, Any],
    begun: Mapping[str, Any] | None = None,
) -> Recipe:
    """Return a recipe to fine-tune a detector by.

    `given` has the user's own settings by dotted key, and `begun` those of a resumed run.
    """
    if variant_named(model).builder:
        built = built_own(model, weights)
        weights = weights if has_learnt(built) else None
        if detections_layer(built):
            usual = detector_recipe(data, source, "ssd", weights, given, begun)
            return with_model(usual, model, built)
    name, arguments = detector_choice(model, weights)
    is_pretrained, objects = bool(arguments["weights"]), Objects.of(source.train)
    if not len(objects.boxes):
        raise UsageError(f"{data} has no training boxes but crowds.")
    recipe = Recipe(
        name="finetune",
        source="keras_cnnfam",
        model=name,
        model_args=arguments,
        data=Data(data, augmentation="boxes_zoom", holdout=_HOLDOUT),
        optimizer=Optimizer(5e-4, 0.05, ("conv", "dense"), name="adamw", clip_norm=10.0),
        schedule=Schedule("cosine", warmup_fraction=0.1),
        transfer=Transfer(freeze_bn=True, stages=3) if is_pretrained else Transfer(),
        batch_size=4,
        epochs=1,
        keep="best",
    )
    recipe = apply_overrides(recipe, given)
    height, width = _sides(recipe, objects, given)
    fitted = {f"model_args.{k}": x for k, x in _options(recipe, objects, (height, width)).items()}
    if recipe.steps is None:
        images = len(hold_out(source, recipe.data.holdout)[0])
        epochs = int(np.clip(round(_IMAGES_SHOWN / images), *_EPOCHS))
        fitted["epochs"] = epochs if is_pretrained else 4 * epochs
    shape = {
        "data.image_size": height,
        "data.image_width": 0 if recipe.data.longest_side else width,
    }
    fitted |= {} if "data.image_size" in given else shape
    # Without some of its images, a resumed run would be fitted otherwise.
    fitted = {key: (begun or {}).get(key, x) for key, x in fitted.items() if key not in given}
    return apply_overrides(recipe, shape | fitted)


def _sides(recipe: Recipe, objects: Objects, given: Mapping[str, Any]) -> tuple[int, int]:
    """Return the input's height and width.

    A size that is given alone is the longer side. The papers' SSDs stay square.
    """
    variant = get_variant(recipe.model)
    size = recipe.data.image_size if "data.image_size" in given else None
    if given.keys() & {"data.image_width", "data.longest_side"}:
        size = size or variant.input_size
        return size, recipe.data.image_width or size
    if variant.constructor == "SSD" and not variant.arguments.get("pyramid"):
        return size or variant.input_size, size or variant.input_size
    return objects.image_sides(size)


def _options(recipe: Recipe, objects: Objects, sides: tuple[int, int]) -> dict[str, Any]:
    variant, most = get_variant(recipe.model), 50 * math.ceil(1.5 * objects.most_in_an_image / 50)
    kind, arguments = (
        variant.constructor,
        {"pyramid": False, **variant.arguments, **recipe.model_args},
    )
    options: dict[str, Any] = {"max_detections": max(100, most)}
    if kind == "FasterRCNN":
        options["score_floor"] = 0.01
        if most > 150:
            options |= {
                "proposals": 2 * most,
                "training_proposals": 4 * most,
                "regions_sampled": 512,
            }
    # A whole pretrained detector keeps the anchors that it learnt.
    is_whole = choose_detector_record(kind, arguments["backbone"], arguments["weights"], arguments)
    if arguments["pyramid"] and not is_whole:
        # Named, or it would take the name that the run's own backbone is to have.
        named = {} if get_variant(arguments["backbone"]).builder else {"name": "measured"}
        body = features(create_model(arguments["backbone"], include_top=False, **named))
        levels = [int(name[1:]) for name in body.output]
        finest = arguments.get("finest_level", 3 if kind == "SSD" else 2)
        options["finest_level"] = finest = min(finest, max(levels) - 1)
        options["anchor_sizes"] = objects.anchor_sizes(
            sides, 2 * (max(levels) - finest + 2), _USUAL_SIZES
        )
        options["anchor_ratios"] = objects.anchor_ratios(sides)
    return options
