"""A backbone's feature pyramid."""

import contextlib
import re
from typing import Any

import keras
from keras import layers

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.formats.describing import with_inputs
from keras_cnnfam.graph.strides import map_strides
from keras_cnnfam.graph.tracing import Step, Trace, Value, trace
from keras_cnnfam.graph.wiring import image_shape

_LEVEL_NAME = re.compile(r"(?:.+_)?(C\d)")
_ACTIVATIONS = (layers.Activation, layers.ReLU)
_ENLARGING = (layers.UpSampling2D, layers.Conv2DTranspose)


def features(model: keras.Model) -> keras.Model:
    """Return a model that gives a backbone's feature map at each resolution.

    Args:
        model: One of our networks or of keras.applications, or a model that contains one.

    Returns:
        A model that shares the weights, with the outputs `{"C1": ..., "C5": ...}`. `Ck` is the map
        at stride `2 ** k`. So the CIFAR networks, whose stem does not stride, give C0 to C2, and
        SqueezeNet gives C1 to C4. With `output_stride`, the dilated stages keep their numbers.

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
    levels = _by_level(model, marked) if marked else _by_wiring(traced)
    if not levels:
        raise UsageError(f"{model.name} has no feature levels: nothing in it strides.")
    return traced.up_to(levels, name)


def _by_wiring(traced: Trace) -> dict[str, Value]:
    """Return the end of each stage of a network that does not mark them."""
    strides, stages = map_strides(traced), dict[int, list[Step]]()
    for step in traced.steps:
        if isinstance(step.operation, _ENLARGING):
            break  # a decoder
        stride = strides.get(step.output, 0) if isinstance(step.output, Value) else 0
        has_begun = stages or hasattr(step.operation, "kernel")  # after any preprocessing
        if has_begun and stride.bit_count() == 1:
            stages.setdefault(stride, []).append(step)
    if not stages.keys() - {1}:
        return {}
    ends = {stride: _end_of(steps, traced) for stride, steps in sorted(stages.items())}
    ends[max(stages)] = stages[max(stages)][-1].output
    return {f"C{stride.bit_length() - 1}": value for stride, value in ends.items()}


def _end_of(stage: list[Step], traced: Trace) -> Value:
    """Return a stage's last sum or concatenation, with its activation.

    What follows that at the same stride begins the next stage. Without one, it is the first map
    that several layers read, or else the last map.
    """

    def readers(step: Step) -> list[Step]:
        return [other for other in traced.steps if step.output in other.inputs()]

    joins = [step for step in stage if type(step.operation).__name__ in ("Add", "Concatenate")]
    if joins:
        after = readers(joins[-1])
        is_activated = len(after) == 1 and isinstance(after[0].operation, _ACTIVATIONS)
        return (after[0] if is_activated else joins[-1]).output
    maps = [step for step in stage if not isinstance(step.operation, layers.ZeroPadding2D)]
    return next((step for step in maps if len(readers(step)) > 1), maps[-1]).output


def _by_level(model: keras.Model, marked: list[tuple[keras.Layer, Any]]) -> dict[str, Any]:
    levels = {str(level_marked_by(layer)): output for layer, output in marked}
    if len(levels) < len(marked):
        raise UsageError(f"{model.name} runs several backbones. Pass one of them.")
    return dict(sorted(levels.items()))


def level_marked_by(layer: object) -> str | None:
    match = isinstance(layer, keras.layers.Identity) and _LEVEL_NAME.fullmatch(layer.name)
    return match[1] if match else None
