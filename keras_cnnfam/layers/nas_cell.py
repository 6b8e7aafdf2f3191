"""A cell of NASNet's search space (Zoph et al. 2018)."""

import json
from collections.abc import Mapping
from typing import Any

from keras import KerasTensor, layers

from keras_cnnfam._support.errors import require_choice, require_int, require_number
from keras_cnnfam.layers import drop_path
from keras_cnnfam.layers.block import Block, serializable
from keras_cnnfam.layers.genotype import read_cell
from keras_cnnfam.layers.parts import SLIM_BN_EPSILON, TORCH_BN_MOMENTUM, Parts, chain

POOL_PADDINGS = ("exclude", "include")
_INPUT_STATES = ("h", "p")


@serializable
class NASCell(Block):
    """A NASNet cell. Call it on `[h, p]`: the outputs of the last cell and of the one before.

    Args:
        cell: The blocks, as in `applications.nasnet.NASNET_A["normal"]`.
        filters: Width of every operation.
        strides: 2 makes a reduction cell, which strides the operations on h and p.
        previous: How p is brought to `filters` channels: "project" it where its width differs,
            "reduce" it because it is twice the size of h, or take it "raw", as a first cell does.
        drop_path: Chance that an operation other than the identity is dropped for an image.
        pool_padding: Whether the zero border of a strided pool counts: "exclude" (the released
            code) or "include" (keras.applications).
        bn_momentum: Momentum of the moving statistics.
        bn_epsilon: Added to the variance.
        **kwargs: `activation`, which is a Keras name, a function or a layer; and those of any
            layer.

    Example:
        maps = keras.Input((8, 8, 16))
        cell = {"blocks": [["sep_3x3", "h", "identity", "p"]]}
        outputs = cf.layers.NASCell(cell, filters=8)([maps, maps])
    """

    _input_count = 2

    def __init__(
        self,
        cell: Mapping[str, Any],
        filters: int,
        strides: int = 1,
        *,
        previous: str = "project",
        drop_path: float = 0.0,
        pool_padding: str = "exclude",
        bn_momentum: float = TORCH_BN_MOMENTUM,
        bn_epsilon: float = SLIM_BN_EPSILON,
        **kwargs: Any,
    ) -> None:
        require_int("filters", filters, minimum=2)
        require_choice("strides", strides, (1, 2))
        require_choice("previous", previous, ("project", "reduce", "raw"))
        require_number("drop_path", drop_path, at_least=0, below=1)
        require_choice("pool_padding", pool_padding, POOL_PADDINGS)
        super().__init__(bn_momentum, bn_epsilon, **kwargs)
        # As text, since Keras would wrap the lists in its own tracked kinds.
        self._cell = json.dumps(read_cell(cell))
        self.filters, self.strides, self.previous = filters, strides, previous
        self.drop_path, self.pool_padding = drop_path, pool_padding

    @property
    def cell(self) -> dict[str, Any]:
        return json.loads(self._cell)

    def _create(self, parts: Parts, channels: tuple[int, int]) -> None:
        cell = self.cell
        widths = {"h": self.filters, "p": channels[1] if self.previous == "raw" else self.filters}
        self.prepare_h = self._project(parts, "h")
        self.reduce_p = self._halve(parts) if self.previous == "reduce" else []
        if self.previous == "reduce":
            self.prepare_p = parts.bn("p")
        else:
            self.prepare_p = self._project(parts, "p") if channels[1] != widths["p"] else []

        operations, combiners = [], []
        for number, (*choices, combination) in enumerate(cell["blocks"], 1):
            for side, (operation, state) in (("left", choices[:2]), ("right", choices[2:])):
                name, strides = f"b{number}_{side}", self._strides_on(state)
                steps = self._operation(parts, name, operation, widths[state], strides)
                if self.drop_path and operation != "identity":
                    options = {"rate": self.drop_path, "noise_shape": drop_path.PER_EXAMPLE}
                    steps.append(parts.make(drop_path.Dropout, f"{name}_drop", **options))
                operations.append(steps)
            kind = layers.Add if combination == "add" else layers.Concatenate
            combiners.append(parts.make(kind, f"b{number}_{combination}"))
            widths[f"b{number}"] = self.filters * (1 if combination == "add" else 2)
        self.operations, self.combiners = operations, combiners
        self.adapters = [self._adapt(parts, state, widths[state]) for state in cell["concat"]]
        self.join = parts.make(layers.Concatenate, "concat") if len(self.adapters) > 1 else None

    def _wire(self, x: list[KerasTensor]) -> KerasTensor:
        cell, (h, p) = self.cell, x
        if self.reduce_p:
            (relu, join), *paths = self.reduce_p
            activated = relu(p)
            p = join([chain(path, activated) for path in paths])
        states = {"h": chain(self.prepare_h, h), "p": chain(self.prepare_p, p)}
        for index, (_, left, _, right, _) in enumerate(cell["blocks"]):
            first = chain(self.operations[2 * index], states[left])
            second = chain(self.operations[2 * index + 1], states[right])
            states[f"b{index + 1}"] = self.combiners[index]([first, second])
        pairs = zip(self.adapters, cell["concat"], strict=True)
        ends = [chain(adapter, states[state]) for adapter, state in pairs]
        return ends[0] if self.join is None else self.join(ends)

    def _strides_on(self, state: str) -> int:
        return self.strides if state in _INPUT_STATES else 1

    def _conv_bn(
        self, parts: Parts, name: str, kernel: Any = 1, strides: int = 1, **kwargs: Any
    ) -> list[layers.Layer]:
        return [*parts.conv(name, self.filters, kernel, strides, "same", **kwargs), *parts.bn(name)]

    def _project(self, parts: Parts, name: str, *args: Any, **kwargs: Any) -> list[layers.Layer]:
        return [parts.act(name), *self._conv_bn(parts, name, *args, **kwargs)]

    def _adapt(self, parts: Parts, state: str, width: int) -> list[layers.Layer]:
        """Bring an input state to the shape of the others, for the cell's output."""
        strides = self._strides_on(state)
        fits = state not in _INPUT_STATES or (width == self.filters and strides == 1)
        return [] if fits else self._conv_bn(parts, f"{state}_out", 1, strides)

    def _halve(self, parts: Parts) -> list[list[layers.Layer]]:
        """Return two strided 1x1 convolutions, the second a pixel further on, to lose fewer."""
        shift = [
            parts.spatial(layers.ZeroPadding2D, "p_2_pad", ((0, 1), (0, 1))),
            parts.spatial(layers.Cropping2D, "p_2_crop", ((1, 0), (1, 0))),
        ]
        return [
            [parts.act("p"), parts.make(layers.Concatenate, "p_concat")],
            parts.conv("p_1", self.filters // 2, 1, 2),
            [*shift, *parts.conv("p_2", self.filters - self.filters // 2, 1, 2)],
        ]

    def _operation(
        self, parts: Parts, name: str, operation: str, width: int, strides: int
    ) -> list[layers.Layer]:
        if operation == "identity":
            fits = width == self.filters and strides == 1
            return [] if fits else self._project(parts, name, 1, strides)
        kind, *shapes = operation.split("_")
        kernels = [tuple(map(int, shape.split("x"))) for shape in shapes]
        size, steps = kernels[0][0], []
        if kind in ("avg", "max"):
            steps = self._pool(parts, name, kind, size, strides)
            return steps if width == self.filters else [*steps, *self._conv_bn(parts, name)]
        if kind == "dilated":
            # Keras cannot both dilate and stride.
            steps = self._project(parts, name, size, dilation_rate=2)
            return [*steps, *parts.subsample(f"{name}_subsample", strides)]
        if kind == "sep":
            for part, stride in ((f"{name}_1", strides), (f"{name}_2", 1)):
                depthwise = parts.depthwise(f"{part}_depthwise", size, stride)
                steps += [parts.act(part), depthwise, *self._conv_bn(parts, part)]
            return steps
        for number, kernel in enumerate(kernels, 1):
            steps += self._project(parts, f"{name}_{number}", kernel, strides if number == 1 else 1)
        return steps

    def _pool(
        self, parts: Parts, name: str, kind: str, size: int, strides: int
    ) -> list[layers.Layer]:
        pool_class = layers.MaxPooling2D if kind == "max" else layers.AveragePooling2D
        pool = parts.spatial(pool_class, f"{name}_pool", size, strides, "same")
        if strides == 1 or self.pool_padding == "exclude":
            return [pool]
        # An even border leaves the windows where "same" puts them, at odd and unknown sizes too.
        border = (size + 1) // 4
        return [
            parts.spatial(layers.ZeroPadding2D, f"{name}_pad", 2 * border),
            pool,
            parts.spatial(layers.Cropping2D, f"{name}_crop", border),
        ]
