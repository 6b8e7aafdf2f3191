"""The variants of LeNet, AlexNet, VGG and All-CNN."""

from collections.abc import Iterator
from dataclasses import replace

from keras_cnnfam.zoo.variants.variant import (
    ALEXNET_PAPER,
    ALLCNN_PAPER,
    LENET_PAPER,
    VGG_PAPER,
    Variant,
    group,
)


def variants() -> Iterator[Variant]:
    yield from _lenets()
    yield from _alexnets()
    yield from _vggs()
    yield from _allcnns()


def _lenets() -> Iterator[Variant]:
    variants = [
        Variant("lenet5", "LeNet5", 60_000, 0, 0.3273, 0.95),
        Variant("lenet5_simplified", "LeNet5", 61_706, 0, 0.4165, None, {"simplified": True}),
    ]
    return group(variants, paper=LENET_PAPER, protocol="MNIST", input_size=32, channels=1)


def _alexnets() -> Iterator[Variant]:
    variants = [Variant("alexnet", "AlexNet", 60_965_224, 0, 724.4, 37.5)]
    return group(variants, paper=ALEXNET_PAPER, protocol="ILSVRC-2010, 10-crop", input_size=227)


def _vggs() -> Iterator[Variant]:
    rows = [
        (11, 132_863_336, 2_752, 7609.1, 29.6),
        (13, 133_047_848, 2_944, 11308.5, 28.7),
        (16, 138_357_544, 4_224, 15470.3, 27.0),
        (19, 143_667_240, 5_504, 19632.1, 27.3),
    ]
    variants = [Variant("vgg16_c", "VGG16", 133_638_952, 0, 11770.9, 28.1, {"config": "C"})]
    for depth, params, channels, mmacs, error in rows:
        plain = Variant(f"vgg{depth}", f"VGG{depth}", params, 0, mmacs, error)
        # BN trades each convolution's bias for a scale and an offset.
        normalized = replace(
            plain,
            name=f"vgg{depth}_bn",
            params=params + channels,
            statistics=2 * channels,
            published_error=None,
            arguments={"batch_norm": True},
        )
        variants += [plain, normalized]
    variants.sort(key=lambda variant: variant.name)
    return group(variants, paper=VGG_PAPER, protocol="ImageNet, dense at 256")


def _allcnns() -> Iterator[Variant]:
    controls = [
        ("strided", 954_730, 100.9),
        ("base", 954_730, 228.3),
        ("convpool", 1_369_738, 398.2),
    ]
    variants = [
        Variant("allcnn", "AllCNN", 1_369_738, 0, 270.8, 7.25),
        *(
            Variant(f"allcnn_{kind}", "AllCNN", params, 0, mmacs, None, {"variant": kind})
            for kind, params, mmacs in controls
        ),
    ]
    return group(variants, paper=ALLCNN_PAPER, protocol="CIFAR-10", input_size=32)
