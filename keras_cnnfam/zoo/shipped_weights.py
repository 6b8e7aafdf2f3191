"""Building a model around the CIFAR-10 weights that are in the package."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from safetensors.numpy import load_file

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.formats.card import Card
from keras_cnnfam.formats.describing import adopt_card
from keras_cnnfam.graph.wiring import own_layers
from keras_cnnfam.zoo.reproduced import CARD, LICENCE, TAG, Reproduced, shipped
from keras_cnnfam.zoo.selection import Arguments, contradicted, require_fitting
from keras_cnnfam.zoo.variants import VARIANTS

MEAN = "pixel_mean"
_SHAPE, _CLASSES = (32, 32, 3), 10


def is_shipped(weights: object) -> bool:
    return isinstance(weights, str) and weights.lower() in (TAG, *shipped())


def build_shipped(
    constructor: str, build: Callable[..., keras.Model], defaults: Arguments, arguments: Arguments
) -> keras.Model:
    """Call `build` with the arguments that `arguments["weights"]` needs, and load them."""
    run = _choose(constructor, defaults, arguments)
    arrays = load_file(run.file)
    graph = _graph_of(run)
    require_fitting(run.name, graph, defaults, arguments)
    wanted = {**arguments, **graph, "weights": None}
    if wanted.get("include_preprocessing", True):
        wanted |= _statistics(run, arrays[MEAN], arguments)
    model = build(**wanted)

    layers = own_layers(model, wanted.get("name"), wanted.get("input_tensor"))
    has_top = wanted.get("include_top", True)
    keeps_head = has_top and wanted.get("classes", _CLASSES) == _CLASSES
    if has_top and not keeps_head:
        layers.popitem()
    for name, layer in layers.items():
        layer.set_weights([arrays[f"{name}/{weight.name}"] for weight in layer.weights])

    trained = Card.from_json(json.loads(CARD.read_bytes()))
    card: Any = replace(Card.of(model) or trained, learnt=trained.learnt)
    if keeps_head:
        view = trained.view if card.view.sides == trained.view.sides else card.view
        card = replace(card, view=view, class_names=trained.class_names, recipe=run.recipe)
    adopt_card(model, replace(card, weights=run.name, licence=LICENCE))
    return model


def _choose(constructor: str, defaults: Arguments, arguments: Arguments) -> Reproduced:
    name = arguments["weights"].lower()
    family = [x for x in shipped().values() if VARIANTS[x.model].constructor == constructor]
    for run in family:
        fits = not contradicted(_graph_of(run), defaults, {**defaults, **arguments})
        if name == run.name or (name == TAG and fits):
            return run
    given = ", ".join(f"{key}={arguments[key]!r}" for key in defaults if key in arguments)
    raise UsageError(
        f"{constructor}({given}) has no {name!r} weights. create_model takes these of CIFAR-10: "
        f"{', '.join(shipped())}."
    )


def _graph_of(run: Reproduced) -> Arguments:
    return {"shortcut": "A", **VARIANTS[run.model].arguments}


def _statistics(run: Reproduced, mean: np.ndarray, arguments: Arguments) -> dict[str, Any]:
    """Return the paper's mean for each pixel or, for another size of image, for each channel."""
    if arguments.get("mean") is not None or arguments.get("std") is not None:
        raise UsageError(
            f"The weights {run.name} bring their own mean and std. Leave those out; in a recipe, "
            "set data.normalization=model."
        )
    usual = _SHAPE if arguments.get("include_top", True) else (None, None, _SHAPE[-1])
    tensor: Any = arguments.get("input_tensor")
    shape = tuple(tensor.shape[1:]) if keras.backend.is_keras_tensor(tensor) else None
    shape = shape or arguments.get("input_shape") or usual
    if not isinstance(shape, tuple | list) or shape[-1] != _SHAPE[-1]:
        raise UsageError(f"The weights {run.name} need (height, width, 3); got {shape!r}.")
    return {"mean": mean if tuple(shape) == _SHAPE else mean.mean((0, 1)), "std": 1.0}
