"""Other libraries' networks, as settings of ours. This module imports no Keras."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from keras_cnnfam.formats.card import View
from keras_cnnfam.zoo.squeezenet_file import read_compressed_squeezenet

# Mean and standard deviation of RGB pixels in 0..255.
Statistics = tuple[tuple[float, ...], tuple[float, ...]]
STATISTICS: dict[str, Statistics] = {
    "imagenet": ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
    "centred": ((127.5,) * 3, (127.5,) * 3),
    "caffe": ((123.68, 116.779, 103.939), (1.0,) * 3),
    "squeezenet": ((123.0, 117.0, 104.0), (1.0,) * 3),
}

_BILINEAR = View(224, 224 / 256)
_BICUBIC = View(224, 224 / 256, interpolation="bicubic")
_TIGHT = View(224, 224 / 235, interpolation="bicubic")
_V1_5 = {"stride_in": "3x3", "stem_pool": "torch"}
_TORCH_POOL = {"stem_pool": "torch"}


@dataclass(frozen=True)
class Peer:
    """A network in another library.

    Attributes:
        name: As `import_weights` takes it.
        model: Our registered variant.
        naming: The key in `naming.NAMINGS` that translates our layers' names.
        graph: Constructor arguments that make our variant compute what the peer does.
        statistics: The peer's input normalisation.
        view: Its test framing.
        is_bgr: Its first convolution reads blue first.
        has_spare_biases: Its convolutions have biases even before BN.
        slides_head: On larger images its dense layers slide, and the scores are averaged.
        head: Our name for the layer that scores the classes.
        old_names: A pattern in the names that older releases gave its arrays, and its replacement.
        read_file: Reads a file of its own format.
        read_graph: Finds constructor arguments that only the arrays give away.
    """

    name: str
    model: str
    naming: str
    graph: Mapping[str, Any] = field(default_factory=dict)
    statistics: Statistics = STATISTICS["imagenet"]
    view: View = _BILINEAR
    is_bgr: bool = False
    has_spare_biases: bool = False
    slides_head: bool = False
    head: str = "logits"
    old_names: tuple[str, str] | None = None
    read_file: Callable[[Path], Mapping[str, Any]] | None = None
    read_graph: Callable[[Mapping[str, Any], Mapping[str, Any]], dict[str, Any]] | None = None

    @property
    def is_keras(self) -> bool:
        return self.name.startswith("keras/")


def _torchvision() -> Iterator[Peer]:
    def peer(name: str, naming: str, model: str = "", **graph: Any) -> Peer:
        return Peer(f"torchvision/{name}", model or name, naming, graph)

    for depth in (18, 34, 50, 101, 152):
        yield peer(f"resnet{depth}", "torch_resnet", **(_V1_5 if depth >= 50 else _TORCH_POOL))
    for size in ("50_32x4d", "101_32x8d", "101_64x4d"):
        yield peer(f"resnext{size}", "torch_resnet")
    for depth in (121, 161, 169, 201):
        dotted = r"(denselayer\d+\.(?:norm|conv))\.(\d)", r"\1\2"
        yield replace(peer(f"densenet{depth}", "torch_densenet"), old_names=dotted)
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


def _timm() -> Iterator[Peer]:
    def peer(name: str, naming: str, view: View, model: str = "", **graph: Any) -> Peer:
        return Peer(f"timm/{name}", model or name, naming, graph, view=view)

    def centred(*args: Any, **graph: Any) -> Peer:
        return replace(peer(*args, **graph), statistics=STATISTICS["centred"])

    def bicubic(size: int, resize: int) -> View:
        return View(size, size / resize, interpolation="bicubic")

    for twin in _torchvision():
        twin = replace(twin, name=twin.name.replace("torchvision", "timm"))
        if twin.naming == "torch_resnet":
            yield replace(twin, view=_TIGHT)
        elif twin.naming == "torch_densenet":
            yield replace(twin, view=_BICUBIC)
        elif twin.naming == "torchvision_vgg":
            yield replace(twin, naming="timm_vgg", slides_head=True)
        elif twin.naming == "torch_inception_v3":
            yield replace(twin, view=bicubic(299, 341))
    yield peer("resnext101_32x4d", "torch_resnet", _BICUBIC)
    for depth in (50, 101, 152):
        yield peer(f"seresnet{depth}", "torch_resnet", _BICUBIC, **_V1_5)
        layout = {"layout": "timm", "stride_in": "3x3"}
        yield centred(f"resnetv2_{depth}", "timm_resnet_v2", _TIGHT, f"resnet{depth}v2", **layout)
    grouped = ("seresnext50_32x4d", "seresnext101_32x4d", "senet154")
    for name in grouped:
        yield peer(name, "torch_resnet", _BICUBIC, **_TORCH_POOL)
    for name in ("seresnet50", "seresnet101", "seresnet152", *grouped):
        yield peer(f"legacy_{name}", "timm_legacy_senet", _BILINEAR, name)
    torch_style = {"padding": "symmetric", "bn_epsilon": 1e-5}
    yield centred("mobilenetv1_100", "timm_mobilenet", _BICUBIC, "mobilenet", **torch_style)
    wide = bicubic(224, 248)
    yield centred("mobilenetv1_125", "timm_mobilenet", wide, "mobilenet_125", **torch_style)
    yield centred("inception_v4", "timm_inception_v4", bicubic(299, 341))
    yield centred("inception_resnet_v2", "timm_inception_resnet", bicubic(299, 333), bn_scale=True)
    large = bicubic(331, 363)
    yield centred("nasnetalarge", "timm_nasnet", large, "nasnet_large")


def _keras() -> Iterator[Peer]:
    def caffe(name: str, naming: str, **graph: Any) -> Peer:
        statistics = STATISTICS["caffe"]
        return Peer(f"keras/{name}", name.lower(), naming, graph, statistics, is_bgr=True)

    def slim(name: str, model: str, naming: str, size: int, **graph: Any) -> Peer:
        view = View(size, 0.875, keep_aspect=False)
        return Peer(f"keras/{name}", model, naming, graph, STATISTICS["centred"], view)

    epsilon = {"bn_epsilon": 1.001e-5}
    v2: dict[str, Any] = {"layout": "keras", "stride_in": "3x3", **epsilon}
    for depth in (50, 101, 152):
        v1 = caffe(f"ResNet{depth}", "keras_resnet", **_TORCH_POOL, **epsilon)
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


_SQUEEZENET_AUTHORS = Peer(
    "authors/squeezenet",
    "squeezenet",
    "ours",
    {"pad_conv10": True},
    STATISTICS["squeezenet"],
    View(227, 227 / 256, keep_aspect=False),
    is_bgr=True,
    head="conv10_conv",
    read_file=read_compressed_squeezenet,
)

PEERS: Mapping[str, Peer] = {
    peer.name: peer for peer in (*_torchvision(), *_timm(), *_keras(), _SQUEEZENET_AUTHORS)
}
