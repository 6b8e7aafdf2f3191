"""What a model takes, and any image made into that."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_cnnfam.data import framing
from keras_cnnfam.data.given_images import pixels_in
from keras_cnnfam.data.pillow_decoding import FULL_SIZE, decoded_side
from keras_cnnfam.formats.card import View


@dataclass(frozen=True)
class ModelInput:
    """A model's test view, the shape of a framed image, and the value that becomes 255."""

    view: View
    shape: tuple[Any, ...]
    white: int | None

    @property
    def channels(self) -> int:
        return self.shape[2] or 3

    @property
    def resized_side(self) -> int:
        return max(self.view.resize, *(side or 0 for side in self.shape[:2]))

    @property
    def fitted_view(self) -> View:
        """The view, unless the model's oblong input is of another shape."""
        height, width, _ = self.shape
        if height and width and height != width and self.view.sides != (height, width):
            return View.whole(height, width, self.view.interpolation)
        return self.view

    def read(self, image: Any, at_full_size: bool = False) -> tuple[np.ndarray, tuple[int, int]]:
        """Return an image's framed pixels, and its height and width. Raises `Unreadable`.

        Those are the photo's own only `at_full_size`, since a large file is decoded smaller.
        """
        side = FULL_SIZE if at_full_size else decoded_side(self.resized_side)
        pixels = pixels_in(image, side, self.white)
        own = framing.with_channels(pixels, self.shape[2])
        return framing.frame(own, self.fitted_view), framing.sides_of(pixels)
