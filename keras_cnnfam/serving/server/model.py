"""One version of a model, as the server's threads use it."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from keras_cnnfam.data.pillow_decoding import open_image
from keras_cnnfam.data.read_ahead import Unreadable
from keras_cnnfam.data.split import Example
from keras_cnnfam.formats.familiar import NOVELTY, UNFAMILIAR, describe_novelty
from keras_cnnfam.serving.networks.base import Found, Network
from keras_cnnfam.serving.networks.precisions import PrecisionRefused
from keras_cnnfam.serving.predictor import Framed, Predictor
from keras_cnnfam.serving.server import limits
from keras_cnnfam.serving.server.batching import Batcher
from keras_cnnfam.serving.server.limits import Refusal
from keras_cnnfam.tasks.drawing import as_jpeg, as_png, shrunk
from keras_cnnfam.tasks.presenter import Row, as_json

_MOST_IN_A_BATCH = 16
_LONGEST_DRAWN = 1600


class Model(Predictor):
    """A predictor for many threads. `on_batch` is told the size of each batch."""

    def __init__(
        self, network: Network, version: int, on_batch: Callable[[int], None], **options: Any
    ) -> None:
        def run(images: np.ndarray) -> Found:
            on_batch(len(images))
            try:
                return network.run(images)
            except PrecisionRefused as refusal:
                logging.getLogger(__name__).warning("%s Going on in float32.", refusal)
                return network.run(images)

        most = min(_MOST_IN_A_BATCH, network.presenter.most_at_once or _MOST_IN_A_BATCH)
        super().__init__(replace(network, run=Batcher(run, most)), **options)
        self.version, self.input = version, network.input
        sides = [side or self.input.view.size for side in self.input.shape[:2]]
        self.blank = np.zeros((*sides, self.channels), np.uint8)
        self.from_pixels([self.blank])  # so that the first request is as quick as any

    def row_for(self, contents: bytes) -> Row:
        """Return the line of `predict --json` for an image file."""
        return as_json(self._row(contents))

    def _row(self, image: Any) -> Row:
        ((_, row),) = self._answered([image])
        if "error" in row:
            raise Refusal(400, f"Cannot read the image: {row['error']}.")
        return row

    def picture_for(self, image: Any) -> bytes:
        return as_png(self.presenter.picture(self._row(image)))

    def drawn(self, contents: bytes) -> tuple[str, bytes]:
        """Return an image's answer in words, and drawn on it as a JPEG."""
        row = self._row(contents)
        own = {key: value for key, value in row.items() if key not in (NOVELTY, UNFAMILIAR)}
        picture = shrunk(self.presenter.draw(own, self.whole(contents)), _LONGEST_DRAWN)
        return self.presenter.line(own) + describe_novelty(row), as_jpeg(picture)

    def from_pixels(self, images: list[np.ndarray]) -> Example:
        """Return what a SavedModel's default signature does."""
        if self.presenter.resizes:
            return self.from_files(images)
        wanted = self.input.shape
        for image in images:
            if any(side not in (None, own) for side, own in zip(wanted, image.shape, strict=True)):
                raise Refusal(400, f"The model takes images of {wanted}; got {image.shape}.")
        return self._run([np.stack(images).astype(np.float32)])[0]

    def from_files(self, images: list[Any]) -> Example:
        """Return what a SavedModel's signature for encoded images does. They may be arrays."""
        if name := self.presenter.picture_name:
            return {f"{name}_bytes": np.array([*map(self.picture_for, images)], object)}
        parts = []
        for start in range(0, len(images), self._batch_size):
            try:
                framed = [self._read(image) for image in images[start : start + self._batch_size]]
            except Unreadable as error:
                raise Refusal(400, f"Cannot read an image: {error}.") from error
            answers, novelty = self._readable(framed)
            parts.append(answers | novelty)
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _read(self, image: Any) -> Framed:
        if isinstance(image, bytes):
            if self.channels not in (1, 3):
                raise Refusal(400, f"The model takes {self.channels} channels, and no files.")
            _require_few_pixels(*_size_of(image))
        else:
            _require_few_pixels(image.shape[1], image.shape[0])
        return super()._read(image)


def _size_of(contents: bytes) -> tuple[int, int]:
    try:
        with open_image(contents) as header:
            return header.size
    except Exception as error:  # Pillow raises many kinds
        raise Unreadable.from_error(error) from error


def _require_few_pixels(width: int, height: int) -> None:
    if width * height > limits.MOST_PIXELS or max(width, height) > limits.LONGEST_SIDE:
        limit = f"{limits.MOST_PIXELS / 1e6:g} megapixels, or of {limits.LONGEST_SIDE:,} a side"
        raise Refusal(413, f"The image is {width}x{height}, past the limit of {limit}.")
