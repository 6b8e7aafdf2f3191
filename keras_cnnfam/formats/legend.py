"""What the pixels of a user's masks mean."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageColor

VOID = 255  # the label of a pixel that is neither learnt nor scored
BACKGROUND = "background"  # the name of label 0, where that is no thing


@dataclass(frozen=True)
class Legend:
    """A value is a number, such as "3", or a colour that is not grey, such as "#804080".

    Attributes:
        values: Each class's value.
        ignored: The values of unlabelled pixels.
        palette: For masks with one: each class's colour.
    """

    values: tuple[str, ...]
    ignored: tuple[str, ...] = ()
    palette: tuple[str, ...] = ()

    @classmethod
    def counting(cls, classes: int) -> "Legend":
        return cls(tuple(map(str, range(classes))))

    def pixels(self) -> np.ndarray:
        """Return each class's pixel: a number, or red, green and blue."""
        if any(value.startswith("#") for value in self.values):
            return np.array([*map(colour_of, self.values)], np.uint8)
        numbers = np.array([*map(int, self.values)])
        return numbers.astype(np.uint8 if numbers.max() < 256 else np.uint16)

    def picture(self, mask: np.ndarray) -> Image.Image:
        """Return a mask of these values in the form that the user's own had."""
        picture = Image.fromarray(mask)
        if self.palette:
            colours = np.zeros((256, 3), np.uint8)
            colours[self.pixels()] = [*map(colour_of, self.palette)]
            picture.putpalette(colours.tobytes())
        return picture


def value_of(red: int, green: int, blue: int) -> str:
    return str(red) if red == green == blue else f"#{red:02x}{green:02x}{blue:02x}"


def colour_of(value: str) -> tuple[int, ...]:
    return ImageColor.getrgb(value) if value.startswith("#") else (int(value),) * 3
