"""The variants of GoogLeNet, Inception and NASNet."""

from collections.abc import Iterator
from typing import Any

from keras_cnnfam.zoo.variants.variant import (
    GOOGLENET_PAPER,
    INCEPTION_V3_PAPER,
    INCEPTION_V4_PAPER,
    NASNET_PAPER,
    Variant,
    group,
)


def variants() -> Iterator[Variant]:
    yield from _inceptions()
    yield from _nasnets()


def _inceptions() -> Iterator[Variant]:
    yield Variant("googlenet", "GoogLeNet", 6_998_552, 0, 1582.7, paper=GOOGLENET_PAPER)
    shared: dict[str, Any] = {"protocol": "ImageNet, 1-crop", "input_size": 299}
    v3 = [Variant("inception_v3", "InceptionV3", 23_817_352, 34_432, 5713.2, 21.2)]
    v4 = [
        Variant("inception_v4", "InceptionV4", 42_679_816, 63_168, 12254.0, 20.0),
        Variant("inception_resnet_v2", "InceptionResNetV2", 55_813_192, 60_544, 13155.8, 19.9),
    ]
    yield from group(v3, paper=INCEPTION_V3_PAPER, **shared)
    yield from group(v4, paper=INCEPTION_V4_PAPER, **shared)


def _nasnets() -> Iterator[Variant]:
    cifar = [Variant("nasnet_cifar", "NASNetCIFAR", 3_346_538, 37_248, 544.3, 3.41)]
    imagenet = [
        Variant("nasnet_mobile", "NASNetMobile", 5_289_978, 36_738, 563.6, 26.0),
        Variant("nasnet_large", "NASNetLarge", 88_753_150, 196_668, 23783.4, 17.3, input_size=331),
    ]
    yield from group(cifar, paper=NASNET_PAPER, protocol="CIFAR-10", input_size=32)
    yield from group(imagenet, paper=NASNET_PAPER, protocol="ImageNet, 1-crop")
