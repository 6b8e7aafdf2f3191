"""Parameters and multiply-adds, layer by layer."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import keras
from keras import layers

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.tables import format_table
from keras_cnnfam.formats.card import Card
from keras_cnnfam.formats.describing import with_inputs
from keras_cnnfam.graph.tracing import Value, trace
from keras_cnnfam.graph.wiring import Shape
from keras_cnnfam.layers.detection.two_stages import RegionPooling

# Each kernel weight of these is used once per output position.
_KERNEL_LAYERS = (layers.Conv2D, layers.DepthwiseConv2D, layers.SeparableConv2D, layers.Dense)


@dataclass(frozen=True)
class LayerCost:
    name: str
    kind: str
    output_shape: Shape
    params: int
    macs: int


@dataclass(frozen=True, repr=False)
class Cost:
    """The cost of one image. Prints as a table.

    Attributes:
        input_shape: The image that was counted.
        params: Trainable parameters.
        non_trainable_params: BN's moving statistics, and whatever is frozen.
        macs: Multiply-adds in convolution and dense kernels.
        layers: A row for each use of a layer, nested ones included.
    """

    input_shape: Shape
    params: int
    non_trainable_params: int
    macs: int
    layers: tuple[LayerCost, ...]

    def __repr__(self) -> str:
        rows = [
            (row.name, row.kind, _times(row.output_shape), f"{row.params:,}", f"{row.macs:,}")
            for row in self.layers
        ]
        rows.append(("Total", "", "", f"{self.params:,}", f"{self.macs:,}"))
        headers = ("Layer", "Kind", "Output", "Parameters", "Multiply-adds")
        return (
            f"{format_table(headers, rows, numeric=range(2, 5))}\n"
            f"For one {_times(self.input_shape)} image. "
            f"Not trainable, and not counted above: {self.non_trainable_params:,}."
        )


def cost(model: keras.Model, input_shape: Sequence[int] | None = None) -> Cost:
    """Count the parameters and multiply-adds of a model, for one image in each input.

    Args:
        model: Any Keras model of images. A subclassed one must have been called.
        input_shape: (height, width, channels). By default the model's own or, where that is
            unknown, the size that its paper uses.
    """
    model = with_inputs(model)
    shapes = [_counted_shape(model, tuple(x.shape[1:]), input_shape) for x in model.inputs]
    rows: list[LayerCost] = []
    counted: set[int] = set()
    copies: dict[Value, int] = {}  # of a tensor for each image: one, or one for each region
    for step in trace(model, shapes, is_deep=True).steps:
        count = max((copies.get(value, 1) for value in step.inputs()), default=1)
        if isinstance(step.operation, RegionPooling):
            count = step.inputs()[1].shape[1] or 1
        copies |= dict.fromkeys(keras.tree.flatten(step.output), count)
        if isinstance(layer := step.operation, keras.Operation):
            # A shared layer's parameters count once.
            weights = [w for w in getattr(layer, "trainable_weights", ()) if id(w) not in counted]
            counted.update(map(id, weights))
            output_shape = keras.tree.flatten(step.output)[0].shape[1:]
            kind, macs = type(layer).__name__, count * _multiply_adds(layer, output_shape)
            rows.append(LayerCost(layer.name, kind, output_shape, _size(weights), macs))
    return Cost(
        input_shape=shapes[0],
        params=_size(model.trainable_weights),
        non_trainable_params=_size(model.non_trainable_weights),
        macs=sum(row.macs for row in rows),
        layers=tuple(rows),
    )


def _counted_shape(model: keras.Model, shape: Shape, wanted: Sequence[int] | None) -> Shape:
    if len(shape) == 3 and wanted is not None:
        if len(wanted) != 3 or wanted[-1] != shape[-1]:
            raise UsageError(f"input_shape must be (height, width, {shape[-1]}); got {wanted}.")
        shape = tuple(wanted)
    elif card := Card.of(model):
        shape = tuple(side or card.view.size for side in shape)
    if None in shape:
        raise UsageError(f"Multiply-adds depend on the size, which is {shape}. Pass input_shape.")
    return shape


def _multiply_adds(layer: Any, output_shape: tuple[int, ...]) -> int:
    kernels = [weight for weight in getattr(layer, "weights", ()) if len(weight.shape) > 1]
    if isinstance(layer, _KERNEL_LAYERS):
        return math.prod(output_shape[:-1]) * _size(kernels)
    if kernels:
        warnings.warn(
            f"The multiply-adds of {layer.name} ({type(layer).__name__}) are not counted.",
            stacklevel=2,
        )
    return 0


def _size(weights: Sequence[keras.Variable]) -> int:
    return sum(math.prod(weight.shape) for weight in weights)


def _times(shape: Shape) -> str:
    return "x".join(map(str, shape))
