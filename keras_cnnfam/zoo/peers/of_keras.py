"""The networks of keras.applications."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from keras_cnnfam.formats.card import View
from keras_cnnfam.zoo.peers.peer import STATISTICS, USUAL_VIEW, Peer, Statistics

# A ConvNeXt's layers begin with its model's name, and two kinds have none of their own.
_CONVNEXT_NAMES = (
    (r"^.*_(?=(stem|downsampling|stage|head)_)", ""),
    (r"_layer_scale/.*", "_layer_scale/kernel"),
    (r"^layer_normalization(_\d+)?/", "head_layernorm/"),
)
_ROUNDED_ALPHAS = (0.35, 0.5, 0.75, 1.0, 1.25, 1.3, 1.4)


def keras_peers() -> Iterator[Peer]:
    yield from _early()

    def peer(name: str, model: str, naming: str, statistics: str, view: View) -> Peer:
        return Peer(f"keras/{name}", model, f"keras_{naming}", {}, STATISTICS[statistics], view)

    yield peer("Xception", "xception", "xception", "centred", View(299, 0.875))
    v2 = peer("MobileNetV2", "mobilenetv2_100", "later", "centred", USUAL_VIEW)
    yield replace(v2, read_graph=_width_reader("block_16_project_BN", 320))
    for size, last, width in (("Large", 14, 160), ("Small", 10, 96)):
        model = f"mobilenetv3_{size.lower()}_100"
        v3 = peer(f"MobileNetV3{size}", model, "mobilenet_v3", "centred", USUAL_VIEW)
        yield replace(v3, read_graph=_width_reader(f"expanded_conv_{last}_project_bn", width))
    for number, side in enumerate((224, 240, 260, 300, 380, 456, 528, 600)):
        view = View(side, side / (side + 32), interpolation="bicubic")
        v1 = peer(f"EfficientNetB{number}", f"efficientnet_b{number}", "later", "imagenet", view)
        yield replace(v1, read_statistics=_efficientnet_statistics)
        if number < 4:
            names = f"EfficientNetV2B{number}", f"efficientnetv2_b{number}"
            yield peer(*names, "later", "imagenet", view)
    for size, side in (("S", 384), ("M", 480), ("L", 480)):
        names = f"EfficientNetV2{size}", f"efficientnetv2_{size.lower()}"
        yield peer(*names, "later", "over_128", View(side, interpolation="bicubic"))
    bicubic = replace(USUAL_VIEW, interpolation="bicubic")
    for size in ("Tiny", "Small", "Base", "Large", "XLarge"):
        names = f"ConvNeXt{size}", f"convnext_{size.lower()}"
        convnext = peer(*names, "convnext", "imagenet", bicubic)
        yield replace(convnext, renamed=_CONVNEXT_NAMES)


def _width_reader(last_bn: str, full_width: int) -> Callable[..., dict[str, Any]]:
    """Return what finds a MobileNetV2's or V3's arguments, from its last block."""

    def read(arrays: Mapping[str, Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        if f"{last_bn}/beta" in arrays:
            share = arrays[f"{last_bn}/beta"].size / full_width
            found["alpha"] = min(_ROUNDED_ALPHAS, key=lambda alpha: abs(alpha - share))
        if last_bn.startswith("expanded_conv"):
            found["minimalistic"] = not any("squeeze_excite" in name for name in arrays)
        return found | {key: arguments[key] for key in found.keys() & arguments.keys()}

    return read


def _efficientnet_statistics(arrays: Mapping[str, Any]) -> Statistics | None:
    own = {
        name.partition("/")[2]: array
        for name, array in arrays.items()
        if name.startswith("normalization")
    }
    if not own.keys() >= {"mean", "variance"}:
        return None
    # Keras's released files hold the deviation where the variance belongs, and its model makes up
    # for that with a layer that has no weights.
    is_released = np.allclose(255 * own["variance"].mean(), np.mean(STATISTICS["imagenet"][1]))
    std = own["variance"] if is_released else np.sqrt(own["variance"])
    return tuple((255 * own["mean"]).tolist()), tuple((255 * std).tolist())


def _early() -> Iterator[Peer]:
    def caffe(name: str, naming: str, **graph: Any) -> Peer:
        statistics = STATISTICS["caffe"]
        return Peer(f"keras/{name}", name.lower(), naming, graph, statistics, is_bgr=True)

    def slim(name: str, model: str, naming: str, size: int, **graph: Any) -> Peer:
        view = View(size, 0.875, keep_aspect=False)
        return Peer(f"keras/{name}", model, naming, graph, STATISTICS["centred"], view)

    epsilon = {"bn_epsilon": 1.001e-5}
    v2: dict[str, Any] = {"layout": "keras", "stride_in": "3x3", **epsilon}
    for depth in (50, 101, 152):
        v1 = caffe(f"ResNet{depth}", "keras_resnet", stem_pool="torch", **epsilon)
        yield replace(v1, has_spare_biases=True)
        yield slim(f"ResNet{depth}V2", f"resnet{depth}v2", "keras_resnet", 224, **v2)
    for depth in (121, 169, 201):
        yield Peer(f"keras/DenseNet{depth}", f"densenet{depth}", "keras_densenet", epsilon)
    yield from (caffe(name, "keras_vgg") for name in ("VGG16", "VGG19"))
    mobilenet = slim("MobileNet", "mobilenet", "keras_mobilenet", 224, padding="keras")
    yield replace(mobilenet, read_graph=_mobilenet_widths)
    yield slim("InceptionV3", "inception_v3", "keras_inception", 299)
    yield slim("InceptionResNetV2", "inception_resnet_v2", "keras_inception", 299)
    yield slim("NASNetMobile", "nasnet_mobile", "keras_nasnet", 224, pool_padding="include")
    yield slim("NASNetLarge", "nasnet_large", "keras_nasnet", 331, pool_padding="include")


def _mobilenet_widths(arrays: Mapping[str, Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return a MobileNet's width arguments.

    One name in Keras covers every width, which the last convolution gives away.
    """
    widths = {key: arguments[key] for key in ("alpha", "depth_multiplier") if key in arguments}
    last = arrays.get("conv_pw_13_bn/beta")
    return widths if last is None else {"alpha": last.size / 1024} | widths
