"""Every named variant: how to build it, its exact size, and what its paper reports.

This module imports no Keras, so that listing models is instant.
"""

import importlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from keras_cnnfam.errors import UsageError, describe_unknown

if TYPE_CHECKING:
    import keras

RESNET_PAPER = "He et al. 2015, arXiv:1512.03385"
IDENTITY_PAPER = "He et al. 2016, arXiv:1603.05027"
DENSENET_PAPER = "Huang et al. 2017, arXiv:1608.06993"
SQUEEZENET_PAPER = "Iandola et al. 2016, arXiv:1602.07360"
MOBILENET_PAPER = "Howard et al. 2017, arXiv:1704.04861"


@dataclass(frozen=True)
class Variant:
    """A constructor with fixed arguments.

    `params` (trainable), `statistics` (BN's moving ones) and `mmacs` (millions of multiply-adds)
    hold for the default input and classes. `published_error` is the authors' top-1 error in
    percent, under `protocol`; it is never a measurement of ours.
    """

    name: str
    constructor: str
    params: int
    statistics: int
    mmacs: float
    published_error: float | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)
    paper: str = ""
    protocol: str = ""
    input_size: int = 224


def _group(variants: list[Variant], **shared: Any) -> Iterator[Variant]:
    return (replace(variant, **shared) for variant in variants)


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
    return _group(variants, paper=RESNET_PAPER, protocol="ImageNet, 10-crop")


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
    return _group(residual + plain, paper=RESNET_PAPER, protocol="CIFAR-10", input_size=32)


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
    yield from _group(imagenet, paper=IDENTITY_PAPER, protocol="ImageNet, 320 crop")
    yield from _group(cifar, paper=IDENTITY_PAPER, protocol="CIFAR-10", input_size=32)


def _densenets() -> Iterator[Variant]:
    imagenet = [
        Variant("densenet121", "DenseNet121", 7_978_856, 83_648, 2834.2, 25.02),
        Variant("densenet161", "DenseNet161", 28_681_000, 219_936, 7727.9, 22.2),
        Variant("densenet169", "DenseNet169", 14_149_480, 158_400, 3359.8, 23.80),
        Variant("densenet201", "DenseNet201", 20_013_928, 229_056, 4291.4, 22.58),
        Variant("densenet264", "DenseNet264", 33_337_704, 398_528, 5751.7, 22.15),
    ]
    rows = [
        ("", 40, 12, 1_019_722, 18_096, 264.8, 5.24),
        ("", 100, 12, 6_979_642, 117_216, 1769.5, 4.10),
        ("", 100, 24, 27_249_082, 231_264, 6889.3, 3.74),
        ("_b", 100, 12, 1_180_666, 35_616, 363.2, None),
        ("_c", 40, 12, 578_090, 11_024, 192.0, None),
        ("_bc", 40, 12, 176_122, 5_088, 72.4, None),
        ("_bc", 100, 12, 769_162, 23_988, 287.9, 4.51),
        ("_bc", 250, 24, 15_324_406, 257_976, 5418.8, 3.62),
        ("_bc", 190, 40, 25_624_430, 256_960, 9301.9, 3.46),
    ]
    cifar = [
        Variant(
            f"densenet{kind}_{depth}_{growth}",
            "DenseNetCIFAR",
            params,
            statistics,
            mmacs,
            error,
            {
                "depth": depth,
                "growth_rate": growth,
                "bottleneck": "b" in kind,
                "compression": 0.5 if "c" in kind else 1.0,
            },
        )
        for kind, depth, growth, params, statistics, mmacs, error in rows
    ]
    yield from _group(imagenet, paper=DENSENET_PAPER, protocol="ImageNet, 1-crop")
    yield from _group(cifar, paper=DENSENET_PAPER, protocol="CIFAR-10", input_size=32)


def _squeezenets() -> Iterator[Variant]:
    simple, complex_ = {"bypass": "simple"}, {"bypass": "complex"}
    variants = [
        Variant("squeezenet", "SqueezeNet", 1_248_424, 0, 861.3, 42.5),
        Variant("squeezenet_simple_bypass", "SqueezeNet", 1_248_424, 0, 861.3, 39.6, simple),
        Variant("squeezenet_complex_bypass", "SqueezeNet", 1_589_672, 0, 1212.6, 41.2, complex_),
        Variant("squeezenet1_1", "SqueezeNet", 1_235_496, 0, 387.7, None, {"version": "1.1"}),
    ]
    return _group(variants, paper=SQUEEZENET_PAPER, protocol="ImageNet, 1-crop", input_size=227)


def _mobilenets() -> Iterator[Variant]:
    shallow, full = {"shallow": True}, {"separable": False}
    variants = [
        Variant("mobilenet", "MobileNet", 4_231_976, 21_888, 568.7, 29.4),
        Variant("mobilenet_075", "MobileNet", 2_585_560, 16_416, 325.4, 31.6, {"alpha": 0.75}),
        Variant("mobilenet_050", "MobileNet", 1_331_592, 10_944, 149.5, 36.3, {"alpha": 0.5}),
        Variant("mobilenet_025", "MobileNet", 470_072, 5_472, 41.0, 49.4, {"alpha": 0.25}),
        Variant("mobilenet_shallow", "MobileNet", 2_887_976, 11_648, 307.3, 34.7, shallow),
        Variant("mobilenet_full_conv", "MobileNet", 29_294_088, 11_968, 4867.3, 28.3, full),
    ]
    return _group(variants, paper=MOBILENET_PAPER, protocol="ImageNet, 1-crop")


VARIANTS: Mapping[str, Variant] = {
    variant.name: variant
    for family in (
        _imagenet_resnets,
        _cifar_resnets,
        _preactivation_resnets,
        _densenets,
        _squeezenets,
        _mobilenets,
    )
    for variant in family()
}


def list_models() -> list[str]:
    """The names that `create_model` takes."""
    return list(VARIANTS)


def get_variant(name: str) -> Variant:
    if str(name).lower() not in VARIANTS:
        raise UsageError(describe_unknown("model", name, VARIANTS))
    return VARIANTS[name.lower()]


def create_model(name: str, /, **arguments: Any) -> "keras.Model":
    """Build a registered variant. `arguments` go to its constructor and win over the variant's."""
    variant = get_variant(name)
    constructor = getattr(importlib.import_module("keras_cnnfam.applications"), variant.constructor)
    return constructor(**{**variant.arguments, **arguments})
