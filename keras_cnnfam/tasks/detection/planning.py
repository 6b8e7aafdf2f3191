"""A detector's settings for the user's own photos, fitted to their shapes and boxes."""

import math

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.applications.by_name import create_model
from keras_cnnfam.graph.features import features
from keras_cnnfam.layers.detection.aligned import PointDetections
from keras_cnnfam.layers.detection.detector import detections_layer
from keras_cnnfam.tasks.detection.fitting import Objects
from keras_cnnfam.tasks.new_layers import plan_new_layers
from keras_cnnfam.tasks.plan import Plan
from keras_cnnfam.zoo.detector_weights import choose_detector_record
from keras_cnnfam.zoo.variants import get_variant

_ANCHOR_FREE = "AnchorFree"
# The pixels of an object that a map of stride 8 places well, with anchors and without.
_SMALL_OBJECT, _SMALL_WITHOUT_ANCHORS = 32, 24
_IMAGES_SHOWN = 1700  # in a whole run, within the bounds of its epochs
_EPOCHS = (6, 40)
_DROPOUT = 0.5
_USUAL_SIZES = (32, 256)  # of a pyramid's anchors
_TRAINING = {
    "optimizer.lr": 5e-4,
    "optimizer.clip_norm": 10.0,
    "schedule.warmup_fraction": 0.1,
    "batch_size": 4,
}


def plan_detector(plan: Plan) -> None:
    objects = Objects.of(plan.summary.objects)
    if not len(objects.boxes):
        raise UsageError(f"{plan.recipe.data.source} has no training boxes but crowds.")
    plan.choose(
        "data.augmentation", "boxes_shift", "Zooms and shifts. A mirror might change a class."
    )
    if not plan.has_shape:
        sides = _choose_sides(plan, objects)
        _choose_limits(plan, objects)
        if _is_anchor_free(plan):
            _choose_pyramid(plan, objects, sides)
        else:
            _choose_anchors(plan, objects, sides)
    plan.choose_all(_TRAINING, "A detector's usual value: its images are large, its losses spiky.")
    if not plan.is_pretrained:
        plan.choose(
            "epochs", 4 * _usual_epochs(plan), "Four times as many as from pretrained weights."
        )
    elif _is_anchor_free(plan):
        if get_variant(plan.recipe.model).constructor == _ANCHOR_FREE:
            plan.choose("model_args.dropout", _DROPOUT, "Or it would learn the photos by heart.")
        plan_new_layers(plan, plan.summary.trained)
    else:
        plan.choose("transfer.freeze_bn", True, "Small batches would spoil the learnt statistics.")
        plan.choose("transfer.stages", 3, "The first stages need no change.")
        plan.choose("epochs", _usual_epochs(plan), f"About {_IMAGES_SHOWN:,} images in all.")


def _is_anchor_free(plan: Plan) -> bool:
    variant = get_variant(plan.recipe.model)
    if variant.builder:
        return isinstance(detections_layer(create_model(variant.name)), PointDetections)
    return variant.constructor == _ANCHOR_FREE


def _usual_epochs(plan: Plan) -> int:
    return int(np.clip(round(_IMAGES_SHOWN / plan.summary.trained), *_EPOCHS))


def _choose_pyramid(plan: Plan, objects: Objects, sides: tuple[int, int]) -> None:
    if objects.small_size(sides) < _SMALL_WITHOUT_ANCHORS / 2:
        plan.choose("model_args.finest_level", 2, "Many objects are tiny, so stride 4 is read too.")


def _choose_sides(plan: Plan, objects: Objects) -> tuple[int, int]:
    """Choose the input's height and width. A size that is given alone is the longer side."""
    data, variant = plan.recipe.data, get_variant(plan.recipe.model)
    reason = "The model's own size."
    height = width = data.image_size
    if plan.is_given("data.image_width", "data.longest_side"):
        width = data.image_width or height
    elif variant.constructor != "SSD" or variant.arguments.get("pyramid"):
        reason = "The photos' usual shape, at a size where small objects show."
        small = _SMALL_WITHOUT_ANCHORS if variant.constructor == _ANCHOR_FREE else _SMALL_OBJECT
        longer = height if plan.is_given("data.image_size") else None
        height, width = objects.image_sides(small, longer)
    plan.replace_given("data.image_size", height)
    plan.choose("data.image_size", height, reason)
    plan.choose("data.image_width", 0 if data.longest_side else width, reason)
    return height, width


def _choose_limits(plan: Plan, objects: Objects) -> None:
    most = 50 * math.ceil(1.5 * objects.most_in_an_image / 50)
    reason = f"An image has up to {objects.most_in_an_image} objects."
    plan.choose("model_args.max_detections", max(100, most), reason)
    if get_variant(plan.recipe.model).constructor == "FasterRCNN":
        plan.choose("model_args.score_floor", 0.01, "Faint detections still add to AP.")
        if most > 150:
            plan.choose("model_args.proposals", 2 * most, reason)
            plan.choose("model_args.training_proposals", 4 * most, reason)
            plan.choose("model_args.regions_sampled", 512, reason)


def _choose_anchors(plan: Plan, objects: Objects, sides: tuple[int, int]) -> None:
    variant = get_variant(plan.recipe.model)
    arguments = {"pyramid": False, **variant.arguments, **plan.recipe.model_args}
    kind, backbone = variant.constructor, arguments["backbone"]
    # A whole pretrained detector keeps the anchors that it learnt.
    is_whole = choose_detector_record(kind, backbone, arguments["weights"], arguments)
    if is_whole or not arguments["pyramid"]:
        return
    # Named, or it would take the name that the run's own backbone is to have.
    named = {} if get_variant(backbone).builder else {"name": "measured"}
    body = features(create_model(backbone, include_top=False, **named))
    coarsest = max(int(name[1:]) for name in body.output)
    finest = min(arguments.get("finest_level", 3 if kind == "SSD" else 2), coarsest - 1)
    sizes = objects.anchor_sizes(sides, 2 * (coarsest - finest + 2), _USUAL_SIZES)
    plan.choose("model_args.finest_level", finest, "The finest map that the pyramid reads.")
    plan.choose("model_args.anchor_sizes", sizes, "They span the sizes of the boxes.")
    plan.choose(
        "model_args.anchor_ratios", objects.anchor_ratios(sides), "The boxes' usual shapes."
    )
