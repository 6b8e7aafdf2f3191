"""AlexNet's local response normalisation (Krizhevsky et al. 2012)."""

import math
from typing import Any

from keras import KerasTensor, layers, ops

from keras_cnnfam._support.errors import UsageError, require_int, require_number
from keras_cnnfam.layers.block import Block, serializable
from keras_cnnfam.layers.parts import Parts


@serializable
class LocalResponseNormalization(Block):
    """AlexNet's normalisation: `x / (k + alpha * sum(x ** 2)) ** beta`, over nearby channels.

    Keras has no such layer. This one is made of stock ones, so that a saved model opens anywhere.

    Args:
        size: How many neighbouring channels are summed.
        k: Added to the scaled sum.
        alpha: Multiplies the sum. Caffe's `alpha` is `size` times this one.
        beta: The power.
        **kwargs: Those of any layer, such as `name`.

    Example:
        maps = keras.Input((8, 8, 16))
        outputs = cf.layers.LocalResponseNormalization()(maps)
    """

    def __init__(
        self, size: int = 5, k: float = 2.0, alpha: float = 1e-4, beta: float = 0.75, **kwargs: Any
    ) -> None:
        require_int("size", size, minimum=3)
        if size % 2 == 0:
            raise UsageError(f"size must be odd; got {size}.")
        for name, value in (("k", k), ("alpha", alpha), ("beta", beta)):
            require_number(name, value, above=0)
        super().__init__(**kwargs)
        self.size, self.k, self.alpha, self.beta = size, k, alpha, beta

    def _create(self, parts: Parts, channels: int) -> None:
        # Scaled before it is squared, or float16 would overflow.
        self.shrink = parts.make(layers.Rescaling, "scale", math.sqrt(self.alpha))
        self.square = parts.make(layers.Multiply, "square")
        self.pad = parts.pad_channels("pad", self.size // 2, self.size // 2)
        self.shifts = [
            parts.make(
                layers.Cropping2D, f"shift{i}", ((0, 0), (i, self.size - 1 - i)), "channels_first"
            )
            for i in range(self.size)
        ]
        self.total = parts.make(layers.Add, "sum")
        self.offset = parts.make(layers.Rescaling, "offset", 1.0, offset=self.k)
        self.divide = parts.make(layers.Multiply, "out")

    def _wire(self, x: KerasTensor) -> KerasTensor:
        shrunk = self.shrink(x)
        squares = self.pad(self.square([shrunk, shrunk]))
        base = self.offset(self.total([shift(squares) for shift in self.shifts]))
        return self.divide([x, ops.power(base, -self.beta)])
