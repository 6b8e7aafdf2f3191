"""Parameters and multiply-adds, layer by layer."""

import math
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import keras
from keras import layers

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.tables import format_table
from keras_cnnfam.formats.card import Card
from keras_cnnfam.formats.describing import with_inputs
from keras_cnnfam.graph.receptive_fields import reaches
from keras_cnnfam.graph.tracing import Value, trace
from keras_cnnfam.graph.wiring import Shape
from keras_cnnfam.layers.detection.two_stages import RegionPooling

# Each kernel weight of these is used once per output position.
_KERNEL_LAYERS = (layers.Conv2D, layers.DepthwiseConv2D, layers.SeparableConv2D, layers.Dense)


@dataclass(frozen=True)
class LayerCost:
    """One use of a layer.

    `receptive_field` is the height and width of the pixels that one unit can see, and `stride` the
    pixels between neighbouring units. They are None past a resizing that we do not know.
    """

    name: str
    kind: str
    output_shape: Shape
    params: int
    macs: int
    receptive_field: tuple[float, ...] | None = None
    stride: tuple[float, ...] | None = None


class Share(NamedTuple):
    """Fractions of all the kernels' weights, and of the multiply-adds."""

    params: float
    macs: float


@dataclass(frozen=True, repr=False)
class Cost:
    """The cost of one image. Prints as a table.

    Attributes:
        input_shape: The image that was counted.
        params: Trainable parameters.
        non_trainable_params: BN's moving statistics, and whatever is frozen.
        macs: Multiply-adds in convolution and dense kernels.
        layers: A row for each use of a layer, nested ones included.
        shares: Each kind of layer's share, by names such as "1x1 convolution" and "dense". As in
            MobileNet's table 2, BN and biases are left out.
    """

    input_shape: Shape
    params: int
    non_trainable_params: int
    macs: int
    layers: tuple[LayerCost, ...]
    shares: Mapping[str, Share] = field(default_factory=dict, compare=False)

    def __repr__(self) -> str:
        rows = []
        for row in self.layers:
            sizes = _times(row.output_shape), _pixels(row.receptive_field), _pixels(row.stride)
            rows.append((row.name, row.kind, *sizes, f"{row.params:,}", f"{row.macs:,}"))
        rows.append(("Total", "", "", "", "", f"{self.params:,}", f"{self.macs:,}"))
        counts = ("Parameters", "Multiply-adds")
        headers = ("Layer", "Kind", "Output", "Field", "Stride", *counts)
        shares = [(kind, *map("{:.2%}".format, each)) for kind, each in self.shares.items()]
        return (
            f"{format_table(headers, rows, numeric=range(2, 7))}\n"
            f"For one {_times(self.input_shape)} image. "
            f"Not trainable, and not counted above: {self.non_trainable_params:,}.\n\n"
            f"{format_table(('Kernels', *counts), shares, numeric=range(1, 3))}"
        )


def cost(model: keras.Model, input_shape: Sequence[int] | None = None) -> Cost:
    """Count the parameters and multiply-adds of a model, for one image in each input.

    Args:
        model: Any Keras model of images. A subclassed one must have been called.
        input_shape: (height, width, channels). By default the model's own or, where that is
            unknown, the size that its paper uses.

    Returns:
        An object that prints as a table. It has `params`, `non_trainable_params`, `macs`, a row for
        each of the `layers`, and each kind of layer's `shares`.

    Example:
        cost = cf.cost(cf.create_model("resnet8"))
        print(cost.params, cost.macs)
    """
    model = with_inputs(model)
    shapes = [_counted_shape(model, tuple(x.shape[1:]), input_shape) for x in model.inputs]
    rows: list[LayerCost] = []
    counted: set[int] = set()
    copies: dict[Value, int] = {}  # of a tensor for each image: one, or one for each region
    traced, kernels = trace(model, shapes, is_deep=True), list[tuple[keras.Layer, int]]()
    reach = reaches(traced)
    for step in traced.steps:
        count = max((copies.get(value, 1) for value in step.inputs()), default=1)
        if isinstance(step.operation, RegionPooling):
            count = step.inputs()[1].shape[1] or 1
        copies |= dict.fromkeys(keras.tree.flatten(step.output), count)
        if isinstance(layer := step.operation, keras.Operation):
            # A shared layer's parameters count once.
            weights = [w for w in getattr(layer, "trainable_weights", ()) if id(w) not in counted]
            counted.update(map(id, weights))
            output_shape = (output := keras.tree.flatten(step.output)[0]).shape[1:]
            kind, macs = type(layer).__name__, count * _multiply_adds(layer, output_shape)
            pixels = zip(*reach.get(output, ()), strict=True)
            rows.append(LayerCost(layer.name, kind, output_shape, _size(weights), macs, *pixels))
            kernels += [(layer, macs)] * bool(macs)
    return Cost(
        input_shape=shapes[0],
        params=_size(model.trainable_weights),
        non_trainable_params=_size(model.non_trainable_weights),
        macs=sum(row.macs for row in rows),
        layers=tuple(rows),
        shares=_shares(kernels),
    )


def _shares(uses: Sequence[tuple[keras.Layer, int]]) -> dict[str, Share]:
    """Return each kind of layer's share of the cost.

    `uses` has each use of a layer with kernels, and its multiply-adds.
    """
    weights, macs = Counter[str](), Counter[str]()
    for layer, count in uses:
        macs[_kind_of_kernel(layer)] += count
    for layer in {layer for layer, _ in uses}:
        weights[_kind_of_kernel(layer)] += _size(_kernels(layer))
    return {k: Share(weights[k] / weights.total(), x / macs.total()) for k, x in macs.most_common()}


def _kind_of_kernel(layer: Any) -> str:
    if isinstance(layer, layers.Dense):
        return "dense"
    kinds = {layers.DepthwiseConv2D: "depthwise ", layers.SeparableConv2D: "separable "}
    usual = "grouped " * (getattr(layer, "groups", 1) > 1)
    kind = next((name for each, name in kinds.items() if isinstance(layer, each)), usual)
    return f"{_times(layer.kernel_size)} {kind}convolution"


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
    kernels = _kernels(layer)
    if isinstance(layer, _KERNEL_LAYERS):
        return math.prod(output_shape[:-1]) * _size(kernels)
    if kernels:
        warnings.warn(
            f"The multiply-adds of {layer.name} ({type(layer).__name__}) are not counted.",
            stacklevel=2,
        )
    return 0


def _kernels(layer: Any) -> list[keras.Variable]:
    return [weight for weight in getattr(layer, "weights", ()) if len(weight.shape) > 1]


def _pixels(sides: Sequence[float] | None) -> str:
    return "x".join(dict.fromkeys(f"{side:.6g}" for side in sides or ()))


def _size(weights: Sequence[keras.Variable]) -> int:
    return sum(math.prod(weight.shape) for weight in weights)


def _times(shape: Shape) -> str:
    return "x".join(map(str, shape))
