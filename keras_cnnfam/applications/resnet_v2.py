"""Pre-activation ResNet: He et al., "Identity Mappings in Deep Residual Networks" (2016)."""

from dataclasses import replace
from typing import Any

from keras_cnnfam._support.errors import UsageError, require_choice, require_int
from keras_cnnfam.applications.constructors import Constructor, application, named
from keras_cnnfam.applications.imagenet_utils import decode_predictions, preprocess_input
from keras_cnnfam.applications.resnet_config import (
    ResNetConfig,
    cifar_config,
    imagenet_config,
    resnet_name,
)
from keras_cnnfam.layers.parts import TORCH_BN_EPSILON, TORCH_BN_MOMENTUM
from keras_cnnfam.layers.unit_options import UnitOptions

__all__ = ["ResNet50V2", "ResNet101V2", "ResNet152V2", "ResNet200V2", "ResNetCIFARV2"]
__all__ += ["decode_predictions", "preprocess_input"]

_LAYOUTS: dict[str, dict[str, Any]] = {
    "paper": {},
    # Without a ReLU the maps have negative values, so a border of zeros would win some maxima.
    "timm": {"stem_ending": "", "stem_pool": "unpadded"},
    "keras": {"stem_ending": "", "use_bias": True, "strides_last_unit": True},
}


def _imagenet_constructor(depth: int) -> Constructor:
    @application(options=UnitOptions)
    def construct(
        *,
        shortcut: str = "B",
        stride_in: str = "1x1",
        stem_pool: str = "torch",
        layout: str = "paper",
        bn_momentum: float = TORCH_BN_MOMENTUM,
        bn_epsilon: float = TORCH_BN_EPSILON,
        **unit: Any,
    ) -> ResNetConfig:
        """A pre-activation ImageNet ResNet (He et al. 2016).

        Args:
            shortcut: "A", "B", "C", "1x1" or "none", as for `ResNet50`.
            stride_in: Where a bottleneck strides: its first "1x1" (the paper) or its "3x3" (the
                released ResNet-200, and both peers).
            stem_pool: "torch" pads the stem's pool on every side; "caffe" at the bottom right.
            layout: "paper"; "timm", whose stem has no BN or ReLU; or "keras", which also has
                biases, and strides the last unit of a stage rather than the first.
            bn_momentum: Momentum of the moving statistics.
            bn_epsilon: Added to the variance.
        """
        require_choice("layout", layout, _LAYOUTS)
        if layout != "paper" and (stem_pool, shortcut) != ("torch", "B"):
            raise UsageError(f"layout={layout!r} needs stem_pool='torch' and shortcut='B'.")
        config = imagenet_config(
            resnet_name(depth, "preactivation", shortcut),
            depth,
            ordering="preactivation",
            shortcut=shortcut,
            stride_in=stride_in,
            stem_pool=stem_pool,
            bn_momentum=bn_momentum,
            bn_epsilon=bn_epsilon,
            unit=UnitOptions(**unit),
        )
        return replace(config, **_LAYOUTS[layout])

    return named(f"ResNet{depth}V2", construct)


ResNet50V2 = _imagenet_constructor(50)
ResNet101V2 = _imagenet_constructor(101)
ResNet152V2 = _imagenet_constructor(152)
ResNet200V2 = _imagenet_constructor(200)


@application(classes=10, options=UnitOptions)
def ResNetCIFARV2(
    *,
    depth: int = 110,
    bottleneck: bool | None = None,
    shortcut: str | None = None,
    stride_in: str = "1x1",
    bn_momentum: float = TORCH_BN_MOMENTUM,
    **unit: Any,
) -> ResNetConfig:
    """A pre-activation ResNet for 32x32 images (He et al. 2016).

    Args:
        depth: 6n+2 with basic units (110), or 9n+2 with bottlenecks (164, 1001).
        bottleneck: Use bottleneck units. Where a depth has both forms, the default follows the
            paper: basic below 164, bottlenecks from there on.
        shortcut: "A", "B", "C", "1x1" or "none". By default "A", or "B" with bottlenecks.
        stride_in: Where a bottleneck strides: its first "1x1" or its "3x3".
        bn_momentum: Momentum of the moving statistics.
    """
    require_int("depth", depth)
    if bottleneck is None:
        bottleneck = (depth - 2) % 9 == 0 and (depth >= 164 or (depth - 2) % 6 != 0)
    return cifar_config(
        resnet_name(depth, "preactivation", shortcut),
        depth,
        bottleneck,
        shortcut,
        stride_in=stride_in,
        ordering="preactivation",
        bn_momentum=bn_momentum,
        unit=UnitOptions(**unit),
    )
