"""Making a builder from `register_model` serve wherever one of our constructors does."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any

import keras

from keras_cnnfam._support.errors import UsageError, describe_unknown
from keras_cnnfam.applications.heads import pooled_head
from keras_cnnfam.formats.card import Card, View, attach_card
from keras_cnnfam.formats.describing import describe
from keras_cnnfam.graph.tracing import trace
from keras_cnnfam.graph.wiring import image_shape
from keras_cnnfam.layers.detection.detector import detections_layer
from keras_cnnfam.layers.parts import Parts
from keras_cnnfam.zoo.variants import Variant

# A builder need not take these: we check them, or make up for them.
_OPTIONAL = {"input_shape", "classes", "include_top", "mean", "std"}


def build_users_model(
    variant: Variant, build: Callable[..., Any], arguments: dict[str, Any]
) -> keras.Model:
    name, parameters = variant.name, inspect.signature(build).parameters
    shape = arguments.get("input_shape") or (*[variant.input_size] * 2, variant.channels)
    wanted = {"classes": 1000, **arguments, "input_shape": tuple(shape)}
    if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        left_out = set()
    elif unknown := (left_out := wanted.keys() - parameters.keys()) - _OPTIONAL:
        raise UsageError(describe_unknown(f"{name} argument", min(unknown), parameters))
    if left_out & {"mean", "std"}:
        warnings.warn(
            f"{name} takes no mean and std, so it gets raw pixels. In a recipe, say so with "
            "data.normalization=model.",
            stacklevel=3,
        )
    model = build(**{key: value for key, value in wanted.items() if key not in left_out})
    if not isinstance(model, keras.Model):
        raise UsageError(f"The builder of {name} must return a keras.Model; got {model!r}.")
    if not getattr(model, "inputs", None):
        images = keras.Input(shape)
        model = keras.Model(images, model(images), name=name)
    found = image_shape(model)
    if "input_shape" in arguments and any(
        x not in (None, y) for x, y in zip(found, shape, strict=True)
    ):
        raise UsageError(f"{name} takes images of {found}, not {shape}. Give it an input_shape.")

    if detections_layer(model):
        return model
    may_need_a_head = wanted.get("include_top", True) and "classes" in left_out & arguments.keys()
    if may_need_a_head and model.outputs[0].shape[1:] != (wanted["classes"],):
        model = _with_top_as_wanted(model, False, 0)  # its own head is for other classes
    model = _with_top_as_wanted(model, wanted.get("include_top", True), wanted["classes"])
    if "classes" in arguments and (count := model.outputs[0].shape[-1]) != arguments["classes"]:
        raise UsageError(f"{name} has {count} outputs for {arguments['classes']} classes.")
    side = found[0] or shape[0] or variant.input_size
    attach_card(model, describe(model) or Card(View.whole(side, side)))
    return model


def _with_top_as_wanted(model: keras.Model, has_top: bool, classes: int) -> keras.Model:
    is_backbone = len(model.outputs[0].shape) == 4
    if is_backbone and has_top:
        taken = {layer.name for layer in model.layers}
        parts = Parts(
            "new_top_" if "top_avg_pool" in taken else "top_", keras.initializers.GlorotUniform
        )
        logits = pooled_head(model.outputs[0], classes, 0.0, parts)
        scores = parts.make(keras.layers.Activation, "predictions", "softmax")(logits)
        return keras.Model(model.inputs[0], scores, name=model.name)
    return model if has_top else without_top(model)


def without_top(model: keras.Model) -> keras.Model:
    """Return the model up to its last feature map."""
    if len(model.outputs[0].shape) == 4:
        return model
    traced = trace(model, is_deep=True)
    maps = [step.output for step in traced.steps if len(getattr(step.output, "shape", ())) == 4]
    if not maps:
        raise UsageError(f"{model.name} has no feature map to put another head on.")
    return traced.up_to(maps[-1], model.name)
