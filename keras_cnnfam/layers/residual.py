"""The residual units of ResNet (He et al. 2015 and 2016), ResNeXt and SENet."""

from dataclasses import fields
from typing import Any, NamedTuple

from keras import KerasTensor, initializers, layers

from keras_cnnfam._support.errors import UsageError, require_bool, require_choice, require_int
from keras_cnnfam.layers.block import Block, serializable
from keras_cnnfam.layers.parts import TORCH_BN_EPSILON, TORCH_BN_MOMENTUM, Parts, chain
from keras_cnnfam.layers.squeeze_excite import excitation_layers, excite
from keras_cnnfam.layers.unit_options import UnitOptions

SHORTCUTS = ("A", "B", "C", "1x1", "none")
STRIDE_POSITIONS = ("1x1", "3x3")
FORMS = ("grouped", "concatenated", "summed")
BOTTLENECK_EXPANSION = 4


class Ordering(NamedTuple):
    """Where BN ("B") and ReLU ("R") stand. Both are always between two convolutions."""

    before_branch: str
    after_branch: str
    after_sum: str


ORDERINGS = {
    "original": Ordering("", "B", "R"),
    "bn_after_add": Ordering("", "", "BR"),
    "relu_before_add": Ordering("", "BR", ""),
    "relu_preactivation": Ordering("R", "B", ""),
    "preactivation": Ordering("BR", "", ""),
}


def activation(parts: Parts, name: str, letters: str) -> list[layers.Layer]:
    norm = parts.bn(name) if "B" in letters else []
    return [*norm, parts.act(name)] if "R" in letters else norm


