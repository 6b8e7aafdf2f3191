"""Copies of a model, checked against it."""

from typing import Any

import keras
import numpy as np

from keras_cnnfam._support import onednn
from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.formats.exported import require_layers
from keras_cnnfam.graph.eager import without_xla
from keras_cnnfam.graph.wiring import functional_view, image_shape
from keras_cnnfam.layers.nesting import all_layers
from keras_cnnfam.layers.stand_in import STAND_INS


def is_float32(model: keras.Model) -> bool:
    return all(layer.compute_dtype == "float32" for layer in all_layers(model))


def float32_copy(model: keras.Model) -> keras.Model:
    """Return an independent copy that computes in float32, in the current distribution scope.

    A model whose layers cannot be copied faithfully is refused.
    """
    require_layers(model)
    try:
        copy = _copy(model, {"dtype": "float32"})
        require_same_outputs(model, copy if is_float32(model) else _copy(model, {}))
    except (TypeError, ValueError, NotImplementedError) as error:
        cause = " ".join(str(error).split())[:300]
        raise UsageError(
            f"{model.name} cannot be copied. Does `get_config` of each of your layers hold all "
            f"of its state? {cause}"
        ) from error
    for layer in set(all_layers(copy)) - set(all_layers(model)):
        if layer.compute_dtype != "float32":  # made by a user's layer, under the global policy
            layer.dtype_policy = "float32"
    return copy


def fresh_layer(layer: keras.Layer, changes: dict[str, Any]) -> keras.Layer:
    """Return an unbuilt layer of the same settings, but for those of `changes` that it has."""
    config = layer.get_config()
    with keras.saving.custom_object_scope(STAND_INS):
        return type(layer).from_config({key: changes.get(key, x) for key, x in config.items()})


def _copy(model: keras.Model, changes: dict[str, str]) -> keras.Model:
    made: dict[int, keras.Layer] = {}  # so that a layer which two nested models share stays one

    def copy_layer(layer: Any) -> Any:
        if not isinstance(layer, keras.Layer) or isinstance(layer, keras.layers.Lambda):
            return layer
        if id(layer) not in made:
            made[id(layer)] = fresh_layer(layer, {} if layer.quantization_mode else changes)
        return made[id(layer)]

    view = functional_view(model)
    copy = keras.models.clone_model(view, clone_function=copy_layer, recursive=True)
    if len(copy.weights) < len(model.weights):  # a subclassed model builds on its first call
        copy(_sample(model))
    copy.set_weights(model.get_weights())
    for layer in all_layers(copy):
        if isinstance(layer, keras.layers.Normalization):
            layer.finalize_state()  # or it would not use the statistics from `adapt`
    return copy


def _sample(model: keras.Model) -> np.ndarray:
    height, width, channels = image_shape(model)
    shape = (onednn.fewest_images(), height or 224, width or 224, channels or 3)
    return np.random.default_rng(0).uniform(0, 255, shape).astype(np.float32)


def require_same_outputs(model: keras.Model, copy: keras.Model) -> None:
    with without_xla():
        ours, theirs = (
            keras.tree.flatten(x(_sample(model), training=False)) for x in (copy, model)
        )
    for pair in zip(ours, theirs, strict=True):
        found, wanted = (keras.ops.convert_to_numpy(x).astype(np.float32) for x in pair)
        if not np.allclose(found, wanted, 1e-3, 1e-5, equal_nan=True):
            raise ValueError("The copy gives other outputs.")
