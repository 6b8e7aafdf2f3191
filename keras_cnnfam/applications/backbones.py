"""A classifier as the first part of a detector, or of a network for masks."""

from typing import Any

import keras
import numpy as np
from keras import KerasTensor

from keras_cnnfam._support.errors import UsageError, require_int
from keras_cnnfam.graph.features import features, level_marked_by
from keras_cnnfam.graph.tracing import Trace, trace

_LEAST_SIDE = 32
# The families whose detectors were published with details of their own, and a layer of each.
_SIGNS = {
    "vgg": "block5_pool",
    "mobilenet": "block13_pointwise_conv",
    "inception_v2": "mixed4c_concat",
}


class Backbone:
    """Wires a model's own layers onto new inputs, flat, so that its weights are shared."""

    def __init__(self, model: keras.Model) -> None:
        self.model, self._levels = model, features(model)
        self.layers = {layer.name: layer for layer in model.layers}
        self.family = next((name for name, sign in _SIGNS.items() if sign in self.layers), None)
        self.is_slim = self.family in ("mobilenet", "inception_v2")
        self.channels = self._levels.inputs[0].shape[-1]
        self.made: dict[str, KerasTensor] = {}  # by layer, once wired

    def mean(self) -> list[float]:
        """Return the colour that the model normalises to zero."""
        config = self.layers["normalization"].get_config() if "normalization" in self.layers else {}
        return (
            np.reshape(config.get("mean") or [0.0] * self.channels, (-1, self.channels))
            .mean(0)
            .tolist()
        )

    def wire(self, images: KerasTensor) -> dict[int, KerasTensor]:
        """Return the feature maps by level, where level k has the stride `2 ** k`."""
        self._trace, tensors = trace(self._levels, [images.shape[1:]], True), dict[Any, Any]()
        levels = self._trace.run(images, tensors.__setitem__, mode={})
        for step in self._trace.steps:
            self.made[getattr(step.operation, "name", "")] = tensors[
                keras.tree.flatten(step.output)[0]
            ]
        return {int(name[1:]): tensor for name, tensor in levels.items()}

    def last_stage(self, x: KerasTensor) -> KerasTensor | None:
        """Run the layers between the last two levels on `x`, or return None if they need more."""
        steps = self._trace.steps
        start, end = [at for at, x in enumerate(steps) if level_marked_by(x.operation)][-2:]
        stage = Trace(steps[start].output, steps[start + 1 : end], steps[end].inputs()[0])
        known = {stage.input, *keras.tree.flatten([step.output for step in stage.steps])}
        is_whole = all(value in known for step in stage.steps for value in step.inputs())
        return stage.run(x, mode={}) if is_whole else None


def checked_shape(shape: Any) -> Any:
    if not isinstance(shape, tuple | list) or len(shape) != 3 or list(shape).count(None) == 1:
        raise UsageError(
            f"input_shape must be (height, width, channels), with both sides or neither; got "
            f"{shape!r}."
        )
    for side in filter(lambda side: side is not None, shape[:2]):
        require_int("An image side", side, minimum=_LEAST_SIDE)
    return tuple(shape)


def names_of(classes: Any) -> list[str]:
    """Return the names, or numerals for a count."""
    if not isinstance(classes, list | tuple):
        require_int("classes", classes)
        return list(map(str, range(classes)))
    if not classes or len(set(names := list(map(str, classes)))) < len(classes):
        raise UsageError(f"classes must be a count, or a list of different names; got {classes}.")
    return names