class _ResidualUnit(Block):
    _expansion = 1

    def __init__(
        self,
        filters: int,
        strides: int = 1,
        *,
        shortcut: str = "B",
        ordering: str = "original",
        entry: str = "auto",
        reduction: int | None = None,
        projection_size: int = 1,
        use_bias: bool = False,
        bn_momentum: float = TORCH_BN_MOMENTUM,
        bn_epsilon: float = TORCH_BN_EPSILON,
        **kwargs: Any,
    ) -> None:
        require_int("filters", filters)
        require_int("strides", strides)
        require_choice("shortcut", shortcut, SHORTCUTS)
        require_choice("ordering", ordering, ORDERINGS)
        require_choice("entry", entry, ("auto", "shared", "branch", "activated"))
        if reduction is not None:
            require_int("reduction", reduction)
        require_choice("projection_size", projection_size, (1, 3))
        require_bool("use_bias", use_bias)
        given = [option.name for option in fields(UnitOptions) if option.name in kwargs]
        options = UnitOptions(**{name: kwargs.pop(name) for name in given})
        if shortcut == "none" and options.drop_path:
            raise UsageError("With shortcut='none' an image that skipped a unit would be lost.")
        if shortcut == "none" and options.changes_shortcut:
            raise UsageError("With shortcut='none' there is no shortcut to scale, gate or drop.")
        super().__init__(bn_momentum, bn_epsilon, activation=options.activation, **kwargs)
        self._options, self._parts.batch_norm = options, options.batch_norm
        self.filters, self.strides = filters, strides
        self.shortcut, self.ordering, self.entry = shortcut, ordering, entry
        self.reduction, self.projection_size, self.use_bias = reduction, projection_size, use_bias

    def get_config(self) -> dict[str, Any]:
        return vars(self._options) | super().get_config()

    def _transformation(self, parts: Parts) -> tuple[list[layers.Layer], str]:
        """Return the branch from its first convolution to its last, and the last one's name."""
        raise NotImplementedError

    def _last_conv(self, parts: Parts, name: str, kernel_size: int) -> list[layers.Layer]:
        width = self._expansion * self.filters
        conv = parts.conv(name, width, kernel_size, use_bias=self.use_bias)
        return [*parts.dropout(name, self._options.dropout), *conv]

    def _create(self, parts: Parts, channels: int) -> None:
        width, ordering = self._expansion * self.filters, ORDERINGS[self.ordering]
        changes_shape = self.strides > 1 or channels != width
        entry = activation(
            parts, "preact", "" if self.entry == "activated" else ordering.before_branch
        )
        is_shared = self.entry == "shared" or (self.entry == "auto" and changes_shape)
        transformation, last = self._transformation(parts)
        self.shared = entry if is_shared else []
        self.branch = [
            *([] if is_shared else entry),
            *transformation,
            *activation(parts, last, ordering.after_branch),
            *parts.scale("branch", self._options.branch_scale),
        ]
        self.excitation = (
            excitation_layers(parts, "se_", width, self.reduction) if self.reduction else []
        )
        self.skipping = parts.drop_path(self._options.drop_path)
        self.bypass = [
            *self._match_shape(parts, channels, width),
            *parts.scale("shortcut", self._options.shortcut_scale),
            *parts.dropout("shortcut", self._options.shortcut_dropout),
        ]
        self.gating = self._gate_layers(parts, width) if self._options.gate else []
        self.merge = None if self.shortcut == "none" else parts.make(layers.Add, "add")
        self.after = activation(parts, "out", ordering.after_sum)

    def _match_shape(self, parts: Parts, channels: int, width: int) -> list[layers.Layer]:
        changes_shape = self.strides > 1 or channels != width
        if self.shortcut in ("C", "1x1") or (self.shortcut == "B" and changes_shape):
            size = self.projection_size if self.strides > 1 else 1
            projection = parts.conv("shortcut", width, size, self.strides, use_bias=self.use_bias)
            has_bn = self.shortcut != "1x1" and "B" in ORDERINGS[self.ordering].after_branch
            return [*projection, *(parts.bn("shortcut") if has_bn else [])]
        if self.shortcut != "A":
            return []
        if width < channels:
            raise UsageError(
                f"Shortcut 'A' can only add channels, and {self.name} goes from {channels} to "
                f"{width}. Use shortcut='B'."
            )
        steps = parts.subsample("shortcut_pool", self.strides)
        if width > channels:
            steps.append(parts.pad_channels("shortcut_pad", 0, width - channels))
        return steps

    def _gate_layers(self, parts: Parts, width: int) -> list[layers.Layer]:
        options = {
            "activation": "sigmoid",
            "bias_initializer": initializers.Constant(self._options.gate_bias),
        }
        gated = ("shortcut", "branch") if self._options.gate == "exclusive" else ("shortcut",)
        return [
            *parts.conv("gate", width, 1, self.strides, use_bias=True, **options),
            parts.make(layers.Rescaling, "gate_complement", -1.0, offset=1.0),
            *(parts.make(layers.Multiply, f"{name}_gated") for name in gated),
        ]

    def _run_branch(self, x: KerasTensor) -> KerasTensor:
        return chain(self.branch, x)

    def _wire(self, x: KerasTensor) -> KerasTensor:
        x = chain(self.shared, x)
        y = self._run_branch(x)
        if self.excitation:
            y = excite(self.excitation, y)
        if self.merge is None:
            return chain(self.after, y)
        y, carried = chain(self.skipping, y), chain(self.bypass, x)
        if self.gating:
            conv, complement, gate_shortcut, *gate_branch = self.gating
            gate = conv(x)
            carried = gate_shortcut([carried, complement(gate)])
            y = gate_branch[0]([y, gate]) if gate_branch else y
        return chain(self.after, self.merge([carried, y]))


@serializable
class ResidualBlock(_ResidualUnit):
    """ResNet's basic unit: two 3x3 convolutions, added to a shortcut.

    Args:
        filters: Width of both convolutions.
        strides: Stride of the first convolution and of the shortcut.
        shortcut: Where the shape changes, "A" subsamples and appends zero channels and "B"
            projects. "C" always projects, and "1x1" does so without BN. "none" is the plain twin,
            without a sum.
        ordering: "original", "bn_after_add", "relu_before_add", "relu_preactivation" or
            "preactivation".
        entry: What a pre-activation feeds. "auto": the branch, and the shortcut too where the shape
            changes. "shared": always both. "branch": never the shortcut. "activated": the input has
            already been through one, so it is left out.
        reduction: Adds squeeze-and-excitation to the branch, with this reduction.
        projection_size: Kernel size of a strided projection, 1 or 3.
        use_bias: Give the branch's last convolution and the projection a bias.
        bn_momentum: Momentum of the moving statistics.
        bn_epsilon: Added to the variance.
        **kwargs: Also `shortcut_scale`, `branch_scale`, `gate`, `gate_bias`, `shortcut_dropout`,
            `dropout`, `drop_path`, `batch_norm` and `activation`, as for
            `applications.ResNetCIFAR`.

    Example:
        maps = keras.Input((8, 8, 16))
        outputs = cf.layers.ResidualBlock(32, strides=2)(maps)
    """

    def _transformation(self, parts: Parts) -> tuple[list[layers.Layer], str]:
        first = parts.conv_bn_act("1", self.filters, 3, self.strides)
        return [*first, *self._last_conv(parts, "2", 3)], "2"


