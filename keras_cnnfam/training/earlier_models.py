"""Starting from an earlier run or model, whatever its classes were."""

import os
import warnings
from collections.abc import Callable
from typing import Any

import keras

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import PathLike, locate
from keras_cnnfam.applications.users_models import without_top
from keras_cnnfam.data.split import Source
from keras_cnnfam.formats import cnnz
from keras_cnnfam.formats.card import Card
from keras_cnnfam.formats.keras_file import MODEL_FILE
from keras_cnnfam.formats.loading import load
from keras_cnnfam.graph.wiring import functional_view, image_shape
from keras_cnnfam.tasks.earlier_head import EarlierHead
from keras_cnnfam.tasks.head_fit import linear_head
from keras_cnnfam.training.given_models import copy_for_training
from keras_cnnfam.training.manifest import manifest_of
from keras_cnnfam.training.run_folder import RunFolder


def earlier_model(weights: PathLike | None, classes: int) -> keras.Model | None:
    """Return the model that `weights` names, unless it is only weights for a named model."""
    if weights is None or not (path := locate(os.fspath(weights))).exists():
        return None
    if path.suffix == ".cnnz" or any((path / x).is_file() for x in (MODEL_FILE, cnnz.MODEL_FILE)):
        return load(path)
    if path.suffix != ".keras":
        return None
    model = load(path)
    shape = model.outputs[0].shape
    is_trained = getattr(Card.of(model), "recipe", None)
    return model if is_trained or (len(shape) == 2 and shape[1] != classes) else None


def builder_from(model: keras.Model, task: str) -> Callable[..., keras.Model]:
    """Return a builder of the model at any size, for any number of classes."""
    keeps_top = _head_of(model, task) is not None
    head, kept = (linear_head(model), model) if keeps_top else (None, without_top(model))

    def earlier(input_shape: Any, classes: int) -> keras.Model:
        def layer_for(layer: Any) -> keras.Layer:
            if id(layer) != id(head):
                return layer
            config = layer.get_config()
            width = "units" if "units" in config else "filters"
            return type(layer).from_config(config | {width: classes})

        images = keras.Input((*input_shape[:2], image_shape(model)[2]))
        try:
            rewired = keras.models.clone_model(functional_view(kept), images, layer_for)
        except ValueError as error:
            raise UsageError(f"{model.name} takes only images of {image_shape(model)}.") from error
        return copy_for_training(rewired)

    return earlier


def head_to_keep(
    model: keras.Model, task: str, source: Source, origin: PathLike | None
) -> EarlierHead | None:
    """Return an earlier model's head, to keep its rows for the classes that remain.

    It is None where the head has no class of the data's, or has learnt from these very images.
    """
    learnt, earlier = _learnt_by(origin), _head_of(model, task)
    now = {role: [x["digest"] in learnt for x in xs] for role, xs in manifest_of(source).items()}
    if seen := sum(now.get("test", ())):
        warnings.warn(
            f"{origin} learnt from some of the images that this run is scored on"
            f"{f', {seen:,} of them' * (source.undivided is None)}, so the score may flatter.",
            stacklevel=2,
        )
    is_same = 2 * sum(now.get("train", ())) > len(source.train)
    is_same |= getattr(Card.of(model), "test_set", None) == source.test.fingerprint()
    return earlier if earlier and earlier.remaining(source.class_names) and not is_same else None


def _head_of(model: keras.Model, task: str) -> EarlierHead | None:
    card = Card.of(model)
    if not (card and card.class_names and card.task == task):
        return None
    try:
        weights = linear_head(model).get_weights()
    except UsageError:
        return None
    fits = weights[1].shape == (len(card.class_names),)
    return EarlierHead(card.class_names, weights, task != "multilabel") if fits else None


def _learnt_by(origin: PathLike | None) -> set[str]:
    """Return the digests of the files that a run trained on."""
    path = locate(origin or "")
    listed = origin and RunFolder(path if path.is_dir() else path.parent).listed_images()
    return {x["digest"] for role in ("train", "validation") for x in (listed or {}).get(role, ())}
