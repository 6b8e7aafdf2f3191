"""The variants of ResNet and of the networks built on it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from keras_cnnfam.zoo.variants.variant import (
    IDENTITY_PAPER,
    RESNET_PAPER,
    RESNEXT_PAPER,
    SENET_PAPER,
    Variant,
    group,
)


def variants() -> Iterator[Variant]:
    yield from _imagenet_resnets()
    yield from _cifar_resnets()
    yield from _preactivation_resnets()
    yield from _ablations()
    yield from _resnexts()
    yield from _senets()


def _imagenet_resnets() -> Iterator[Variant]:
    plain, a, c = {"shortcut": "none"}, {"shortcut": "A"}, {"shortcut": "C"}
    v1_5 = {"stride_in": "3x3", "stem_pool": "torch"}
    variants = [
        Variant("resnet18", "ResNet18", 11_689_512, 9_600, 1814.1),
        Variant("resnet18_a", "ResNet18", 11_515_688, 7_808, 1794.8, 27.88, a),
        Variant("plain18", "ResNet18", 11_515_688, 7_808, 1794.8, 27.94, plain),
        Variant("resnet34", "ResNet34", 21_797_672, 17_024, 3663.8, 24.52),
        Variant("resnet34_a", "ResNet34", 21_623_848, 15_232, 3644.5, 25.03, a),
        Variant("resnet34_c", "ResNet34", 22_716_840, 22_784, 3830.7, 24.19, c),
        Variant("plain34", "ResNet34", 21_623_848, 15_232, 3644.5, 28.54, plain),
        Variant("resnet50", "ResNet50", 25_557_032, 53_120, 3858.0, 22.85),
        Variant("resnet101", "ResNet101", 44_549_160, 105_344, 7570.2, 21.75),
        Variant("resnet152", "ResNet152", 60_192_808, 151_424, 11282.4, 21.43),
        Variant("resnet50_v1_5", "ResNet50", 25_557_032, 53_120, 4089.2, None, v1_5),
        Variant("resnet101_v1_5", "ResNet101", 44_549_160, 105_344, 7801.4, None, v1_5),
        Variant("resnet152_v1_5", "ResNet152", 60_192_808, 151_424, 11513.6, None, v1_5),
    ]
    return group(variants, paper=RESNET_PAPER, protocol="ImageNet, 10-crop")


def _cifar_resnets() -> Iterator[Variant]:
    rows = [
        (8, 75_290, 480, 12.24, None),
        (20, 269_722, 1_376, 40.55, 8.75),
        (32, 464_154, 2_272, 68.86, 7.51),
        (44, 658_586, 3_168, 97.17, 7.17),
        (56, 853_018, 4_064, 125.49, 6.97),
        (110, 1_727_962, 8_096, 252.89, 6.61),
        (1202, 19_421_274, 89_632, 2829.24, 7.93),
    ]
    residual = [
        Variant(f"resnet{depth}", "ResNetCIFAR", params, statistics, mmacs, error, {"depth": depth})
        for depth, params, statistics, mmacs, error in rows
    ]
    plain = [
        replace(
            twin,
            name=twin.name.replace("resnet", "plain"),
            published_error=None,
            arguments={**twin.arguments, "shortcut": "none"},
        )
        for twin in residual[1:-1]
    ]
    return group(residual + plain, paper=RESNET_PAPER, protocol="CIFAR-10", input_size=32)


def _preactivation_resnets() -> Iterator[Variant]:
    imagenet = [
        Variant("resnet50v2", "ResNet50V2", 25_549_352, 45_440, 3858.0),
        Variant("resnet101v2", "ResNet101V2", 44_541_480, 97_664, 7570.2),
        Variant("resnet152v2", "ResNet152V2", 60_185_128, 143_744, 11282.4),
        Variant("resnet200v2", "ResNet200V2", 64_666_152, 168_320, 14776.3, 20.7),
    ]
    cifar = [
        Variant("resnet110v2", "ResNetCIFARV2", 1_727_962, 8_096, 252.9, 6.37, {"depth": 110}),
        Variant("resnet164v2", "ResNetCIFARV2", 1_703_258, 24_224, 244.5, 5.46, {"depth": 164}),
        Variant(
            "resnet1001v2", "ResNetCIFARV2", 10_327_706, 149_216, 1487.8, 4.92, {"depth": 1001}
        ),
    ]
    yield from group(imagenet, paper=IDENTITY_PAPER, protocol="ImageNet, 320 crop")
    yield from group(cifar, paper=IDENTITY_PAPER, protocol="CIFAR-10", input_size=32)


def _ablations() -> Iterator[Variant]:
    basic = Variant("resnet110", "ResNetCIFAR", 1_727_962, 8_096, 252.9, None, {"depth": 110})
    bottlenecks = {"depth": 164, "bottleneck": True}
    deep = Variant("resnet164", "ResNetCIFAR", 1_704_154, 25_120, 244.5, 5.93, bottlenecks)
    gated = replace(basic, params=1_824_186, mmacs=266.8)
    projected = replace(basic, params=1_822_170, mmacs=266.8)
    bare_projections = replace(deep, params=1_703_258, statistics=24_224)

    def ablate(base: Variant, suffix: str, error: float | None, **arguments: Any) -> Variant:
        arguments = {**base.arguments, **arguments}
        return replace(
            base, name=f"{base.name}_{suffix}", published_error=error, arguments=arguments
        )

    variants = [
        ablate(basic, "scaled_shortcut", None, shortcut_scale=0.5),
        ablate(basic, "scaled_sum", 12.35, shortcut_scale=0.5, branch_scale=0.5),
        ablate(gated, "exclusive_gate", 8.70, gate="exclusive"),
        ablate(gated, "shortcut_gate", 6.91, gate="shortcut"),
        ablate(projected, "conv_shortcut", 12.22, shortcut="1x1"),
        ablate(basic, "dropout_shortcut", None, shortcut_dropout=0.5),
        ablate(basic, "bn_after_add", 8.17, ordering="bn_after_add"),
        ablate(basic, "relu_before_add", 7.84, ordering="relu_before_add"),
        ablate(basic, "relu_preactivation", 6.71, ordering="relu_preactivation"),
        deep,
        ablate(bare_projections, "bn_after_add", 6.50, ordering="bn_after_add"),
        ablate(deep, "relu_before_add", 6.14, ordering="relu_before_add"),
        ablate(deep, "relu_preactivation", 5.91, ordering="relu_preactivation"),
    ]
    return group(variants, paper=IDENTITY_PAPER, protocol="CIFAR-10", input_size=32)


def _resnexts() -> Iterator[Variant]:
    wide, many = {"bottleneck_width": 8}, {"cardinality": 64}
    imagenet = [
        Variant("resnext50_32x4d", "ResNeXt50", 25_028_904, 68_224, 4230.5, 22.2),
        Variant("resnext101_32x4d", "ResNeXt101", 44_177_704, 137_856, 7970.0, 21.2),
        Variant("resnext101_32x8d", "ResNeXt101", 88_791_336, 202_880, 16414.0, None, wide),
        Variant("resnext101_64x4d", "ResNeXt101", 83_455_272, 202_880, 15460.3, 20.4, many),
    ]
    sixteen = {"cardinality": 16}
    cifar = [
        Variant("resnext29_8x64d", "ResNeXtCIFAR", 34_426_698, 57_472, 5387.3, 3.65),
        Variant("resnext29_16x64d", "ResNeXtCIFAR", 68_155_210, 100_480, 10688.9, 3.58, sixteen),
    ]
    yield from group(imagenet, paper=RESNEXT_PAPER, protocol="ImageNet, 1-crop")
    yield from group(cifar, paper=RESNEXT_PAPER, protocol="CIFAR-10", input_size=32)


def _senets() -> Iterator[Variant]:
    variants = [
        Variant("seresnet50", "SEResNet50", 28_088_024, 53_120, 3860.5, 22.37),
        Variant("seresnet101", "SEResNet101", 49_326_872, 105_344, 7574.9, 21.75),
        Variant("seresnet152", "SEResNet152", 66_821_848, 151_424, 11289.0, 21.34),
        Variant("seresnext50_32x4d", "SEResNeXt50", 27_559_896, 68_224, 4233.0, 20.97),
        Variant("seresnext101_32x4d", "SEResNeXt101", 48_955_416, 137_856, 7974.7, 19.81),
        Variant("senet154", "SENet154", 115_088_984, 247_552, 20688.4, 18.68),
    ]
    return group(variants, paper=SENET_PAPER, protocol="ImageNet, 1-crop")
