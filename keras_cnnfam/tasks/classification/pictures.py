"""The report's images, as the contents of files."""

import io
from collections.abc import Collection
from typing import Any

from matplotlib.figure import Figure
from PIL import Image

from keras_cnnfam.data.passes import images_at
from keras_cnnfam.data.split import Split

_THUMBNAIL_SIDE = 256


def thumbnails(split: Split, positions: Collection[int]) -> dict[int, bytes]:
    """A JPEG of the example at each position."""
    found = {}
    for position, pixels in images_at(split.for_resizing_to(_THUMBNAIL_SIDE), positions).items():
        image = Image.fromarray(pixels[..., :3] if split.channels >= 3 else pixels[..., 0])
        image.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
        image.save(contents := io.BytesIO(), "JPEG", quality=88)
        found[position] = contents.getvalue()
    return found


def calibration_plot(bins: list[dict[str, Any]]) -> bytes:
    """A PNG of accuracy against confidence, and of how the images spread over confidence."""
    confidence, accuracy, images = (
        [row[key] for row in bins] for key in ("confidence", "accuracy", "images")
    )
    figure = Figure(figsize=(11, 3.4), layout="constrained")
    reliability, spread = figure.subplots(1, 2, sharex=True)
    reliability.plot((0, 1), (0, 1), "--", color="grey", label="calibrated")
    reliability.plot(confidence, accuracy, "o-", label="measured")
    reliability.set(xlabel="confidence", ylabel="accuracy", xlim=(0, 1.04), ylim=(-0.04, 1.04))
    reliability.legend()
    spread.bar(confidence, images, width=0.03)
    spread.set(xlabel="confidence", ylabel="images")
    figure.savefig(contents := io.BytesIO(), format="png", dpi=110)
    return contents.getvalue()
