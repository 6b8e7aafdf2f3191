"""Starting from an earlier run or model, whatever its classes were."""

from collections.abc import Callable
from typing import Any

import keras

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import PathLike, locate
from keras_cnnfam.applications.users_models import without_top
from keras_cnnfam.data.splits.kin import is_seen
from keras_cnnfam.data.splits.training import Sets
from keras_cnnfam.formats import cnnz
from keras_cnnfam.formats.card import Card
from keras_cnnfam.formats.keras_file import MODEL_FILE
from keras_cnnfam.formats.loading import load
from keras_cnnfam.graph.endings import ending
from keras_cnnfam.graph.wiring import functional_view, image_shape
from keras_cnnfam.tasks.earlier_head import EarlierHead
from keras_cnnfam.tasks.head_fit import linear_head
from keras_cnnfam.training.given_models import copy_for_training


def earlier_model(weights: PathLike | None, classes: int) -> keras.Model | None:
    """Return the model that `weights` names, unless it is only weights for a named model."""
    if weights is None or not locate(weights).exists():
        return None
    path = locate(weights)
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


def head_to_keep(model: keras.Model, task: str, sets: Sets) -> EarlierHead | None:
    """Return an earlier model's head, to keep its rows for the classes that remain.

    It is None where the head has no class of the data's, or has learnt from most of these images.
    """
    is_same = is_seen(sets.train).mean() > 0.5
    is_same |= sets.test.fingerprint() == getattr(Card.of(model), "test_set", None)
    earlier = _head_of(model, task)
    return earlier if earlier and earlier.remaining(sets.class_names) and not is_same else None


def _head_of(model: keras.Model, task: str) -> EarlierHead | None:
    card = Card.of(model)
    if not (card and card.class_names and card.task == task):
        return None
    try:
        weights = linear_head(model).get_weights()
    except UsageError:
        return None
    fits = weights[1].shape == (len(card.class_names),)
    return EarlierHead(card.class_names, weights, ending(model) != "sigmoid") if fits else None
