"""The networks of torchvision and timm."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from keras_cnnfam.formats.card import View
from keras_cnnfam.zoo.peers.peer import STATISTICS, USUAL_VIEW, Peer

_BICUBIC = View(224, 224 / 256, interpolation="bicubic")
_TIGHT = View(224, 224 / 235, interpolation="bicubic")
_V1_5 = {"stride_in": "3x3", "stem_pool": "torch"}
_TORCH_POOL = {"stem_pool": "torch"}
_TORCH_STYLE: dict[str, Any] = {"padding": "symmetric", "bn_epsilon": 1e-5}
_PADDED_ALIKE: dict[str, Any] = {"padding": "symmetric"}  # with TensorFlow's epsilon
_CONVNEXTS = ("atto", "femto", "pico", "nano", "tiny", "small", "base", "large", "xlarge")
_EFFICIENTNET_SIDES = (224, 240, 260, 300, 380, 456, 528, 600)


def torchvision_peers() -> Iterator[Peer]:
    yield from _early_torchvision()

    def peer(name: str, model: str, naming: str, graph: Mapping[str, Any], view: View) -> Peer:
        return Peer(f"torchvision/{name}", model, f"torchvision_{naming}", graph, view=view)

    yield peer("mobilenet_v2", "mobilenetv2_100", "mobilenet_v2", _TORCH_STYLE, USUAL_VIEW)
    for size in ("large", "small"):
        model = f"mobilenetv3_{size}_100"
        yield peer(f"mobilenet_v3_{size}", model, "mobilenet_v3", _PADDED_ALIKE, USUAL_VIEW)
    sides = (224, 240, 288, 300, 380, 456, 528, 600)
    resized = (256, 256, 288, 320, 384, 456, 528, 600)
    for number, framing in enumerate(zip(sides, resized, strict=True)):
        name, graph = f"efficientnet_b{number}", _TORCH_STYLE if number < 5 else _PADDED_ALIKE
        yield peer(name, name, "efficientnet", graph, _bicubic(*framing))
    for size, view in (("s", View(384)), ("m", View(480)), ("l", _bicubic(480, 480))):
        names = f"efficientnet_v2_{size}", f"efficientnetv2_{size}"
        statistics = STATISTICS["centred" if size == "l" else "imagenet"]
        yield replace(peer(*names, "efficientnet", _PADDED_ALIKE, view), statistics=statistics)
    for size, resize in (("tiny", 236), ("small", 230), ("base", 232), ("large", 232)):
        yield peer(f"convnext_{size}", f"convnext_{size}", "convnext", {}, View(224, 224 / resize))


def timm_peers() -> Iterator[Peer]:
    yield from _early_timm()

    def torch_style(model: str, naming: str, view: View = _BICUBIC) -> Peer:
        return Peer(f"timm/{model}", model, f"timm_{naming}", _TORCH_STYLE, view=view)

    def from_tensorflow(model: str, naming: str, view: View, statistics: str) -> Peer:
        return Peer(f"timm/tf_{model}", model, f"timm_{naming}", {}, STATISTICS[statistics], view)

    for width in ("035", "050", "075", "100", "140"):
        yield torch_style(f"mobilenetv2_{width}", "mobilenet_v2")
    for size, widths in (("large", ("075", "100")), ("small", ("050", "075", "100"))):
        naming = f"mobilenet_v3_{size}"
        yield from (torch_style(f"mobilenetv3_{size}_{width}", naming) for width in widths)
        for width in ("075", "100", "minimal_100"):
            yield from_tensorflow(f"mobilenetv3_{size}_{width}", naming, USUAL_VIEW, "centred")
    yield torch_style("mobilenetv4_conv_small", "mobilenet_v4")
    narrow = torch_style("mobilenetv4_conv_small_050", "mobilenet_v4")
    yield replace(narrow, statistics=STATISTICS["centred"])
    yield torch_style("mobilenetv4_conv_medium", "mobilenet_v4", _bicubic(256, 269))
    yield torch_style("mobilenetv4_conv_large", "mobilenet_v4", _bicubic(384, 404))

    for number, side in enumerate(_EFFICIENTNET_SIDES):
        name, view = f"efficientnet_b{number}", _bicubic(side, side + 32)
        yield from_tensorflow(name, "efficientnet", view, "imagenet")
        if number < 4:
            yield from_tensorflow(f"efficientnetv2_b{number}", "efficientnet", view, "imagenet")
    for number, framing in enumerate(((224, 256), (240, 266), (256, 292), (288, 329), (320, 365))):
        plain = torch_style(f"efficientnet_b{number}", "efficientnet", _bicubic(*framing))
        yield replace(plain, statistics=STATISTICS["centred" if number == 1 else "imagenet"])
    for size, side in (("s", 384), ("m", 480), ("l", 480)):
        view = View(side, keep_aspect=size == "s", interpolation="bicubic")
        yield from_tensorflow(f"efficientnetv2_{size}", "efficientnet", view, "centred")

    for size in _CONVNEXTS:
        yield replace(torch_style(f"convnext_{size}", "convnext"), graph={})
    xception = torch_style("xception", "xception", _bicubic(299, 333))
    yield replace(xception, name="timm/legacy_xception", statistics=STATISTICS["centred"])


def _bicubic(size: int, resize: int) -> View:
    return View(size, size / resize, interpolation="bicubic")


def _early_torchvision() -> Iterator[Peer]:
    def peer(name: str, naming: str, model: str = "", **graph: Any) -> Peer:
        return Peer(f"torchvision/{name}", model or name, naming, graph)

    for depth in (18, 34, 50, 101, 152):
        yield peer(f"resnet{depth}", "torch_resnet", **(_V1_5 if depth >= 50 else _TORCH_POOL))
    for depth in (50, 101):
        yield peer(f"wide_resnet{depth}_2", "torch_resnet")
    for size in ("50_32x4d", "101_32x8d", "101_64x4d"):
        yield peer(f"resnext{size}", "torch_resnet")
    for depth in (121, 161, 169, 201):
        dotted = r"(denselayer\d+\.(?:norm|conv))\.(\d)", r"\1\2"
        yield replace(peer(f"densenet{depth}", "torch_densenet"), renamed=(dotted,))
    for depth in (11, 13, 16, 19):
        yield peer(f"vgg{depth}", "torchvision_vgg")
        yield replace(peer(f"vgg{depth}_bn", "torchvision_vgg"), has_spare_biases=True)
    for name, model in (("squeezenet1_0", "squeezenet"), ("squeezenet1_1", "")):
        yield replace(
            peer(name, f"torchvision_{name}", model, pad_conv10=False), head="conv10_conv"
        )
    yield peer("alexnet", "torchvision_alexnet", layout="torchvision")
    # With their checkpoints, these two undo the library's normalisation (`transform_input`).
    centred = STATISTICS["centred"]
    googlenet = peer("googlenet", "torchvision_googlenet", layout="torchvision")
    yield replace(googlenet, statistics=centred)
    v3 = peer("inception_v3", "torch_inception_v3", bn_scale=True, pool_padding="include")
    yield replace(v3, statistics=centred, view=View(299, 299 / 342))


def _early_timm() -> Iterator[Peer]:
    def peer(name: str, naming: str, view: View, model: str = "", **graph: Any) -> Peer:
        return Peer(f"timm/{name}", model or name, naming, graph, view=view)

    def centred(*args: Any, **graph: Any) -> Peer:
        return replace(peer(*args, **graph), statistics=STATISTICS["centred"])

    for twin in _early_torchvision():
        twin = replace(twin, name=twin.name.replace("torchvision", "timm"))
        if twin.model.startswith("wide"):
            yield replace(twin, view=_BICUBIC)
        elif twin.naming == "torch_resnet":
            yield replace(twin, view=_TIGHT)
        elif twin.naming == "torch_densenet":
            yield replace(twin, view=_BICUBIC)
        elif twin.naming == "torchvision_vgg":
            yield replace(twin, naming="timm_vgg", slides_head=True)
        elif twin.naming == "torch_inception_v3":
            yield replace(twin, view=_bicubic(299, 341))
    yield peer("resnext101_32x4d", "torch_resnet", _BICUBIC)
    for depth in (50, 101, 152):
        yield peer(f"seresnet{depth}", "torch_resnet", _BICUBIC, **_V1_5)
        layout = {"layout": "timm", "stride_in": "3x3"}
        yield centred(f"resnetv2_{depth}", "timm_resnet_v2", _TIGHT, f"resnet{depth}v2", **layout)
    grouped = ("seresnext50_32x4d", "seresnext101_32x4d", "senet154")
    for name in grouped:
        yield peer(name, "torch_resnet", _BICUBIC, **_TORCH_POOL)
    for name in ("seresnet50", "seresnet101", "seresnet152", *grouped):
        yield peer(f"legacy_{name}", "timm_legacy_senet", USUAL_VIEW, name)
    yield centred("mobilenetv1_100", "timm_mobilenet", _BICUBIC, "mobilenet", **_TORCH_STYLE)
    wide = _bicubic(224, 248)
    yield centred("mobilenetv1_125", "timm_mobilenet", wide, "mobilenet_125", **_TORCH_STYLE)
    yield centred("inception_v4", "timm_inception_v4", _bicubic(299, 341))
    yield centred("inception_resnet_v2", "timm_inception_resnet", _bicubic(299, 333), bn_scale=True)
    large = _bicubic(331, 363)
    yield centred("nasnetalarge", "timm_nasnet", large, "nasnet_large")
