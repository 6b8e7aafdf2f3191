"""What torchvision and timm call the layers of MobileNetV2 and its heirs, ConvNeXt and Xception."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from keras_cnnfam.zoo.naming.rules import Naming, Rule, rules

_BLOCK = re.compile(r"(expanded_conv(?:_\d+)?|block_\d+|block\d[a-z]|stage\d_block\d+)_.+")
_GATE = re.compile(r".+_(se_|squeeze_excite_).+")
_CONVNEXT, _CONVNEXT_BLOCK = "convnext_[a-z]+_", r"convnext_[a-z]+_stage_(\d)_block_(\d+)_"


class Block(NamedTuple):
    """An inverted residual: where it stands, counted from 0, and our names of its layers."""

    number: int
    stage: int
    place: int  # in its stage
    layers: list[str]


def _inverted(
    name_block: Callable[[Block], list[str]],
    others: Callable[[Block], Sequence[Rule]],
    stage_sizes: Sequence[int] = (),
) -> Naming:
    """Return a naming of blocks, and of the `others`, whose names may depend on the last block."""

    def naming(names: list[str]) -> list[str]:
        blocks = _blocks(names, stage_sizes)
        last = blocks[-1] if blocks else Block(0, 0, 0, [])
        peer = dict(zip(names, rules(*others(last))(names), strict=True))
        for block in blocks:
            peer |= dict(zip(block.layers, name_block(block), strict=True))
        return list(peer.values())

    return naming


def _blocks(names: list[str], stage_sizes: Sequence[int]) -> list[Block]:
    """Group the names by block. Without `stage_sizes`, a block's sixth letter is its stage."""
    grouped: dict[str, list[str]] = {}
    for match in filter(None, map(_BLOCK.fullmatch, names)):
        grouped.setdefault(match[1], []).append(match[0])
    sizes = stage_sizes or Counter(block[5] for block in grouped).values()
    places = ((stage, place) for stage, size in enumerate(sizes) for place in range(size))
    return [Block(n, *next(places), layers) for n, layers in enumerate(grouped.values())]


def _timm_block(block: Block) -> list[str]:
    main = [name for name in block.layers if not _GATE.fullmatch(name)]
    has_depthwise = any("depthwise" in name or "dwconv" in name for name in main)
    if has_depthwise:
        convs = ["conv_pw", "conv_dw", "conv_pwl"] if len(main) == 6 else ["conv_dw", "conv_pw"]
    else:
        convs = ["conv_exp", "conv_pwl"] if len(main) == 4 else ["conv"]
    own = [name for n, conv in enumerate(convs, 1) for name in (conv, f"bn{n}")]
    if len(main) < len(block.layers):
        own[-2:-2] = ["se.conv_reduce", "se.conv_expand"]
    return [f"blocks.{block.stage}.{block.place}.{name}" for name in own]


def _timm_universal_block(block: Block) -> list[str]:
    is_universal = block.stage > 0 and len(block.layers) > 2
    if not is_universal:
        return _timm_block(block)
    parts = {"first": "dw_start", "expand": "pw_exp", "depthwise": "dw_mid", "project": "pw_proj"}
    ends = (name.split("_")[-2:] for name in block.layers)
    return [f"blocks.{block.stage}.{block.place}.{parts[part]}.{kind}" for part, kind in ends]


def _numbered(block: Block) -> list[str]:
    """Return torchvision's names: a number for each convolution with its BN, or for the gate."""
    pairs = enumerate(zip(block.layers[::2], block.layers[1::2], strict=True))
    return list(
        itertools.chain.from_iterable(
            (f"{n}.fc1", f"{n}.fc2") if _GATE.fullmatch(first) else (f"{n}.0", f"{n}.1")
            for n, (first, _) in pairs
        )
    )


