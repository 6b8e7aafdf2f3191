"""Wide ResNet: Zagoruyko and Komodakis, "Wide Residual Networks" (2016)."""

from typing import Any

from keras_cnnfam._support.errors import require_int
from keras_cnnfam.applications.constructors import Constructor, application, named
from keras_cnnfam.applications.imagenet_utils import decode_predictions, preprocess_input
from keras_cnnfam.applications.network import CIFAR_INPUT, units_a_stage
from keras_cnnfam.applications.resnet_config import ResNetConfig, imagenet_config
from keras_cnnfam.layers.parts import TORCH_BN_MOMENTUM
from keras_cnnfam.layers.unit_options import UnitOptions

__all__ = ["WideResNet50", "WideResNet101", "WideResNetCIFAR"]
__all__ += ["decode_predictions", "preprocess_input"]


def _imagenet_constructor(depth: int) -> Constructor:
    @application(options=UnitOptions)
    def construct(
        *, widening: int = 2, bn_momentum: float = TORCH_BN_MOMENTUM, **unit: Any
    ) -> ResNetConfig:
        """A ResNet v1.5 with wider bottlenecks (Zagoruyko and Komodakis 2016).

        Args:
            widening: The factor on each bottleneck's inner width.
            bn_momentum: Momentum of the moving statistics.
        """
        require_int("widening", widening)
        return imagenet_config(
            f"wide_resnet{depth}_{widening}",
            depth,
            stride_in="3x3",
            bottleneck_width=64 * widening,
            bn_momentum=bn_momentum,
            unit=UnitOptions(**unit),
        )

    return named(f"WideResNet{depth}", construct)


WideResNet50 = _imagenet_constructor(50)
WideResNet101 = _imagenet_constructor(101)


@application(classes=10, options=UnitOptions)
def WideResNetCIFAR(
    *, depth: int = 28, widening: int = 10, bn_momentum: float = TORCH_BN_MOMENTUM, **unit: Any
) -> ResNetConfig:
    """A wide pre-activation ResNet for 32x32 images (Zagoruyko and Komodakis 2016).

    Args:
        depth: 6n+4.
        widening: The stages have 16, 32 and 64 filters, times this.
        bn_momentum: Momentum of the moving statistics.
    """
    require_int("widening", widening)
    return ResNetConfig(
        name=f"wide_resnet{depth}_{widening}",
        input=CIFAR_INPUT,
        stem_convs=((16, 3, 1),),
        stem_ending="",
        stem_pool=None,
        stages=(units_a_stage("Wide ResNet", depth, False, 6, 4),) * 3,
        width=16 * widening,
        bottleneck=False,
        ordering="preactivation",
        bn_momentum=bn_momentum,
        unit=UnitOptions(**unit),
    )
