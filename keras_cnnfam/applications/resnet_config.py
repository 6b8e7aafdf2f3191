"""The one description that ResNet, its pre-activation form, ResNeXt and SENet are values of."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from keras import KerasTensor, layers

from keras_cnnfam._support.errors import (
    UsageError,
    require_bool,
    require_choice,
    require_int,
    require_number,
)
from keras_cnnfam.applications.heads import pooled_head
from keras_cnnfam.applications.network import (
    CIFAR_INPUT,
    IMAGENET_INPUT,
    NormalizedNetwork,
    apply_block,
    imagenet_stem,
    mark_level,
)
from keras_cnnfam.layers.block import Block
from keras_cnnfam.layers.parts import Parts, chain, torch_linear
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


@dataclass(frozen=True, kw_only=True)
class ResNetConfig(NormalizedNetwork):
    """`stem` is "cifar", "imagenet", SENet-154's "deep", or a peer's: "timm" or "keras"."""

    stages: tuple[int, ...]
    width: int
    bottleneck: bool
    stem: str
    stem_pool: str = "torch"
    shortcut: str = "B"
    stride_in: str = "1x1"
    ordering: str = "original"
    cardinality: int = 1
    bottleneck_width: int = 64
    form: str = "grouped"
    reduction: int | None = None
    head_dropout: float = 0.0
    unit: UnitOptions = field(default_factory=UnitOptions)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("stride_in", self.stride_in, STRIDE_POSITIONS)
        require_choice("stem_pool", self.stem_pool, ("caffe", "torch"))
        require_choice("ordering", self.ordering, ORDERINGS)
        require_number("dropout", self.head_dropout, at_least=0, below=1)

    def parts(self, prefix: str) -> Parts:
        return replace(super().parts(prefix), batch_norm=self.unit.batch_norm)

    def body(self, x: KerasTensor, parts: Parts) -> KerasTensor:
        x, level = self._stem(x, parts), 0 if self.stem == "cifar" else 2
        longest_path = sum(self.stages) * self._layers_in_a_unit()
        for stage, blocks in enumerate(self.stages):
            for index in range(blocks):
                strides = self._strides(stage, index)
                if strides > 1:
                    x, level = mark_level(level, x, parts), level + 1
                x = apply_block(self._block(stage, index, strides, parts), x, longest_path)
        x = chain(activation(parts, "final", ORDERINGS[self.ordering].before_branch), x)
        return mark_level(level, x, parts)

    def head(self, x: KerasTensor, classes: int, parts: Parts) -> KerasTensor:
        return pooled_head(x, classes, self.head_dropout, replace(parts, initializer=torch_linear))

    def _stem(self, x: KerasTensor, parts: Parts) -> KerasTensor:
        if self.stem == "imagenet":
            return imagenet_stem(x, self.width, self.stem_pool, parts)
        if self.stem == "cifar":
            after = activation(parts, "stem", _AFTER_STEM.get(self.ordering, "BR"))
            return chain([*parts.conv("stem", self.width, 3), *after], x)
        if self.stem == "deep":
            for number, (filters, strides) in enumerate(((64, 2), (64, 1), (128, 1)), 1):
                x = chain(parts.conv_bn_relu(f"stem{number}", filters, 3, strides), x)
        else:
            x = chain(parts.conv("stem", self.width, 7, 2, use_bias=self.stem == "keras"), x)
        x = mark_level(1, x, parts)
        if self.stem == "timm":
            # These maps have negative values, so a border of zeros would win some maxima.
            pool = parts.spatial(layers.MaxPooling2D, "stem_pool", 3, 1, "same")
            return chain([pool, *parts.subsample("stem_subsample", 2)], x)
        return chain(parts.max_pool("stem_pool", self.stem_pool), x)

    def _strides(self, stage: int, index: int) -> int:
        if self.stem == "keras":
            return 2 if stage < len(self.stages) - 1 and index == self.stages[stage] - 1 else 1
        return 2 if stage and not index else 1

    def _layers_in_a_unit(self) -> int:
        unit = self.unit
        extras = (unit.dropout > 0, unit.branch_scale != 1, unit.gate, self.form != "grouped")
        return (10 if self.bottleneck else 7) + 4 * bool(self.reduction) + sum(map(bool, extras))

    def _block(self, stage: int, index: int, strides: int, parts: Parts) -> Block:
        options = self.block_options(f"stage{stage + 1}_block{index + 1}", parts)
        options |= asdict(self.unit)
        options |= {"shortcut": self.shortcut, "ordering": self.ordering}
        options |= {"reduction": self.reduction, "use_bias": self.stem == "keras"}
        if stage == index == 0:
            options["entry"] = "activated" if self.stem == "imagenet" else "shared"
        elif self.stem == "keras" and strides > 1:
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
            halve_first=self.stem == "deep",
            projection_size=3 if self.stem == "deep" else 1,
            **options,
        )


def imagenet_config(name: str, depth: int, stem: str = "imagenet", **values: Any) -> ResNetConfig:
    return ResNetConfig(
        name=name,
        input=IMAGENET_INPUT,
        stages=_IMAGENET_STAGES[depth],
        width=64,
        bottleneck=depth >= 50,
        stem=stem,
        **values,
    )


def cifar_config(
    name: str, depth: int, bottleneck: bool, shortcut: str | None, width: int = 16, **values: Any
) -> ResNetConfig:
    require_int("depth", depth)
    require_bool("bottleneck", bottleneck)
    step = 9 if bottleneck else 6
    blocks, remainder = divmod(depth - 2, step)
    if remainder or blocks < 1:
        lower = max(blocks, 1) * step + 2
        raise UsageError(
            f"A CIFAR ResNet with bottleneck={bottleneck} has depth {step}n+2, such as {lower} or "
            f"{lower + step}; got {depth}."
        )
    if shortcut is None:
        shortcut = "B" if bottleneck else "A"
    return ResNetConfig(
        name=name,
        input=CIFAR_INPUT,
        stem="cifar",
        stages=(blocks,) * 3,
        bottleneck=bottleneck,
        shortcut=shortcut,
        width=width,
        **values,
    )


def resnet_name(depth: int, ordering: str, shortcut: str | None) -> str:
    family = "plain" if shortcut == "none" else "resnet"
    return f"{family}{depth}{'v2' if ordering == 'preactivation' else ''}"
