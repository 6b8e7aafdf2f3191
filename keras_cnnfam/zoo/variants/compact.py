"""The variants of DenseNet, SqueezeNet and MobileNet."""

from collections.abc import Iterator

from keras_cnnfam.zoo.variants.variant import (
    DENSENET_PAPER,
    MOBILENET_PAPER,
    SQUEEZENET_PAPER,
    Variant,
    group,
)


def variants() -> Iterator[Variant]:
    yield from _densenets()
    yield from _squeezenets()
    yield from _mobilenets()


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
    yield from group(imagenet, paper=DENSENET_PAPER, protocol="ImageNet, 1-crop")
    yield from group(cifar, paper=DENSENET_PAPER, protocol="CIFAR-10", input_size=32)


def _squeezenets() -> Iterator[Variant]:
    simple, complex_ = {"bypass": "simple"}, {"bypass": "complex"}
    variants = [
        Variant("squeezenet", "SqueezeNet", 1_248_424, 0, 861.3, 42.5),
        Variant("squeezenet_simple_bypass", "SqueezeNet", 1_248_424, 0, 861.3, 39.6, simple),
        Variant("squeezenet_complex_bypass", "SqueezeNet", 1_589_672, 0, 1212.6, 41.2, complex_),
        Variant("squeezenet1_1", "SqueezeNet", 1_235_496, 0, 387.7, None, {"version": "1.1"}),
    ]
    return group(variants, paper=SQUEEZENET_PAPER, protocol="ImageNet, 1-crop", input_size=227)


def _mobilenets() -> Iterator[Variant]:
    shallow, full = {"shallow": True}, {"separable": False}
    variants = [
        Variant("mobilenet", "MobileNet", 4_231_976, 21_888, 568.7, 29.4),
        Variant("mobilenet_125", "MobileNet", 6_270_840, 27_360, 879.5, None, {"alpha": 1.25}),
        Variant("mobilenet_075", "MobileNet", 2_585_560, 16_416, 325.4, 31.6, {"alpha": 0.75}),
        Variant("mobilenet_050", "MobileNet", 1_331_592, 10_944, 149.5, 36.3, {"alpha": 0.5}),
        Variant("mobilenet_025", "MobileNet", 470_072, 5_472, 41.0, 49.4, {"alpha": 0.25}),
        Variant("mobilenet_shallow", "MobileNet", 2_887_976, 11_648, 307.3, 34.7, shallow),
        Variant("mobilenet_full_conv", "MobileNet", 29_294_088, 11_968, 4867.3, 28.3, full),
    ]
    return group(variants, paper=MOBILENET_PAPER, protocol="ImageNet, 1-crop")
