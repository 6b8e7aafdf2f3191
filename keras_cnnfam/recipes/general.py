"""A recipe for any model on any images. AdamW with clipping suits networks with and without BN."""

import os

from keras_cnnfam._support.files import PathLike
from keras_cnnfam.recipes.schema import GIVEN_MODEL, Data, Optimizer, Recipe, Schedule
from keras_cnnfam.zoo.variants import get_variant

# Up to this size an image is too small to crop a part from.
THUMBNAIL_SIDE = 64


def general_recipe(
    name: str, model: str, source: PathLike, size: int, augmentation: str | None = None
) -> Recipe:
    """Return 30 epochs of AdamW, the recipe for when none is given.

    `data.classes` is left for the caller to set, from the data.
    """
    has_batch_norm = model != GIVEN_MODEL and get_variant(model).statistics
    augmentation = augmentation or ("pad_crop" if size <= THUMBNAIL_SIDE else "photos")
    return Recipe(
        name=name,
        source="keras_cnnfam",
        model=model,
        model_args={"bn_momentum": 0.9} if has_batch_norm else {},
        data=Data(os.fspath(source), 2, size, augmentation, holdout=0.15),
        optimizer=Optimizer(1e-3, 0.05, ("conv", "dense"), name="adamw", clip_norm=5.0),
        schedule=Schedule("cosine", warmup_fraction=0.15),
        batch_size=16,
        epochs=30,
        keep="best",
    )
