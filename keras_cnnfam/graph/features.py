"""A backbone's feature pyramid."""

import contextlib
import re
from typing import Any

import keras

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.formats.describing import with_inputs
from keras_cnnfam.graph.tracing import trace
from keras_cnnfam.graph.wiring import image_shape

_LEVEL_NAME = re.compile(r"(?:.+_)?(C\d)")


def features(model: keras.Model) -> keras.Model:
    """Return a model that gives a backbone's feature map at each resolution.

    Args:
        model: One of our networks, or a model of yours that contains one.

    Returns:
        A model that shares the weights, with the outputs `{"C1": ..., "C5": ...}`. `Ck` is the map
        at stride `2 ** k`. So the CIFAR networks, whose stem does not stride, give C0 to C2, and
        SqueezeNet gives C1 to C4.

    Example:
        pyramid = cf.features(cf.create_model("resnet8", include_top=False))
        print(pyramid(np.zeros((2, 32, 32, 3)))["C2"].shape)
    """
    model, name = with_inputs(model), f"{model.name}_features"
    # A traced graph is flat, which the deepest networks cannot be.
    if levels := _by_level(model, [(x, x.output) for x in model.layers if level_marked_by(x)]):
        with contextlib.suppress(ValueError):  # these layers were first used in another graph
            return keras.Model(model.input, levels, name=name)
    image_shape(model)  # refuses several inputs
    traced = trace(model, is_deep=True)
    marked = [(x.operation, x.output) for x in traced.steps if level_marked_by(x.operation)]
    if not marked:
        raise UsageError(f"{model.name} has no feature levels: it holds none of our backbones.")
    return traced.up_to(_by_level(model, marked), name)


def _by_level(model: keras.Model, marked: list[tuple[keras.Layer, Any]]) -> dict[str, Any]:
    levels = {str(level_marked_by(layer)): output for layer, output in marked}
    if len(levels) < len(marked):
        raise UsageError(f"{model.name} runs several backbones. Pass one of them.")
    return dict(sorted(levels.items()))


def level_marked_by(layer: object) -> str | None:
    match = isinstance(layer, keras.layers.Identity) and _LEVEL_NAME.fullmatch(layer.name)
    return match[1] if match else None
