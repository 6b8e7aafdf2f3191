"""The one description that ResNet, its pre-activation form, ResNeXt and SENet are values of."""

from dataclasses import dataclass, field, replace
from typing import Any

from keras import KerasTensor, layers

from keras_cnnfam._support.errors import require_choice
from keras_cnnfam.applications.network import (
    CIFAR_INPUT,
    IMAGENET_INPUT,
    DescribedNetwork,
    apply_block,
    mark_level,
    units_a_stage,
)
from keras_cnnfam.layers.block import Block
from keras_cnnfam.layers.parts import Parts, chain, read_activation
from keras_cnnfam.layers.residual import (
    ORDERINGS,
    STRIDE_POSITIONS,
    BottleneckBlock,
    ResidualBlock,
    activation,
)
from keras_cnnfam.layers.unit_options import UnitOptions

_IMAGENET_STAGES = {
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
    200: (3, 24, 36, 3),
}
# A pre-activation takes over from the BN-ReLU after a CIFAR stem.
_AFTER_STEM = {"relu_preactivation": "B", "preactivation": ""}


@dataclass(kw_only=True)
class ResNetConfig(DescribedNetwork):
    """A residual network, as plain values.

    Attributes:
        stem_convs: The filters, kernel size and stride of each convolution of the stem.
        stem_ending: What follows each of them: BN ("B"), the activation ("R"), both or neither.
        stem_pool: Where the stem's pool has a border of zeros, as for `Parts.max_pool`; "unpadded"
            for one whose border never counts; "halving" for a 2x2 one before BN; or None.
        use_bias: Give the stem, each unit's last convolution and the projections a bias.
        strides_last_unit: A stage ends with its stride, rather than begins with it.
    """

    stages: tuple[int, ...]
    width: int
    bottleneck: bool
    stem_convs: tuple[tuple[int, int, int], ...] = ((64, 7, 2),)
    stem_ending: str = "BR"
    stem_pool: str | None = "torch"
    use_bias: bool = False
    strides_last_unit: bool = False
    halve_first: bool = False
    projection_size: int = 1
    shortcut: str = "B"
    stride_in: str = "1x1"
    ordering: str = "original"
    cardinality: int = 1
    bottleneck_width: int = 64
    form: str = "grouped"
    reduction: int | None = None
    dropout: float = 0.0  # before the classifier
    unit: UnitOptions = field(default_factory=UnitOptions)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("stride_in", self.stride_in, STRIDE_POSITIONS)
        require_choice("ordering", self.ordering, ORDERINGS)

    def parts(self, prefix: str) -> Parts:
        own, activation = super().parts(prefix), read_activation(self.unit.activation)
        return replace(own, batch_norm=self.unit.batch_norm, activation=activation)

    def body(self, x: KerasTensor, parts: Parts) -> KerasTensor:
        x, level = self._stem(x, parts), {None: 0, "halving": 1}.get(self.stem_pool, 2)
        longest_path = sum(self.stages) * self._layers_in_a_unit()
        for stage, blocks in enumerate(self.stages):
            for index in range(blocks):
                strides = self._strides(stage, index)
                if strides > 1:
                    x, level = mark_level(level, x, parts), level + 1
                x = apply_block(self._block(stage, index, strides, parts), x, longest_path)
        x = chain(activation(parts, "final", ORDERINGS[self.ordering].before_branch), x)
        return mark_level(level, x, parts)

    def _stem(self, x: KerasTensor, parts: Parts) -> KerasTensor:
        for number, shape in enumerate(self.stem_convs, 1):
            name = f"stem{number}" if len(self.stem_convs) > 1 else "stem"
            conv = parts.conv(name, *shape, use_bias=self.use_bias)
            if self.stem_pool == "halving":
                conv.append(parts.spatial(layers.MaxPooling2D, "stem_pool", 2, padding="same"))
            x = chain([*conv, *activation(parts, name, self.stem_ending)], x)
        if self.stem_pool in (None, "halving"):
            return x
        x = mark_level(1, x, parts)
        if self.stem_pool == "unpadded":
            pool = parts.spatial(layers.MaxPooling2D, "stem_pool", 3, 1, "same")
            return chain([pool, *parts.subsample("stem_subsample", 2)], x)
        return chain(parts.max_pool("stem_pool", self.stem_pool), x)

    def _strides(self, stage: int, index: int) -> int:
        if self.strides_last_unit:
            return 2 if stage < len(self.stages) - 1 and index == self.stages[stage] - 1 else 1
        return 2 if stage and not index else 1

    def _layers_in_a_unit(self) -> int:
        unit = self.unit
        extras = [unit.dropout, unit.drop_path, unit.gate]
        extras += [unit.branch_scale != 1, self.form != "grouped"]
        return (10 if self.bottleneck else 7) + 4 * bool(self.reduction) + sum(map(bool, extras))

    def _block(self, stage: int, index: int, strides: int, parts: Parts) -> Block:
        options = self.block_options(f"stage{stage + 1}_block{index + 1}", parts)
        options |= vars(self.unit)
        options["drop_path"] *= (sum(self.stages[:stage]) + index) / max(1, sum(self.stages) - 1)
        options |= {"shortcut": self.shortcut, "ordering": self.ordering}
        options |= {"reduction": self.reduction, "use_bias": self.use_bias}
        if stage == index == 0:
            options["entry"] = "activated" if "R" in self.stem_ending else "shared"
        elif self.strides_last_unit and strides > 1:
            options |= {"entry": "branch", "shortcut": "A"}
        filters = self.width * 2**stage
        if not self.bottleneck:
            return ResidualBlock(filters, strides, **options)
        return BottleneckBlock(
            filters,
            strides,
            stride_in=self.stride_in,
            cardinality=self.cardinality,
            bottleneck_width=self.bottleneck_width,
            form=self.form,
            halve_first=self.halve_first,
            projection_size=self.projection_size,
            **options,
        )


def imagenet_config(name: str, depth: int, stem_pool: str = "torch", **values: Any) -> ResNetConfig:
    require_choice("stem_pool", stem_pool, ("caffe", "torch"))
    values |= {"stages": _IMAGENET_STAGES[depth], "width": 64, "bottleneck": depth >= 50}
    return ResNetConfig(name=name, input=IMAGENET_INPUT, stem_pool=stem_pool, **values)


def cifar_config(
    name: str, depth: int, bottleneck: bool, shortcut: str | None, width: int = 16, **values: Any
) -> ResNetConfig:
    blocks = units_a_stage("ResNet", depth, bottleneck, 9 if bottleneck else 6, 2)
    if shortcut is None:
        shortcut = "B" if bottleneck else "A"
    return ResNetConfig(
        name=name,
        input=CIFAR_INPUT,
        stem_convs=((width, 3, 1),),
        stem_ending=_AFTER_STEM.get(str(values.get("ordering")), "BR"),
        stem_pool=None,
        stages=(blocks,) * 3,
        bottleneck=bottleneck,
        shortcut=shortcut,
        width=width,
        **values,
    )


def resnet_name(depth: int, ordering: str, shortcut: str | None) -> str:
    family = "plain" if shortcut == "none" else "resnet"
    return f"{family}{depth}{'v2' if ordering == 'preactivation' else ''}"
