"""The settings for the user's own masks: the input, any crops, and the training."""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from keras_cnnfam.data.mask_split import MaskSplit
from keras_cnnfam.formats.legend import VOID
from keras_cnnfam.tasks.new_layers import plan_new_layers
from keras_cnnfam.tasks.plan import SHAPE, Plan

_SAMPLED, _STRIDE = 48, 32
_LEAST_SIDE, _MOST_SIDE = 128, 256  # of the input, as the root of its area
_THICK_ENOUGH = 4  # pixels of the input, across a region
_WORTH_TILES = 1.6  # a photo's side over a tile's
_EPOCH = (64, 400)  # the least examples, and the most that crops are added up to
_COMMON = 0.3  # A class in a smaller share of the photos has its photos repeated.
_ONE_SIDED, _OFF_CENTRE, _ENOUGH_TO_TELL = 0.95, 0.8, 8


def plan_masks(plan: Plan) -> None:
    train: Any = plan.summary.train
    sample = train.only(np.unique(np.linspace(0, len(train) - 1, _SAMPLED).astype(int)))
    sides = np.array(sample.some_sides(len(sample)))
    photo_side, aspect = np.median(np.sqrt(sides.prod(1))), np.median(sides[:, 1] / sides[:, 0])
    thickness, has_a_sided_class = _measure(sample)

    data = plan.recipe.data
    is_free = not (plan.has_shape or plan.is_given(*SHAPE))
    side = np.clip(photo_side, _LEAST_SIDE, _MOST_SIDE)
    if not is_free:
        side = math.sqrt(data.image_size * (data.image_width or data.image_size))
    tile_side = round(side * max(1, thickness / _THICK_ENOUGH))
    if photo_side >= _WORTH_TILES * tile_side:
        reason = f"Some regions are {thickness:.0f} pixels across, so large photos are cropped."
        plan.choose("task_args.tile_side", tile_side, reason)
    tile_side = plan.recipe.task_args.get("tile_side", 0)
    if is_free:
        stretch = 1 if tile_side else math.sqrt(aspect)
        height, width = (
            _STRIDE * max(1, round(side * x / _STRIDE)) for x in (1 / stretch, stretch)
        )
        shape = {"data.image_size": height, "data.image_width": width}
        plan.choose_all(shape, f"The photos are about {photo_side:.0f} pixels.")
    plan.choose("data.framing", "squash", "Every pixel needs an answer.")
    if has_a_sided_class:
        plan.choose("data.augmentation", "masks", "A class keeps to one side, so none is mirrored.")
    else:
        plan.choose("data.augmentation", "masks_flip", "The masks move with the pixels.")
    plan.choose("keep", "last", "IoU on a few photos is too noisy to choose by.")
    plan.choose("batch_size", 8, "Each image has many labels.")
    if plan.is_pretrained and plan.has_stages:
        plan.choose("task_args.dropout", 0.1, "Or the decoder would learn the photos by heart.")
        plan_new_layers(plan, int(repeats_of(train, tile_side).sum()))
        if plan.recipe.optimizer.name == "muon":
            plan.choose("optimizer.lr", 0.04, "A small decoder bears a high rate.")


def repeats_of(train: MaskSplit, tile_side: int) -> np.ndarray:
    """Return how often an epoch shows each photo: more if it is large, or has a rare class."""
    has_class = train.pixels_by_class() > 0
    rarities = np.sqrt(_COMMON / np.maximum(has_class.mean(0), 1e-9))
    repeats = np.maximum(1, (has_class * rarities).max(1))
    crops = np.maximum(1, train.areas[train.rows].sum(1) / (tile_side or math.inf) ** 2)
    wanted = max(np.clip((repeats * crops).sum(), *_EPOCH), repeats.sum())
    shares = repeats * crops / (repeats * crops).sum()
    return np.maximum(1, np.round(wanted * shares)).astype(int)


def _measure(sample: MaskSplit) -> tuple[float, bool]:
    """Return the thinnest class's usual width, and whether any class keeps to the left or right."""
    widths, offsets = defaultdict(list), defaultdict(list)
    for mask in map(sample.mask_at, range(len(sample))):
        across, down = mask[:, 1:] != mask[:, :-1], mask[1:] != mask[:-1]
        edges = [mask[:, 1:][across], mask[:, :-1][across], mask[1:][down], mask[:-1][down]]
        borders = np.bincount(np.concatenate(edges), minlength=VOID + 1)
        halves = np.array(
            [np.bincount(x.ravel(), None, VOID + 1) for x in np.array_split(mask, 2, 1)]
        )
        for label in np.flatnonzero(borders[:VOID]):
            left, right = halves[:, label]
            widths[label].append(2 * (left + right) / borders[label])
            offsets[label].append((right - left) / (left + right))
    seen_often = [np.array(each) for each in offsets.values() if len(each) >= _ENOUGH_TO_TELL]
    is_sided = [
        max(np.mean(x > _OFF_CENTRE), np.mean(x < -_OFF_CENTRE)) >= _ONE_SIDED for x in seen_often
    ]
    return min(map(np.median, widths.values()), default=2**20), any(is_sided)
