"""Inception modules (Szegedy et al. 2014 to 2016), described by their branches."""

import re
from collections.abc import Sequence
from typing import Any

from keras import KerasTensor, initializers, layers

from keras_cnnfam._support.errors import UsageError, require_bool, require_choice, require_number
from keras_cnnfam.layers.block import Block, serializable
from keras_cnnfam.layers.parts import SLIM_BN_EPSILON, TORCH_BN_MOMENTUM, Parts, caffe_xavier, chain

POOL_PADDINGS = ("exclude", "include")

_COUNT = r"([1-9][0-9]*)"
_CONV = re.compile(rf"{_COUNT}x{_COUNT}(/2)? {_COUNT}(?: (valid|same))?")
_POOL = re.compile(r"(max|avg)(/2(?: same)?)?")
_CAFFE_INITIAL_BIAS = 0.2


def style_parts(parts: Parts, batch_norm: bool) -> Parts:
    """Start kernels as TF-slim does or, without BN, as GoogLeNet's Caffe replica does."""
    parts.batch_norm = batch_norm
    parts.initializer = initializers.HeNormal if batch_norm else caffe_xavier
    parts.initial_bias = 0.0 if batch_norm else _CAFFE_INITIAL_BIAS
    return parts


def step_layers(
    parts: Parts, name: str, step: str, pool_padding: str = "exclude"
) -> list[layers.Layer]:
    """Return the layers of one step, in the notation of `InceptionModule`."""
    if conv := _CONV.fullmatch(step):
        height, width, strided, filters, padding = conv.groups()
        padding = padding or ("valid" if strided else "same")
        kernel = int(height), int(width)
        return parts.conv_bn_act(name, int(filters), kernel, 2 if strided else 1, padding)
    kind = layers.MaxPooling2D if step.startswith("max") else layers.AveragePooling2D
    if "/2" in step:
        return [parts.spatial(kind, f"{name}_pool", 3, 2, "same" if "same" in step else "valid")]
    if step == "avg" and pool_padding == "include":
        pad = parts.spatial(layers.ZeroPadding2D, f"{name}_pad", 1)
        return [pad, parts.spatial(kind, f"{name}_pool", 3, 1)]
    return [parts.spatial(kind, f"{name}_pool", 3, 1, "same")]


def _parse_branch(branch: str) -> tuple[list[str], list[str]]:
    """Return a branch's steps in series, and the two or more that end it side by side, if any."""
    *series, last = (" ".join(step.split()) for step in str(branch).lower().split(","))
    fork = [step.strip() for step in last.split("|")]
    for step in (*series, *fork):
        if not (_CONV.fullmatch(step) or _POOL.fullmatch(step)):
            raise UsageError(
                f"Cannot read the step {step!r} of the branch {branch!r}. Steps are like "
                "'1x7 128', '3x3/2 320', '3x3 96 valid', 'avg' and 'max/2'."
            )
    return (series, fork) if len(fork) > 1 else ([*series, last], [])


@serializable
class InceptionModule(Block):
    """An Inception module: branches side by side, concatenated in order.

    Args:
        branches: One text for each, with its steps between commas: `"1x1 64, 1x7 96"`. A step is a
            convolution (kernel, then filters) with BN and ReLU, or a 3x3 pool, "max" or "avg". "/2"
            after the kernel or pool strides it, unpadded. A last word, "valid" or "same", sets the
            padding. `"1x3 384 | 3x1 384"` ends a branch in a fork.
        batch_norm: False gives GoogLeNet's convolutions, with biases.
        bn_scale: Give BN its learned scale, gamma.
        pool_padding: Whether an average pool's zero border counts: "exclude" or "include".
        bn_momentum: Momentum of the moving statistics.
        bn_epsilon: Added to the variance.
        **kwargs: `activation`, which is a Keras name, a function or a layer; and those of any
            layer.

    Example:
        maps = keras.Input((8, 8, 16))
        outputs = cf.layers.InceptionModule(["1x1 8", "1x1 4, 3x3 8", "avg, 1x1 4"])(maps)
    """

    def __init__(
        self,
        branches: Sequence[str],
        *,
        batch_norm: bool = True,
        bn_scale: bool = False,
        pool_padding: str = "exclude",
        bn_momentum: float = TORCH_BN_MOMENTUM,
        bn_epsilon: float = SLIM_BN_EPSILON,
        **kwargs: Any,
    ) -> None:
        if not isinstance(branches, list | tuple) or len(branches) < 2:
            raise UsageError(f"branches must be a list of two or more texts; got {branches!r}.")
        for branch in branches:
            _parse_branch(branch)
        require_bool("batch_norm", batch_norm)
        require_bool("bn_scale", bn_scale)
        require_choice("pool_padding", pool_padding, POOL_PADDINGS)
        super().__init__(bn_momentum, bn_epsilon, **kwargs)
        style_parts(self._parts, batch_norm).bn_scale = bn_scale
        self.branches, self.pool_padding = tuple(branches), pool_padding
        self.batch_norm, self.bn_scale = batch_norm, bn_scale

    def _create(self, parts: Parts, channels: int) -> None:
        trunks, forks = [], []
        for number, branch in enumerate(self.branches, 1):
            series, fork = _parse_branch(branch)
            trunk, name = [], f"branch{number}_"
            for index, step in enumerate(series, 1):
                trunk += step_layers(parts, f"{name}{index}", step, self.pool_padding)
            trunks.append(trunk)
            names = (f"{name}{len(series) + 1}{chr(ord('a') + i)}" for i in range(len(fork)))
            forks.append(
                [
                    step_layers(parts, tine, step, self.pool_padding)
                    for tine, step in zip(names, fork, strict=True)
                ]
            )
        self.trunks, self.forks = trunks, forks
        self.join = parts.make(layers.Concatenate, "concat")

    def _wire(self, x: KerasTensor) -> KerasTensor:
        ends = []
        for trunk, fork in zip(self.trunks, self.forks, strict=True):
            y = chain(trunk, x)
            ends += [chain(tine, y) for tine in fork] or [y]
        return self.join(ends)


@serializable
class InceptionResidual(InceptionModule):
    """An Inception module, projected back to its input's width, scaled and added to the input.

    Args:
        branches: As for `InceptionModule`.
        residual_scale: Multiplies the projection.
        activate: End with a ReLU.
        drop_path: Chance that an image skips the module in training.
        **kwargs: The other arguments of `InceptionModule`.

    Example:
        maps = keras.Input((8, 8, 16))
        outputs = cf.layers.InceptionResidual(["1x1 8", "1x1 4, 3x3 8"], 0.2)(maps)
    """

    def __init__(
        self,
        branches: Sequence[str],
        residual_scale: float = 0.1,
        *,
        activate: bool = True,
        drop_path: float = 0.0,
        **kwargs: Any,
    ) -> None:
        require_number("residual_scale", residual_scale, above=0)
        require_bool("activate", activate)
        require_number("drop_path", drop_path, at_least=0, below=1)
        super().__init__(branches, **kwargs)
        self.residual_scale, self.activate, self.drop_path = residual_scale, activate, drop_path

    def _create(self, parts: Parts, channels: int) -> None:
        super()._create(parts, channels)
        self.projection = [
            *parts.conv("projection", channels, 1, use_bias=True),
            *parts.scale("residual", self.residual_scale),
            *parts.drop_path(self.drop_path),
        ]
        self.merge = parts.make(layers.Add, "add")
        self.after = [parts.act("out")] if self.activate else []

    def _wire(self, x: KerasTensor) -> KerasTensor:
        return chain(self.after, self.merge([x, chain(self.projection, super()._wire(x))]))
