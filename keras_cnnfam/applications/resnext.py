"""ResNeXt: Xie et al., "Aggregated Residual Transformations for Deep Neural Networks" (2017)."""

from keras_cnnfam.applications.constructors import Constructor, application, named
from keras_cnnfam.applications.imagenet_utils import decode_predictions, preprocess_input
from keras_cnnfam.applications.resnet_config import ResNetConfig, cifar_config, imagenet_config
from keras_cnnfam.layers.parts import TORCH_BN_MOMENTUM
from keras_cnnfam.layers.unit_options import UnitOptions

__all__ = ["ResNeXt50", "ResNeXt101", "ResNeXtCIFAR", "decode_predictions", "preprocess_input"]


def _imagenet_constructor(depth: int) -> Constructor:
    @application()
    def construct(
        *,
        cardinality: int = 32,
        bottleneck_width: int = 4,
        form: str = "grouped",
        drop_path: float = 0.0,
        bn_momentum: float = TORCH_BN_MOMENTUM,
    ) -> ResNetConfig:
        """An ImageNet ResNeXt (Xie et al. 2017).

        Args:
            cardinality: Paths in a unit.
            bottleneck_width: Channels of a path in the first stage; each stage doubles it.
            form: "grouped", or the paper's two slower equivalents, "concatenated" and "summed".
            drop_path: As for `ResNet50`.
            bn_momentum: Momentum of the moving statistics.
        """
        return imagenet_config(
            f"resnext{depth}_{cardinality}x{bottleneck_width}d",
            depth,
            stride_in="3x3",
            cardinality=cardinality,
            bottleneck_width=bottleneck_width,
            form=form,
            bn_momentum=bn_momentum,
            unit=UnitOptions(drop_path=drop_path),
        )

    return named(f"ResNeXt{depth}", construct)


ResNeXt50 = _imagenet_constructor(50)
ResNeXt101 = _imagenet_constructor(101)


@application(classes=10)
def ResNeXtCIFAR(
    *,
    depth: int = 29,
    cardinality: int = 8,
    bottleneck_width: int = 64,
    form: str = "grouped",
    reduction: int | None = None,
    drop_path: float = 0.0,
    bn_momentum: float = TORCH_BN_MOMENTUM,
) -> ResNetConfig:
    """A ResNeXt for 32x32 images (Xie et al. 2017).

    Args:
        depth: 9n+2.
        cardinality: Paths in a unit.
        bottleneck_width: Channels of a path in the first stage; each stage doubles it.
        form: "grouped", or the paper's two slower equivalents, "concatenated" and "summed".
        reduction: Adds squeeze-and-excitation, with this reduction.
        drop_path: As for `ResNet50`.
        bn_momentum: Momentum of the moving statistics.
    """
    return cifar_config(
        f"resnext{depth}_{cardinality}x{bottleneck_width}d",
        depth,
        bottleneck=True,
        shortcut="B",
        width=64,
        stride_in="3x3",
        cardinality=cardinality,
        bottleneck_width=bottleneck_width,
        form=form,
        reduction=reduction,
        bn_momentum=bn_momentum,
        unit=UnitOptions(drop_path=drop_path),
    )
