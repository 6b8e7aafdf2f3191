"""A pool of stride 1 whose window has gaps, which Keras lacks."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_cnnfam.layers.block import serializable

_BELOW_ALL = -6e4  # which float16 can hold


@serializable
class DilatedPooling(keras.layers.Layer):
    """The "max" or "average" of every `rate`-th pixel of a window. The border never counts."""

    def __init__(
        self,
        kind: str,
        window: Sequence[int],
        rate: int,
        border: Sequence[Sequence[int]],
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.kind, self.window, self.rate = kind, tuple(window), rate
        self.border = tuple((first, last) for first, last in border)

    def call(self, inputs: Any) -> Any:
        if self.kind == "max":
            return functools.reduce(ops.maximum, self._taps(inputs, _BELOW_ALL))
        counts = sum(self._taps(ops.ones_like(inputs[:1, :, :, :1]), 0))
        return sum(self._taps(inputs, 0)) / counts

    def _taps(self, maps: Any, fill: float) -> list[Any]:
        """Return the maps as each place in the window sees them."""
        maps = ops.pad(maps, ((0, 0), *self.border, (0, 0)), constant_values=fill)
        down, across = (
            [slice(at * self.rate, (at + 1 - size) * self.rate or None) for at in range(size)]
            for size in self.window
        )
        return [maps[:, rows, columns] for rows, columns in itertools.product(down, across)]

    def compute_output_shape(self, input_shape: Any) -> tuple[int | None, ...]:
        images, *sides, channels = input_shape
        sides = [
            side and side + sum(border) - self.rate * (size - 1)
            for side, border, size in zip(sides, self.border, self.window, strict=True)
        ]
        return images, *sides, channels

    def get_config(self) -> dict[str, Any]:
        own = {"kind": self.kind, "window": self.window, "rate": self.rate, "border": self.border}
        return super().get_config() | own