@serializable
class BottleneckBlock(_ResidualUnit):
    """ResNet's bottleneck unit: 1x1, 3x3 and 1x1 convolutions, added to a shortcut.

    Args:
        filters: Width of the first two convolutions. The output has `4 * filters` channels.
        strides: 2 halves the map.
        stride_in: The convolution that strides: the first "1x1" (the paper) or the "3x3" (known as
            v1.5).
        cardinality: ResNeXt's number of paths.
        bottleneck_width: Channels of one path when `filters` is 64; it grows with `filters`.
        form: The paths as one "grouped" convolution, or laid out one by one and "concatenated"
            before the last convolution, or "summed" after their own. All compute the same.
        halve_first: Halve the first convolution's width, as SENet-154 does.
        **kwargs: The other arguments of `ResidualBlock`.

    Example:
        maps = keras.Input((8, 8, 16))
        outputs = cf.layers.BottleneckBlock(8, strides=2)(maps)
    """

    _expansion = BOTTLENECK_EXPANSION

    def __init__(
        self,
        filters: int,
        strides: int = 1,
        *,
        stride_in: str = "1x1",
        cardinality: int = 1,
        bottleneck_width: int = 64,
        form: str = "grouped",
        halve_first: bool = False,
        **kwargs: Any,
    ) -> None:
        require_choice("stride_in", stride_in, STRIDE_POSITIONS)
        require_int("cardinality", cardinality)
        require_int("bottleneck_width", bottleneck_width)
        require_choice("form", form, FORMS)
        require_bool("halve_first", halve_first)
        super().__init__(filters, strides, **kwargs)
        self._path_width = filters * bottleneck_width // 64
        self._first_width = self._path_width // 2 if halve_first else self._path_width
        if self._first_width < 1:
            raise UsageError(
                f"bottleneck_width={bottleneck_width} leaves no channels at filters={filters}."
            )
        self.stride_in, self.form, self.halve_first = stride_in, form, halve_first
        self.cardinality, self.bottleneck_width = cardinality, bottleneck_width

    def _transformation(self, parts: Parts) -> tuple[list[layers.Layer], str]:
        if self.form == "grouped" or self.cardinality == 1:
            self.paths: list[list[layers.Layer]] = []
            inner = self._inner_convs(parts, "", self.cardinality)
            return [*inner, *self._last_conv(parts, "3", 1)], "3"
        prefixes = [f"path{number}_" for number in range(1, self.cardinality + 1)]
        paths = [self._inner_convs(parts, prefix, 1) for prefix in prefixes]
        if self.form == "summed":
            for prefix, path in zip(prefixes, paths, strict=True):
                path += self._last_conv(parts, f"{prefix}3", 1)
            tail = [parts.make(layers.Add, "paths")]
        else:
            tail = [parts.make(layers.Concatenate, "paths"), *self._last_conv(parts, "3", 1)]
        self.paths = paths
        return tail, "3"

    def _inner_convs(self, parts: Parts, prefix: str, groups: int) -> list[layers.Layer]:
        first, second = (self.strides, 1) if self.stride_in == "1x1" else (1, self.strides)
        return [
            *parts.conv_bn_act(f"{prefix}1", groups * self._first_width, 1, first),
            *parts.conv_bn_act(f"{prefix}2", groups * self._path_width, 3, second, groups=groups),
        ]

    def _run_branch(self, x: KerasTensor) -> KerasTensor:
        for layer in self.branch:
            joins_paths = isinstance(layer, layers.Add | layers.Concatenate)
            x = layer([chain(path, x) for path in self.paths] if joins_paths else x)
        return x
