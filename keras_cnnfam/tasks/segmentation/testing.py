"""A pass over a test set that makes each mask as `predict` does, at the photo's own size."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from PIL import Image

from keras_cnnfam._support import onednn
from keras_cnnfam.data.given_images import pixels_in
from keras_cnnfam.data.mask_split import MaskSplit
from keras_cnnfam.data.pillow_decoding import FULL_SIZE
from keras_cnnfam.data.split import Example
from keras_cnnfam.formats.legend import VOID
from keras_cnnfam.layers.backends import is_tensorflow, on_arrays
from keras_cnnfam.layers.cpu_elementwise import fast_at_test_time
from keras_cnnfam.tasks.framed_model import FramedModel
from keras_cnnfam.tasks.segmentation import tiles

_AT_ONCE = 4


class _Tile(NamedTuple):
    framed: np.ndarray
    truth: np.ndarray


class MaskPass:
    """With `most_tiles`, only about so many of all the photos' tiles are scored."""

    def __init__(self, task: Any, split: MaskSplit, most_tiles: int | None) -> None:
        self._framed, self._split = FramedModel.of(task.model), split
        self._framed.require_channels(split.channels)
        self._tile = task.presenter().tile
        self._most_of_a_photo = most_tiles and max(1, most_tiles // len(split))

        def run(images: Any) -> Any:
            with fast_at_test_time():
                return task.answers(self._framed.model(images, training=False))["probabilities"]

        spec = [tf.TensorSpec((None, *self._framed.shape))]
        traced = tf.function(run, input_signature=spec, autograph=False)
        self._run = traced if is_tensorflow() else on_arrays(run, [task.model])

    def __call__(self) -> Iterator[tuple[Example, Example]]:
        # The network runs a few tiles ahead of the scoring, and both need the masks.
        ahead, truths = itertools.tee(map(self._split.mask_at, range(len(self._split))))
        answered = self._answered(self._tiles(ahead))
        for truth in truths:
            yield self._of_a_photo(truth, answered)

    def _of_a_photo(self, truth: Any, answered: Iterator[Any]) -> tuple[Example, Example]:
        losses = []

        def look(windows: Any) -> Iterator[np.ndarray]:
            for tile, probabilities in itertools.islice(answered, len(windows)):
                losses.append(_cross_entropy(tile.truth, probabilities))
                yield probabilities

        if self._most_of_a_photo:
            windows = self._windows(truth.shape)
            truth = np.vstack([truth[y0:y1, x0:x1] for x0, y0, x1, y1 in windows])
            sides = len(truth) // len(windows), truth.shape[1]
            found = np.vstack([tiles.labels_at(each, sides) for each in look(windows)])
        else:
            found = tiles.stitched(truth.shape, self._tile, look)
        results = {"mask": found[None], "loss": np.mean(losses, keepdims=True)}
        return {"label": np.zeros(1), "mask": truth[None]}, results

    def _windows(self, sides: Any) -> np.ndarray:
        windows = tiles.windows_of(sides, self._tile).reshape(-1, 4)
        if not self._most_of_a_photo:
            return windows
        return np.random.RandomState(0).permutation(windows)[: self._most_of_a_photo]

    def _tiles(self, truths: Iterator[np.ndarray]) -> Iterator[_Tile]:
        for position, truth in enumerate(truths):
            photo = np.asarray(
                pixels_in(self._split.path_at(position), FULL_SIZE, self._framed.white)
            )
            for x0, y0, x1, y1 in self._windows(truth.shape):
                yield _Tile(self._framed.read(photo[y0:y1, x0:x1])[0], truth[y0:y1, x0:x1])

    def _answered(self, waiting: Iterator[_Tile]) -> Iterator[tuple[_Tile, np.ndarray]]:
        while batch := list(itertools.islice(waiting, _AT_ONCE)):
            images = np.stack([tile.framed for tile in batch])
            found = (
                onednn.run_padded(self._run, tf.constant(images))
                if is_tensorflow()
                else self._run(images)
            )
            yield from zip(batch, np.asarray(found), strict=True)


def _cross_entropy(truth: np.ndarray, probabilities: np.ndarray) -> float:
    size = probabilities.shape[1::-1]
    labels = np.asarray(Image.fromarray(truth).resize(size, Image.Resampling.NEAREST))
    rows, columns = np.nonzero(labels != VOID)
    right = probabilities[rows, columns, labels[rows, columns]]
    return float(-np.log(np.maximum(right, 1e-12)).sum() / max(1, len(right)))
