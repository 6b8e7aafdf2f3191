"""SENet: Hu, Shen and Sun, "Squeeze-and-Excitation Networks" (2018)."""

from keras_cnnfam._support.errors import require_int
from keras_cnnfam.applications.constructors import Constructor, application, named
from keras_cnnfam.applications.imagenet_utils import decode_predictions, preprocess_input
from keras_cnnfam.applications.resnet_config import ResNetConfig, imagenet_config
from keras_cnnfam.layers.parts import TORCH_BN_MOMENTUM
from keras_cnnfam.layers.unit_options import UnitOptions

__all__ = ["SENet154", "SEResNeXt50", "SEResNeXt101", "SEResNet50", "SEResNet101", "SEResNet152"]
__all__ += ["decode_predictions", "preprocess_input"]


def _resnet_constructor(depth: int) -> Constructor:
    @application()
    def construct(
        *,
        reduction: int = 16,
        stride_in: str = "1x1",
        stem_pool: str = "caffe",
        drop_path: float = 0.0,
        bn_momentum: float = TORCH_BN_MOMENTUM,
    ) -> ResNetConfig:
        """A ResNet with squeeze-and-excitation in every unit (Hu et al. 2018).

        Args:
            reduction: A unit's channels over those of its excitation's hidden layer.
            stride_in: Where a bottleneck strides: its first "1x1" (as released) or its "3x3".
            stem_pool: "caffe" (as released) pads the stem's pool at the bottom right; "torch"
                pads every side.
            drop_path: As for `ResNet50`.
            bn_momentum: Momentum of the moving statistics.
        """
        require_int("reduction", reduction)
        return imagenet_config(
            f"seresnet{depth}",
            depth,
            reduction=reduction,
            stride_in=stride_in,
            stem_pool=stem_pool,
            bn_momentum=bn_momentum,
            unit=UnitOptions(drop_path=drop_path),
        )

    return named(f"SEResNet{depth}", construct)


def _resnext_constructor(depth: int) -> Constructor:
    @application()
    def construct(
        *,
        cardinality: int = 32,
        bottleneck_width: int = 4,
        reduction: int = 16,
        stem_pool: str = "caffe",
        drop_path: float = 0.0,
        bn_momentum: float = TORCH_BN_MOMENTUM,
    ) -> ResNetConfig:
        """A ResNeXt with squeeze-and-excitation in every unit (Hu et al. 2018).

        Args:
            cardinality: Paths in a unit.
            bottleneck_width: Channels of a path in the first stage; each stage doubles it.
            reduction: A unit's channels over those of its gate's hidden layer.
            stem_pool: "caffe" (as released) pads the stem's pool at the bottom right; "torch" pads
                every side.
            drop_path: As for `ResNet50`.
            bn_momentum: Momentum of the moving statistics.
        """
        require_int("reduction", reduction)
        return imagenet_config(
            f"seresnext{depth}_{cardinality}x{bottleneck_width}d",
            depth,
            cardinality=cardinality,
            bottleneck_width=bottleneck_width,
            reduction=reduction,
            stride_in="3x3",
            stem_pool=stem_pool,
            bn_momentum=bn_momentum,
            unit=UnitOptions(drop_path=drop_path),
        )

    return named(f"SEResNeXt{depth}", construct)


SEResNet50 = _resnet_constructor(50)
SEResNet101 = _resnet_constructor(101)
SEResNet152 = _resnet_constructor(152)
SEResNeXt50 = _resnext_constructor(50)
SEResNeXt101 = _resnext_constructor(101)


@application()
def SENet154(
    *,
    cardinality: int = 64,
    bottleneck_width: int = 4,
    reduction: int = 16,
    dropout: float = 0.2,
    stem_pool: str = "caffe",
    drop_path: float = 0.0,
    bn_momentum: float = TORCH_BN_MOMENTUM,
) -> ResNetConfig:
    """SENet-154 (Hu et al. 2018): an SE-ResNeXt-152 with a deep stem and 3x3 projections.

    Args:
        cardinality: Paths in a unit.
        bottleneck_width: Channels of a path in the first stage; each stage doubles it.
        reduction: A unit's channels over those of its gate's hidden layer.
        dropout: Rate before the classifier.
        stem_pool: "caffe" (as released) pads the stem's pool at the bottom right; "torch" pads
            every side.
        drop_path: As for `ResNet50`.
        bn_momentum: Momentum of the moving statistics.
    """
    require_int("reduction", reduction)
    return imagenet_config(
        "senet154",
        152,
        stem_convs=((64, 3, 2), (64, 3, 1), (128, 3, 1)),
        halve_first=True,
        projection_size=3,
        cardinality=cardinality,
        bottleneck_width=bottleneck_width,
        reduction=reduction,
        dropout=dropout,
        stride_in="3x3",
        stem_pool=stem_pool,
        bn_momentum=bn_momentum,
        unit=UnitOptions(drop_path=drop_path),
    )
