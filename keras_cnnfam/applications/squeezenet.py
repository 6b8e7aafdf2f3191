"""SqueezeNet: Iandola et al., "AlexNet-level accuracy with 50x fewer parameters" (2016)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from keras import KerasTensor, layers

from keras_cnnfam._support.errors import (
    UsageError,
    require_bool,
    require_choice,
    require_int,
    require_number,
)
from keras_cnnfam.applications.constructors import application, named
from keras_cnnfam.applications.imagenet_utils import decode_predictions, preprocess_input
from keras_cnnfam.applications.network import InputSpec, Network, mark_level
from keras_cnnfam.formats.card import View
from keras_cnnfam.layers import reviving_relu
from keras_cnnfam.layers.fire import BYPASSES, Fire
from keras_cnnfam.layers.parts import Parts, caffe_xavier, chain, small_normal

__all__ = ["SqueezeNet", "decode_predictions", "preprocess_input"]


@dataclass(frozen=True)
class _Layout:
    stem_filters: int
    stem_kernel: int
    pools_after: tuple[int, ...]


_LAYOUTS = {"1.0": _Layout(96, 7, (1, 4, 8)), "1.1": _Layout(64, 3, (1, 3, 5))}
_FIRE_NUMBERS = range(2, 10)


@dataclass(kw_only=True)
class SqueezeNetConfig(Network):
    """SqueezeNet (Iandola et al. 2016), for 227x227 images by default.

    Args:
        version: "1.0", or "1.1" with its smaller stem and earlier pools.
        bypass: "simple" adds the input around fire 3, 5, 7 and 9. "complex" also puts a 1x1
            convolution around the others.
        base_e: Expand filters of the first Fire module.
        incr_e: Expand filters added every `freq` modules.
        freq: See `incr_e`.
        pct_3x3: Share of the expand filters that are 3x3, from 0 to 1.
        squeeze_ratio: Squeeze filters over expand filters. Counts are rounded half up.
        dropout: Rate before the classifier.
        pad_conv10: Pad the classifier's input by one pixel. By default as released: 1.0 does,
            1.1 does not.
        revive_classes: The paper's classifier ends in a ReLU, behind which a class can die and
            never be predicted again. True lets the gradient lift such a class; outputs are the
            same. False is the paper's gradient, which its recipe uses.
        pools_after: The layers that a max pool follows: 1 for the stem, and 2 to 8 for the Fire
            modules. By default (1, 4, 8), or (1, 3, 5) in version 1.1.
    """

    version: str = "1.0"
    bypass: str | None = None
    base_e: int = 128
    incr_e: int = 128
    freq: int = 2
    pct_3x3: float = 0.5
    squeeze_ratio: float = 0.125
    dropout: float = 0.5
    pad_conv10: bool | None = None
    revive_classes: bool = True
    pools_after: Sequence[int] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        # The command line reads 1.1 as a number.
        version = str(self.version) if isinstance(self.version, float) else self.version
        require_choice("version", version, _LAYOUTS)
        self.layout, name = _LAYOUTS[version], "squeezenet" if version == "1.0" else "squeezenet1_1"
        self.name = f"{name}_{self.bypass}_bypass" if self.bypass else name
        view = View(227, crop_fraction=227 / 256, keep_aspect=False)
        self.pools = _checked_pools(self.pools_after, self.layout)
        least = self.layout.stem_kernel + 2 * (2 ** len(self.pools) - 1)
        self.input = InputSpec(view, (123.0, 117.0, 104.0), (1.0,) * 3, least)
        self.pad_conv10 = version == "1.0" if self.pad_conv10 is None else self.pad_conv10
        require_choice("bypass", self.bypass, BYPASSES)
        require_int("base_e", self.base_e)
        require_int("incr_e", self.incr_e, minimum=0)
        require_int("freq", self.freq)
        require_number("pct_3x3", self.pct_3x3, at_least=0, at_most=1)
        require_number("squeeze_ratio", self.squeeze_ratio, above=0, at_most=1)
        require_bool("pad_conv10", self.pad_conv10)
        require_bool("revive_classes", self.revive_classes)

    def parts(self, prefix: str) -> Parts:
        return Parts(prefix, initializer=caffe_xavier)

    def body(self, x: KerasTensor, parts: Parts) -> KerasTensor:
        filters, kernel_size = self.layout.stem_filters, self.layout.stem_kernel
        stem = parts.conv("conv1", filters, kernel_size, 2, padding="valid", use_bias=True)
        x = chain([*stem, parts.act("conv1")], x)
        level = 1
        for number in _FIRE_NUMBERS:
            if number - 1 in self.pools:
                x = chain(parts.max_pool(f"pool{number - 1}", "caffe"), mark_level(level, x, parts))
                level += 1
            x = self._fire(number, x.shape[-1], parts).inline(x)
        return mark_level(level, x, parts)

    def head(self, x: KerasTensor, classes: int, parts: Parts) -> KerasTensor:
        steps = parts.dropout("fire9", self.dropout)
        if self.pad_conv10:
            steps.append(parts.spatial(layers.ZeroPadding2D, "conv10_pad", 1))
        steps += [
            parts.spatial(
                layers.Conv2D, "conv10_conv", classes, 1, kernel_initializer=small_normal()
            ),
            parts.make(reviving_relu.ReLU if self.revive_classes else layers.ReLU, "conv10_relu"),
            parts.spatial(layers.GlobalAveragePooling2D, "logits"),
        ]
        return chain(steps, x)

    def _fire(self, number: int, channels: int, parts: Parts) -> Fire:
        expand = self.base_e + self.incr_e * ((number - _FIRE_NUMBERS[0]) // self.freq)
        expand_3x3 = _round_half_up(self.pct_3x3 * expand)
        squeeze = max(1, _round_half_up(self.squeeze_ratio * expand))
        is_odd = number % 2 == 1
        bypass = self.bypass if is_odd else None
        if self.bypass == "complex":
            bypass = "simple" if is_odd and channels == expand else "complex"
        name = f"{parts.prefix}fire{number}"
        return Fire(squeeze, expand - expand_3x3, expand_3x3, bypass=bypass, name=name)


def _checked_pools(given: Sequence[int] | None, layout: _Layout) -> Sequence[int]:
    pools = layout.pools_after if given is None else given
    if not isinstance(pools, list | tuple) or any(pools.count(x) > 1 for x in pools):
        raise UsageError(f"pools_after must list different layers, as (1, 4, 8); got {given!r}.")
    for each in pools:
        require_choice("Each of pools_after", each, range(1, _FIRE_NUMBERS[-1]))
    return pools


def _round_half_up(value: float) -> int:
    return math.floor(value + 0.5)


SqueezeNet = named("SqueezeNet", application()(SqueezeNetConfig))
