"""The recipe for the user's own images, at a task whose head reads pooled features."""

from collections.abc import Mapping
from inspect import signature
from typing import Any

import keras

from keras_cnnfam._support.files import PathLike
from keras_cnnfam.data.split import Source
from keras_cnnfam.formats.card import View
from keras_cnnfam.graph.features import level_marked_by
from keras_cnnfam.layers.nesting import all_layers
from keras_cnnfam.recipes import finetuning as defaults
from keras_cnnfam.recipes.overrides import apply_overrides
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.tasks import Classification
from keras_cnnfam.training.given_models import ModelOrBuilder, built_own, has_learnt, with_model
from keras_cnnfam.training.picture_kinds import Pictures

Settings = Mapping[str, Any]

# On a last map of 2x2, oneDNN without AVX-512 trains several times more slowly.
_LEAST_SIDE, _LEAST_PRETRAINED_SIDE = 96, 160
_SHAPE = ("data.image_size", "data.image_width")
_FITTED = (
    *(*_SHAPE, "data.augmentation", "data.interpolation"),
    *("transfer.stages", "transfer.body_lr", "epochs", "steps"),
)


def trains_its_head(given: Settings, begun: Settings | None) -> bool:
    """Return whether the user wants the head trained by descent, or began a run that way."""
    if given.keys() & {"transfer.head_fraction", "transfer.head_lr"}:
        return True
    return bool(begun and begun.get("transfer.head_fraction"))


def pooled_recipe(
    usual: Recipe,
    task: str,
    source: Source,
    given: Settings,
    begun: Settings | None,
    has_shape: bool,
) -> Recipe:
    """Fit the fine-tuning recipe to the task and the images.

    `given` has the user's own settings by dotted key, and `begun` those of a resumed run. With
    `has_shape`, the model's input is already settled.
    """
    is_classifier, is_pretrained = task == Classification.name, bool(usual.transfer.head_fraction)
    recipe = usual if is_classifier else defaults.for_task(usual, task)
    if is_pretrained and trains_its_head(given, begun):
        is_oldest = begun is not None and "transfer.body_lr" not in begun
        return apply_overrides(
            apply_overrides(recipe, defaults.EARLIER_DEFAULTS if is_oldest else {}), given
        )
    recipe = defaults.head_first(recipe) if is_pretrained else recipe
    if begun:  # since without some of its images, it might be fitted otherwise
        fitted = {key: begun[key] for key in _FITTED if key in begun}
    else:
        fitted = _fitted(recipe, is_classifier, source, has_shape or bool(given.keys() & {*_SHAPE}))
    recipe = apply_overrides(apply_overrides(recipe, fitted), given)
    if is_pretrained and not given.keys() & {"epochs", "steps", "transfer.patience"}:
        patience = begun["transfer.patience"] if begun else defaults.usual_patience(recipe)
        return apply_overrides(recipe, {"transfer.patience": patience})
    return recipe


def _fitted(recipe: Recipe, is_classifier: bool, source: Source, has_shape: bool) -> dict[str, Any]:
    pictures, is_pretrained = Pictures.of(source.train), recipe.transfer.head_first
    if is_classifier and not is_pretrained and pictures.aspect == 1:
        return {}
    least = _LEAST_PRETRAINED_SIDE if is_pretrained else _LEAST_SIDE
    fitted: dict[str, Any] = {} if has_shape else {**pictures.shape(recipe.data.image_size, least)}
    if is_classifier and not pictures.are_photos:
        fitted["data.augmentation"] = "warps"
    if is_pretrained:
        fitted |= {} if pictures.are_photos else defaults.UNLIKE_PHOTOS
        # Colour thumbnails are near enough to ImageNet to be harmed by training its first stages.
        if frees_all := pictures.is_grey or pictures.aspect != 1:
            fitted["transfer.stages"] = None
        fitted["epochs"] = defaults.usual_epochs(len(source.train), frees_all)
    return fitted


def is_fixed(model: str | ModelOrBuilder) -> bool:
    """Return whether a user's model comes with its input's shape."""
    if isinstance(model, str | keras.Model):
        return not isinstance(model, str)
    return "input_shape" not in signature(model).parameters


def recipe_for_own(
    data: str, name: str, model: ModelOrBuilder, weights: PathLike | None, earlier: View | None
) -> Recipe:
    """Return the fine-tuning recipe for a user's model.

    `earlier` is the view of a trained model that the builder is of.
    """
    built, recipe = built_own(name, weights), defaults.finetuning_recipe(data, name, None)
    if earlier or (weights and has_learnt(built)):
        has_stages = any(map(level_marked_by, all_layers(built)))
        changes = {} if has_stages else {"transfer.stages": None}
        recipe = apply_overrides(defaults.as_pretrained(recipe), changes)
    if earlier:
        shape = dict(zip(_SHAPE, (earlier.size, earlier.width or 0), strict=True))
        recipe = apply_overrides(recipe, {**shape, "data.framing": earlier.framing})
    return with_model(recipe, name, built if is_fixed(model) else model)
