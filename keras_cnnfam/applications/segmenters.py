"""Networks that label every pixel: a decoder on any backbone."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
from keras import KerasTensor, initializers, layers

from keras_cnnfam._support.errors import UsageError, require_choice, require_int, require_number
from keras_cnnfam._support.files import PathLike
from keras_cnnfam.applications.backbones import Backbone, checked_shape, names_of
from keras_cnnfam.applications.by_name import create_model
from keras_cnnfam.applications.docstrings import joined_docstring
from keras_cnnfam.formats.card import Card, View, attach_card
from keras_cnnfam.formats.describing import describe
from keras_cnnfam.formats.round_trips import equip
from keras_cnnfam.layers.parts import Parts, chain, small_normal
from keras_cnnfam.layers.pixel_activation import PixelActivation
from keras_cnnfam.layers.resize_like import ResizeLike
from keras_cnnfam.task_names import TASK_FOR

__all__ = ["DeepLabV3Plus", "LinkNet", "UNet"]

SCORES_LAYER = "decoder_scores_conv"  # which gives the logits, before they are enlarged

_SIDE = 256
_ATROUS_RATES = (6, 12, 18)
# From the images, the backbone's maps from the coarsest, the layers' maker, and a width.
_Decoder = Callable[[KerasTensor, list[KerasTensor], Parts, int], KerasTensor]


def _unet(images: KerasTensor, maps: list[KerasTensor], parts: Parts, width: int) -> KerasTensor:
    """U-Net (Ronneberger et al. 2015), with padded convolutions, BN and bilinear enlargement.

    At each of the backbone's finer maps it joins that map, and runs two 3x3 convolutions.
    """
    x = maps[0]
    for stage, skip in enumerate(maps[1:], 1):
        x = parts.make(ResizeLike, f"{stage}_resize")([x, skip])
        x = parts.make(layers.Concatenate, f"{stage}_concat")([x, skip])
        for name in "ab":
            x = chain(parts.conv_bn_act(f"{stage}{name}", max(1, width >> stage - 1), 3), x)
    return x


def _deeplab(images: KerasTensor, maps: list[KerasTensor], parts: Parts, width: int) -> KerasTensor:
    """DeepLabv3+ (Chen et al. 2018): atrous pooling at stride 16, then a decoder at stride 4.

    Its 3x3 convolutions are separable, as in the paper's Xception model.
    """

    def separable(name: str, x: KerasTensor, rate: int = 1) -> KerasTensor:
        x = parts.depthwise(f"{name}_depthwise", 3, 1, dilation_rate=rate)(x)
        return chain([*parts.bn_act(f"{name}_depthwise"), *parts.conv_bn_act(name, width, 1)], x)

    top, fine = maps[0], maps[-1]
    pooled = parts.spatial(layers.GlobalAveragePooling2D, "image_pool", keepdims=True)(top)
    pooled = chain(parts.conv_bn_act("image", width, 1), pooled)
    branches = [
        parts.make(ResizeLike, "image_resize")([pooled, top]),
        chain(parts.conv_bn_act("atrous1", width, 1), top),
        *(separable(f"atrous{rate}", top, rate) for rate in _ATROUS_RATES),
    ]
    x = parts.make(layers.Concatenate, "atrous_concat")(branches)
    x = parts.make(ResizeLike, "resize")([chain(parts.conv_bn_act("atrous", width, 1), x), fine])
    x = parts.make(layers.Concatenate, "concat")([x, chain(parts.conv_bn_act("fine", 48, 1), fine)])
    return separable("b", separable("a", x))


def _linknet(images: KerasTensor, maps: list[KerasTensor], parts: Parts, width: int) -> KerasTensor:
    """A light decoder that adds the backbone's maps, as LinkNet does, down to stride 4.

    Each map is narrowed to one width, added to the coarser ones, and mixed by a 3x3 convolution.
    Two more convolutions read the image itself, for fine detail that a frozen backbone drops.
    """
    centred = parts.make(layers.Rescaling, "detail_scale", 1 / 64, -2)(images)
    detail = chain(parts.conv_bn_act("detail1", 16, 3, 2), centred)
    detail = chain([*parts.conv("detail2", width, 3, 2), *parts.bn("detail2")], detail)
    x = None
    for stage, skip in enumerate(maps):
        lateral = chain([*parts.conv(f"{stage}_side", width, 1), *parts.bn(f"{stage}_side")], skip)
        terms = [lateral]
        if x is not None:
            terms.append(parts.make(ResizeLike, f"{stage}_resize")([x, lateral]))
        if skip is maps[-1]:
            terms.append(parts.make(ResizeLike, "detail_resize")([detail, lateral]))
        x = parts.make(layers.Add, f"{stage}_add")(terms) if terms[1:] else lateral
        x = chain([parts.act(f"{stage}_sum"), *parts.conv_bn_act(str(stage), width, 3)], x)
    return x


def _constructor(
    kind: str, decoder: _Decoder, usual_width: int, finest: int, output_stride: int | None = None
) -> Callable[..., keras.Model]:
    def construct(
        backbone: str | keras.Model = "resnet18",
        classes: int | Sequence[str] = 21,
        weights: PathLike | None = None,
        input_shape: Sequence[int | None] | None = None,
        name: str | None = None,
        *,
        width: int = usual_width,
        dropout: float = 0.0,
        classifier_activation: str | None = "softmax",
        backbone_args: Mapping[str, Any] | None = None,
    ) -> keras.Model:
        """Build it.

        Args:
            backbone: A name from `list_models`, or a model built from ours, whose layers it shares.
            classes: How many, or their names. Background counts as one.
            weights: None; or "imagenet", or another checkpoint of the backbone.
            input_shape: (height, width, channels), with any sides or none. By default 256x256.
            name: The model's name.
            width: The channels of the decoder's widest layers.
            dropout: The share of the backbone's channels to drop in training.
            classifier_activation: "softmax", "sigmoid", or None for logits. One class gets a
                sigmoid.
            backbone_args: For a backbone's name: its constructor's own arguments.

        Returns:
            A Keras model from pixels in 0..255 to each pixel's probabilities. Train it on masks of
            class numbers by "sparse_categorical_crossentropy".
        """
        require_int("width", width)
        require_number("dropout", dropout, at_least=0, below=1)
        require_choice("classifier_activation", classifier_activation, ("softmax", "sigmoid", None))
        names, shape = names_of(classes), input_shape and checked_shape(input_shape)
        if isinstance(backbone, str):
            given: Any = {"weights": weights, "output_stride": output_stride}
            given |= {"input_shape": shape and (None, None, shape[2]), **(backbone_args or {})}
            arguments = {key: value for key, value in given.items() if value}
            backbone = create_model(backbone, include_top=False, **arguments)
        elif weights or backbone_args:
            raise UsageError("weights and backbone_args are for a backbone's name.")
        body, parts = Backbone(backbone), Parts("decoder_", initializers.HeNormal)
        images = keras.Input(shape or (_SIDE, _SIDE, body.channels), dtype="float32")
        levels = body.wire(images)
        read = [x for x in sorted(levels, reverse=True) if x >= min(finest, max(levels) - 2)]
        if output_stride:
            read = [read[0], read[-1]]
        maps = []
        for level in read:
            # Backbones differ a thousandfold in the size of their maps.
            drop = parts.spatial(layers.SpatialDropout2D, f"level{level}_drop", dropout)
            maps.append(chain([*parts.bn(f"level{level}"), *[drop] * bool(dropout)], levels[level]))
        x = decoder(images, maps, parts, width)
        x = chain(
            parts.conv("scores", len(names), 1, use_bias=True, kernel_initializer=small_normal()), x
        )
        x = parts.make(ResizeLike, "scores_resize")([x, images])
        activation = (
            "sigmoid" if classifier_activation and len(names) == 1 else classifier_activation
        )
        x = PixelActivation(activation or "linear", dtype="float32", name="predictions")(x)
        model = keras.Model(images, x, name=name or f"{kind.lower()}_{backbone.name}")
        view = View.whole(images.shape[1] or _SIDE, images.shape[2] or _SIDE)
        named = None if isinstance(classes, int) else tuple(names)
        attach_card(model, Card(view, named, task=TASK_FOR["masks"]))
        equip(model)
        attach_card(model, describe(model))  # which adds the backbone's origin
        return model

    construct.__signature__ = inspect.signature(construct)  # type: ignore[attr-defined]
    construct.__name__ = construct.__qualname__ = kind
    example = f'model = cf.applications.{kind}("resnet18", classes=["road", "car", "sky"])'
    construct.__doc__ = joined_docstring(decoder, [construct], example)
    return construct


UNet = _constructor("UNet", _unet, usual_width=256, finest=0)
DeepLabV3Plus = _constructor("DeepLabV3Plus", _deeplab, 256, finest=2, output_stride=16)
LinkNet = _constructor("LinkNet", _linknet, usual_width=64, finest=2)
