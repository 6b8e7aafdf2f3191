"""The card of any model, including one that the user built around ours."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import keras

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.formats import learnt
from keras_cnnfam.formats.card import Card, View, attach_card
from keras_cnnfam.formats.round_trips import equip
from keras_cnnfam.layers.detection.detector import detections_layer
from keras_cnnfam.layers.nesting import all_layers, leaf_layers

_ORIGIN, _LEARNT = "_cnnfam_origin", "_cnnfam_learnt"


def with_inputs(model: Any) -> keras.Model:
    """Return a model that has `inputs`: this one or, for a subclassed one, a model around it."""
    if not isinstance(model, keras.Model):
        raise UsageError(f"Expected a keras.Model; got {type(model).__name__}.")
    if getattr(model, "inputs", None):
        return model
    shapes = list((model.get_build_config() or {}).values())
    if len(shapes) != 1 or not all(isinstance(side, int | None) for side in shapes[0] or [""]):
        raise UsageError(
            f"{model.name} must have been called on one batch of images, to know their shape."
        )
    images = keras.Input(shapes[0][1:])
    around = keras.Model(images, model(images), name=model.name)
    around.loss = getattr(model, "loss", None)  # which tells a regression from a classifier
    attach_card(around, Card.of(model))
    return around


def mark_origin(layer: keras.Layer, weights: str, licence: str | None) -> None:
    """Note a checkpoint on one of its layers, where it outlasts a change of head."""
    setattr(layer, _ORIGIN, f"{weights}\n{licence or ''}")


def adopt_card(model: keras.Model, card: Card | None) -> None:
    """Attach a card, and note the model's past on a layer, for any model that is built on it."""
    attach_card(model, card)
    equip(model)
    first = next((layer for layer in leaf_layers(model) if layer.weights), None)
    if card and first:
        if card.weights:
            mark_origin(first, card.weights, card.licence)
        setattr(first, _LEARNT, learnt.as_text(card.learnt))


def learnt_by(model: keras.Model) -> learnt.Learnt:
    """Return what a model has learnt from, and what any model inside it has."""
    layers = [model, *all_layers(model)]
    carded = (card.learnt for card in map(Card.of, layers) if card)
    noted = (learnt.from_text(getattr(layer, _LEARNT, "[]")) for layer in layers)
    return learnt.merged(*carded, *noted)


def describe(
    model: keras.Model, class_names: Iterable[Any] | None = None, view: View | None = None
) -> Card | None:
    """Return the model's card, with what the caller knows and what its layers tell.

    It is None only for a model of an unknown image size that has no card.
    """
    card, shape = Card.of(model), _image_sides(model)
    if view is not None and not isinstance(view, View):
        raise UsageError(f"view must be a cf.data.View; got {view!r}.")
    wanted = view or (card.view if card else None)
    if all(shape) and not (wanted and shape == wanted.sides):
        if view is not None:
            raise UsageError(f"{model.name} takes images of {shape[0]}x{shape[1]}; got {view}.")
        is_square = card and shape[0] == shape[1] and not (card.view.width or card.view.longest)
        wanted = replace(wanted, size=shape[0]) if wanted and is_square else View.whole(*shape)
    if wanted is None:
        if class_names is not None:
            raise UsageError(f"{model.name} takes any size, so give a view with its class_names.")
        return None
    if not wanted.longest and detections_layer(model):  # Its boxes are placed in the whole image.
        wanted = View.whole(wanted.size, wanted.width or wanted.size, wanted.interpolation)
    card = replace(card or Card(wanted), view=wanted, learnt=learnt_by(model))
    if not card.weights:
        origins = (getattr(layer, _ORIGIN, "") for layer in all_layers(model))
        weights, _, licence = next(filter(None, origins), "").partition("\n")
        card = replace(card, weights=weights or None, licence=licence or None)
    if class_names is not None:
        if isinstance(class_names, str | set | dict):
            raise UsageError("class_names must be a list, in the order of the model's outputs.")
        card = replace(card, class_names=tuple(map(_as_name, class_names)))
        require_a_name_each(with_inputs(model), card, "class_names")
    return card


def require_a_name_each(model: keras.Model, card: Card | None, subject: object) -> None:
    """Refuse class names that do not match the outputs in number.

    A lone output may have two names: it is the second's probability.
    """
    if not (card and card.class_names is not None and getattr(model, "outputs", None)):
        return
    names, shape = len(card.class_names), model.outputs[0].shape
    if last := detections_layer(model):
        shape = (None, len(last.class_names))
    elif card.outputs == "boxes":  # an export, which has no count to compare with
        return
    if len(shape) not in (2, 4) or (names != shape[-1] and (last or (names, shape[-1]) != (2, 1))):
        outputs = "x".join(map(str, shape[1:]))
        raise UsageError(f"{subject} has {names} class names for {outputs} outputs.")


def _as_name(name: Any) -> str:
    return name.decode() if isinstance(name, bytes) else str(name)


def _image_sides(model: keras.Model) -> tuple[Any, ...]:
    shapes = [tensor.shape for tensor in getattr(model, "inputs", None) or ()]
    shapes = shapes or list((model.get_build_config() or {}).values())
    is_image = len(shapes) == 1 and isinstance(shapes[0], tuple | list) and len(shapes[0]) == 4
    return tuple(shapes[0][1:3]) if is_image else (None, None)