def _torchvision_v2_block(block: Block) -> list[str]:
    own = _numbered(block)[:-2]
    own += [str(len(own) // 2), str(len(own) // 2 + 1)]  # The projection and its BN stand apart.
    return [f"features.{block.number + 1}.conv.{name}" for name in own]


def _torchvision_ends(last: int, logits: str) -> list[Rule]:
    """Return the rules around the blocks, whose last has this number among the features."""
    return [
        ("Conv1|conv|stem_conv", "features.0.0"),
        ("bn_Conv1|conv_bn|stem_bn", "features.0.1"),
        ("[Cc]onv_1|top_conv", f"features.{last + 1}.0"),
        ("[Cc]onv_1_bn|top_bn", f"features.{last + 1}.1"),
        ("conv_2", "classifier.0"),
        ("logits", logits),
    ]


def _timm_ends(last: Block) -> list[Rule]:
    return [
        ("Conv1|conv|stem_conv", "conv_stem"),
        ("bn_Conv1|conv_bn|stem_bn", "bn1"),
        ("Conv_1|top_conv|conv_2|hidden", "conv_head"),
        ("Conv_1_bn|top_bn", "bn2"),
        ("hidden_bn", "norm_head"),
        ("logits", "classifier"),
    ]


def _timm_ends_with_hidden_layer(last: Block) -> list[Rule]:
    """Return the rules of MobileNetV3 and V4, whose last convolution is a stage of its own."""
    stage = f"blocks.{last.stage + 1}.0"
    own: list[Rule] = [("conv_1|top_conv", f"{stage}.conv"), ("conv_1_bn|top_bn", f"{stage}.bn1")]
    return [*own, *_timm_ends(last)]


def _timm_xception_layer(block: int, number: int, part: str) -> str:
    inner = {"_depthwise_conv": "conv1", "": "pointwise"}
    if block == 14:
        return f"bn{number + 2}" if part == "_bn" else f"conv{number + 2}.{inner[part]}"
    place = 3 * (number - 1) + (0 if block == 2 else 1)  # in a list that holds the ReLUs too
    rest = str(place + 1) if part == "_bn" else f"{place}.{inner[part]}"
    return f"block{block - 1}.rep.{rest}"


def _torchvision_convnext_layer(stage: int, block: int, layer: str) -> str:
    places = {"depthwise_conv": 0, "layernorm": 2, "pointwise_conv_1": 3, "pointwise_conv_2": 5}
    rest = f".block.{places[layer]}" if layer in places else "/layer_scale"
    return f"features.{2 * stage + 1}.{block}{rest}"


NAMINGS: dict[str, Naming] = {
    "timm_mobilenet_v2": _inverted(_timm_block, _timm_ends, (1, 2, 3, 4, 3, 3, 1)),
    "timm_mobilenet_v3_large": _inverted(
        _timm_block, _timm_ends_with_hidden_layer, (1, 2, 3, 4, 2, 3)
    ),
    "timm_mobilenet_v3_small": _inverted(
        _timm_block, _timm_ends_with_hidden_layer, (1, 2, 3, 2, 3)
    ),
    "timm_mobilenet_v4": _inverted(_timm_universal_block, _timm_ends_with_hidden_layer),
    "timm_efficientnet": _inverted(_timm_block, _timm_ends),
    "torchvision_mobilenet_v2": _inverted(
        _torchvision_v2_block, lambda last: _torchvision_ends(last.number + 1, "classifier.1")
    ),
    "torchvision_mobilenet_v3": _inverted(
        lambda block: [f"features.{block.number + 1}.block.{x}" for x in _numbered(block)],
        lambda last: _torchvision_ends(last.number + 1, "classifier.3"),
    ),
    "torchvision_efficientnet": _inverted(
        lambda x: [f"features.{x.stage + 1}.{x.place}.block.{name}" for name in _numbered(x)],
        lambda last: _torchvision_ends(last.stage + 1, "classifier.1"),
    ),
    "timm_convnext": rules(
        (_CONVNEXT_BLOCK + "depthwise_conv", "stages.{}.blocks.{}.conv_dw"),
        (_CONVNEXT_BLOCK + "layernorm", "stages.{}.blocks.{}.norm"),
        (_CONVNEXT_BLOCK + r"pointwise_conv_(\d)", "stages.{}.blocks.{}.mlp.fc{}"),
        (_CONVNEXT_BLOCK + "layer_scale", "stages.{}.blocks.{}/gamma"),
        (_CONVNEXT + r"downsampling_layernorm_(\d)", lambda n: f"stages.{n + 1}.downsample.0"),
        (_CONVNEXT + r"downsampling_conv_(\d)", lambda n: f"stages.{n + 1}.downsample.1"),
        (_CONVNEXT + "stem_conv", "stem.0"),
        (_CONVNEXT + "stem_layernorm", "stem.1"),
        (_CONVNEXT + "head_layernorm", "head.norm"),
        ("logits", "head.fc"),
    ),
    "torchvision_convnext": rules(
        (_CONVNEXT_BLOCK + "(.+)", _torchvision_convnext_layer),
        (_CONVNEXT + r"downsampling_layernorm_(\d)", lambda n: f"features.{2 * n + 2}.0"),
        (_CONVNEXT + r"downsampling_conv_(\d)", lambda n: f"features.{2 * n + 2}.1"),
        (_CONVNEXT + "stem_conv", "features.0.0"),
        (_CONVNEXT + "stem_layernorm", "features.0.1"),
        (_CONVNEXT + "head_layernorm", "classifier.0"),
        ("logits", "classifier.2"),
    ),
    "timm_xception": rules(
        (r"block1_conv(\d)", "conv{}"),
        (r"block1_conv(\d)_bn", "bn{}"),
        (r"block(\d+)_sepconv(\d)(.*)", _timm_xception_layer),
        (r"block(\d+)_shortcut_conv", lambda block: f"block{block - 1}.skip"),
        (r"block(\d+)_shortcut_bn", lambda block: f"block{block - 1}.skipbn"),
        ("logits", "fc"),
    ),
}
