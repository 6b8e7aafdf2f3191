"""ResNet: He, Zhang, Ren and Sun, "Deep Residual Learning for Image Recognition" (2015)."""

from dataclasses import dataclass

from keras import KerasTensor

from keras_cnnfam.applications.assembler import Constructor, application, named
from keras_cnnfam.applications.imagenet import decode_predictions, preprocess_input
from keras_cnnfam.applications.network import (
    CIFAR_INPUT,
    IMAGENET_INPUT,
    NormalizedNetwork,
    apply_block,
    imagenet_stem,
    mark_level,
)
from keras_cnnfam.errors import UsageError, require_bool, require_choice, require_int
from keras_cnnfam.layers.block import Block
from keras_cnnfam.layers.parts import TORCH_BN_MOMENTUM, Parts, chain
from keras_cnnfam.layers.residual import STRIDE_POSITIONS, BottleneckBlock, ResidualBlock

__all__ = [
    "ResNet18",
    "ResNet34",
    "ResNet50",
    "ResNet101",
    "ResNet152",
    "ResNetCIFAR",
    "decode_predictions",
    "preprocess_input",
]

_IMAGENET_STAGES = {
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
    200: (3, 24, 36, 3),
}


@dataclass(frozen=True, kw_only=True)
class ResNetConfig(NormalizedNetwork):
    stages: tuple[int, ...]
    width: int
    bottleneck: bool
    shortcut: str
    stride_in: str = "1x1"
    ordering: str = "original"
    stem_pool: str | None = None  # None is CIFAR's stem, one 3x3 convolution

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("stride_in", self.stride_in, STRIDE_POSITIONS)

    def body(self, x: KerasTensor, parts: Parts) -> KerasTensor:
        is_original = self.ordering == "original"
        if self.stem_pool:
            x = imagenet_stem(x, self.width, self.stem_pool, parts)
        else:
            x = chain(parts.conv("stem", self.width, 3), x)
            x = chain(parts.bn_relu("stem"), x) if is_original else x

        first_level = 2 if self.stem_pool else 0
        longest_path = sum(self.stages) * (10 if self.bottleneck else 7)
        for stage, blocks in enumerate(self.stages):
            for index in range(blocks):
                x = apply_block(self._block(stage, index, parts), x, longest_path)
            if not is_original and stage == len(self.stages) - 1:
                x = chain(parts.bn_relu("final"), x)
            x = mark_level(first_level + stage, x, parts)
        return x

    def _block(self, stage: int, index: int, parts: Parts) -> Block:
        options = self.block_options(f"stage{stage + 1}_block{index + 1}", parts)
        options |= {"shortcut": self.shortcut, "ordering": self.ordering}
        if self.ordering == "preactivation" and stage == index == 0:
            options["entry"] = "activated" if self.stem_pool else "shared"
        filters, strides = self.width * 2**stage, 2 if stage and not index else 1
        if self.bottleneck:
            return BottleneckBlock(filters, strides, stride_in=self.stride_in, **options)
        return ResidualBlock(filters, strides, **options)


def imagenet_config(
    depth: int, ordering: str, shortcut: str, stride_in: str, stem_pool: str, bn_momentum: float
) -> ResNetConfig:
    require_choice("stem_pool", stem_pool, ("caffe", "torch"))
    return ResNetConfig(
        name=_name(depth, ordering, shortcut),
        input=IMAGENET_INPUT,
        stages=_IMAGENET_STAGES[depth],
        width=64,
        bottleneck=depth >= 50,
        shortcut=shortcut,
        stride_in=stride_in,
        ordering=ordering,
        stem_pool=stem_pool,
        bn_momentum=bn_momentum,
    )


def cifar_config(
    depth: int,
    ordering: str,
    bottleneck: bool,
    shortcut: str | None,
    stride_in: str,
    bn_momentum: float,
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
        name=_name(depth, ordering, shortcut),
        input=CIFAR_INPUT,
        stages=(blocks,) * 3,
        width=16,
        bottleneck=bottleneck,
        shortcut=shortcut,
        stride_in=stride_in,
        ordering=ordering,
        bn_momentum=bn_momentum,
    )


def _name(depth: int, ordering: str, shortcut: str) -> str:
    family = "plain" if shortcut == "none" else "resnet"
    return f"{family}{depth}{'' if ordering == 'original' else 'v2'}"


def _imagenet_constructor(depth: int) -> Constructor:
    @application()
    def construct(
        *,
        shortcut: str = "B",
        stride_in: str = "1x1",
        stem_pool: str = "caffe",
        bn_momentum: float = TORCH_BN_MOMENTUM,
    ) -> ResNetConfig:
        """An ImageNet ResNet (He et al. 2015).

        Args:
            shortcut: "A" (zero channels), "B" (project where the shape changes), "C" (always
                project) or "none" (the plain twin).
            stride_in: Where a bottleneck strides: its first "1x1" (the paper) or its "3x3"
                (v1.5). ResNet-18 and -34 have no bottlenecks.
            stem_pool: "caffe" pads the stem's pool at the bottom right, as the released nets
                do; "torch" pads every side.
            bn_momentum: Momentum of the moving statistics.
        """
        return imagenet_config(depth, "original", shortcut, stride_in, stem_pool, bn_momentum)

    return named(f"ResNet{depth}", construct)


ResNet18 = _imagenet_constructor(18)
ResNet34 = _imagenet_constructor(34)
ResNet50 = _imagenet_constructor(50)
ResNet101 = _imagenet_constructor(101)
ResNet152 = _imagenet_constructor(152)


@application(classes=10)
def ResNetCIFAR(
    *,
    depth: int = 20,
    bottleneck: bool = False,
    shortcut: str | None = None,
    stride_in: str = "1x1",
    bn_momentum: float = TORCH_BN_MOMENTUM,
) -> ResNetConfig:
    """A ResNet for 32x32 images (He et al. 2015).

    Args:
        depth: 6n+2 (20, 32, 44, 56, 110, 1202), or 9n+2 with bottlenecks.
        bottleneck: Use bottleneck units.
        shortcut: "A", "B", "C" or "none" (the plain twin). By default "A", or "B" with
            bottlenecks.
        stride_in: Where a bottleneck strides: its first "1x1" or its "3x3".
        bn_momentum: Momentum of the moving statistics.
    """
    return cifar_config(depth, "original", bottleneck, shortcut, stride_in, bn_momentum)
