"""A row of the registry, and the papers that rows cite."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

RESNET_PAPER = "He et al. 2015, arXiv:1512.03385"
IDENTITY_PAPER = "He et al. 2016, arXiv:1603.05027"
DENSENET_PAPER = "Huang et al. 2017, arXiv:1608.06993"
SQUEEZENET_PAPER = "Iandola et al. 2016, arXiv:1602.07360"
MOBILENET_PAPER = "Howard et al. 2017, arXiv:1704.04861"
RESNEXT_PAPER = "Xie et al. 2017, arXiv:1611.05431"
SENET_PAPER = "Hu et al. 2018, arXiv:1709.01507"
LENET_PAPER = "LeCun et al. 1998, Proc. IEEE 86(11)"
ALEXNET_PAPER = "Krizhevsky et al. 2012, NIPS 25"
VGG_PAPER = "Simonyan and Zisserman 2015, arXiv:1409.1556"
ALLCNN_PAPER = "Springenberg et al. 2015, arXiv:1412.6806"
GOOGLENET_PAPER = "Szegedy et al. 2015, arXiv:1409.4842"
INCEPTION_V3_PAPER = "Szegedy et al. 2015, arXiv:1512.00567"
INCEPTION_V4_PAPER = "Szegedy et al. 2016, arXiv:1602.07261"
NASNET_PAPER = "Zoph et al. 2018, arXiv:1707.07012"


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
    channels: int = 3


def group(variants: list[Variant], **shared: Any) -> Iterator[Variant]:
    return (replace(variant, **shared) for variant in variants)
