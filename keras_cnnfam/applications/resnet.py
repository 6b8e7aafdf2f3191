"""ResNet: He, Zhang, Ren and Sun, "Deep Residual Learning for Image Recognition" (2015)."""

from dataclasses import replace
from typing import Any

from keras_cnnfam._support.errors import require_bool, require_int
from keras_cnnfam.applications.constructors import Constructor, application, named
from keras_cnnfam.applications.imagenet_utils import decode_predictions, preprocess_input
from keras_cnnfam.applications.resnet9_config import ResNet9Config
from keras_cnnfam.applications.resnet_config import (
    ResNetConfig,
    cifar_config,
    imagenet_config,
    resnet_name,
)
from keras_cnnfam.layers.parts import TORCH_BN_EPSILON, TORCH_BN_MOMENTUM
from keras_cnnfam.layers.unit_options import UnitOptions

__all__ = ["ResNet9", "ResNet18", "ResNet34", "ResNet50", "ResNet101", "ResNet152", "ResNetCIFAR"]
__all__ += ["decode_predictions", "preprocess_input"]


def _imagenet_constructor(depth: int) -> Constructor:
    @application(options=UnitOptions)
    def construct(
        *,
        shortcut: str = "B",
        stride_in: str = "1x1",
        stem_pool: str = "caffe",
        ordering: str = "original",
        bn_momentum: float = TORCH_BN_MOMENTUM,
        bn_epsilon: float = TORCH_BN_EPSILON,
        **unit: Any,
    ) -> ResNetConfig:
        """An ImageNet ResNet (He et al. 2015).

        Args:
            shortcut: "A" (zero channels), "B" (project where the shape changes), "C" (always
                project), "1x1" (always, without BN) or "none" (the plain twin).
            stride_in: Where a bottleneck strides: its first "1x1" (the paper) or its "3x3"
                (v1.5). ResNet-18 and -34 have no bottlenecks.
            stem_pool: "caffe" pads the stem's pool at the bottom right, as the released nets
                do; "torch" pads every side.
            ordering: As for `ResNetCIFAR`.
            bn_momentum: Momentum of the moving statistics.
            bn_epsilon: Added to the variance.
        """
        return imagenet_config(
            resnet_name(depth, ordering, shortcut),
            depth,
            shortcut=shortcut,
            stride_in=stride_in,
            stem_pool=stem_pool,
            ordering=ordering,
            bn_momentum=bn_momentum,
            bn_epsilon=bn_epsilon,
            unit=UnitOptions(**unit),
        )

    return named(f"ResNet{depth}", construct)


ResNet9 = named("ResNet9", application(classes=10)(ResNet9Config))
ResNet18 = _imagenet_constructor(18)
ResNet34 = _imagenet_constructor(34)
ResNet50 = _imagenet_constructor(50)
ResNet101 = _imagenet_constructor(101)
ResNet152 = _imagenet_constructor(152)


@application(classes=10, options=UnitOptions)
def ResNetCIFAR(
    *,
    depth: int = 20,
    bottleneck: bool = False,
    shortcut: str | None = None,
    stride_in: str = "1x1",
    ordering: str = "original",
    bn_momentum: float = TORCH_BN_MOMENTUM,
    width: int = 16,
    stem_pool: bool = False,
    **unit: Any,
) -> ResNetConfig:
    """A ResNet for 32x32 images (He et al. 2015), with the ablations of He et al. 2016.

    `weights="cifar10"` loads those of our run of the paper's recipe, at depth 20, 32, 56 or 110, or
    for the plain twin of depth 20.

    Args:
        depth: 6n+2 (20, 32, 44, 56, 110, 1202), or 9n+2 with bottlenecks.
        bottleneck: Use bottleneck units.
        shortcut: "A", "B", "C", "1x1" or "none" (the plain twin). By default "A", or "B" with
            bottlenecks.
        stride_in: Where a bottleneck strides: its first "1x1" or its "3x3".
        ordering: "original", "bn_after_add", "relu_before_add", "relu_preactivation" or
            "preactivation".
        bn_momentum: Momentum of the moving statistics.
        width: Filters in the first stage. Each later stage has twice as many.
        stem_pool: Halve the map after the stem, by a max pool. The paper does not; it makes a
            wide network four times cheaper.
    """
    require_int("width", width)
    require_bool("stem_pool", stem_pool)
    config = cifar_config(
        resnet_name(depth, ordering, shortcut),
        depth,
        bottleneck,
        shortcut,
        width,
        stride_in=stride_in,
        ordering=ordering,
        bn_momentum=bn_momentum,
        unit=UnitOptions(**unit),
    )
    return replace(config, stem_pool="halving") if stem_pool else config
