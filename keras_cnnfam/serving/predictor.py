"""A model that is opened once, and then answers for any images. It needs no Keras."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from tqdm.auto import tqdm

from keras_cnnfam._support.errors import UsageError, require_int, require_number
from keras_cnnfam.data.exclusion import Globs, as_globs
from keras_cnnfam.data.frames import Frame, has_frames, with_frames
from keras_cnnfam.data.given_images import list_as_they_come, list_images, pixels_in
from keras_cnnfam.data.pillow_decoding import FULL_SIZE
from keras_cnnfam.data.read_ahead import Unreadable, read_each
from keras_cnnfam.serving.networks.base import Found
from keras_cnnfam.serving.networks.choosing import open_network
from keras_cnnfam.serving.opening import Models, listed_models
from keras_cnnfam.serving.voting import Votes, require_classifiers
from keras_cnnfam.tasks.presenter import PHOTO_SIZE, Row

if TYPE_CHECKING:
    from keras_cnnfam.tasks.registry import TaskLike

_LEAST_READ_AHEAD = 16


class Framed(NamedTuple):
    """An image as each member of an ensemble is shown it, and its own height and width."""

    pixels: list[np.ndarray]
    sides: tuple[int, int]


class Predictor:
    """A model made ready to answer quickly, again and again.

    Call it on one image, or `map` it over many. The answers are those of `predict`. A path or a
    name runs on the CPU in LiteRT, and imports neither TensorFlow nor Keras: it is converted once,
    and kept in the cache. A Keras model runs on its own backend and device. Its weights are copied,
    so make a new predictor after training it further.

    Args:
        model: Any Keras model with one image input, the path of anything that we write, or a
            pretrained name; or several classifiers with the same classes, whose probabilities are
            averaged.
        precision: "float32"; or the faster "int8" or "bfloat16", which are checked against it on
            your first images and some later ones, and refused if the answers move too far.
        top: For a classifier: how many labels to give.
        threshold: The least score of a box or tag, or of a classifier's positive classes together.
            By default the model's own, or else 0.5.
        positive: For a classifier: the classes to call positive, in place of the model's own.
        task: The task to read the outputs as, in place of the one that the model's card names.
        batch_size: The most images that `map` runs at once.

    Example:
        predictor = cf.Predictor("run", top=1)
        print(predictor("cat.jpg")["labels"])
        frames = (np.zeros((480, 640, 3), "uint8") for _ in range(3))
        for answer in predictor.map(frames):
            print(answer["index"], answer["labels"], answer["scores"])
    """

    _answers_each_frame = True

    def __init__(
        self,
        model: Models,
        precision: str = "float32",
        *,
        top: int = 5,
        threshold: float | None = None,
        positive: Sequence[str] | None = None,
        task: TaskLike | None = None,
        batch_size: int = 32,
    ) -> None:
        require_int("top", top)
        require_int("batch_size", batch_size)
        if threshold is not None:
            require_number("threshold", threshold, at_least=0, at_most=1)
        self._networks = [open_network(each, precision, task) for each in listed_models(model)]
        first, self._votes = self._networks[0], None
        if len(self._networks) > 1:
            tasks = [network.presenter.task for network in self._networks]
            names = [network.name for network in self._networks]
            require_classifiers(tasks, names)
            self._votes = Votes(tasks, names)
        self.presenter, self.channels = first.presenter, first.input.channels
        self.presenter.aim(positive, threshold, is_mean=self._votes is not None)
        self._top, self._threshold = top, threshold

        limits = [batch_size, self.presenter.most_at_once, first.most_at_once]
        is_ragged = not all(all(network.input.shape[:2]) for network in self._networks)
        self._batch_size = 1 if is_ragged else min(filter(None, limits))

    def __call__(self, image: Any) -> Row:
        """Answer for one image.

        Args:
            image: A file, encoded bytes, a Pillow image, or an array with pixels in 0..255.

        Returns:
            The dict that `predict` yields for it.
        """
        listed = list_images(image, self.channels)
        if len(listed) != 1 or has_frames(listed[0]):
            count = len(listed) if len(listed) != 1 else "several frames"
            raise UsageError(f"A predictor takes one image; got {count}. Use its `map`.")
        ((_, row),) = self._placed(self._answered(listed))
        return row

    def map(
        self, images: Any, *, progress: bool = False, exclude: Globs = (), every: int = 1
    ) -> Iterator[Row]:
        """Answer for many images, in order.

        Lists, folders and videos are decoded on other threads while the network runs. A generator
        or a camera is asked for an item only when every earlier one has been answered, so it may
        be endless.

        Args:
            images: As for `predict`.
            progress: Show a bar on standard error, if that is a terminal.
            exclude: Globs of files and folders to pass over, such as "*_mask.png".
            every: Of a video or another file of several frames, answer for one in so many.

        Returns:
            An iterator of the dicts that `predict` yields.
        """
        return (row for _, row in self.with_images(images, progress, exclude, every))

    def with_images(
        self, images: Any, progress: bool = False, exclude: Globs = (), every: int = 1
    ) -> Iterator[tuple[Any, Row]]:
        """Do as `map` does, and give each row after its image or frame."""
        require_int("every", every)
        groups: Iterable[Iterable[Any]]
        groups, count = list_as_they_come(images, self.channels, as_globs(exclude))
        if self._answers_each_frame:
            groups = (x if _is_one_image(x) else with_frames(x, every) for x in groups)
        pairs = self._placed(pair for images in groups for pair in self._answered(images))
        if not progress:
            return pairs
        return iter(tqdm(pairs, total=count, unit=" images", leave=False, disable=None))

    def whole(self, image: Any) -> np.ndarray:
        """Return the upright pixels of one of `with_images`, at their full size."""
        return np.asarray(pixels_in(image, FULL_SIZE, self._networks[0].input.white))

    def _placed(self, answered: Iterable[tuple[Any, Row]]) -> Iterator[tuple[Any, Row]]:
        for index, (image, answer) in enumerate(answered):
            place: Row = {"path": str(image)} if isinstance(image, Path) else {"index": index}
            if isinstance(image, Frame):
                place = {"path": str(image.path), "frame": image.number}
                place |= {} if image.time is None else {"time": image.time}
            yield image, place | answer

    def _answered(self, images: Iterable[Any]) -> Iterator[tuple[Any, Row]]:
        images, to_read = (images, images) if isinstance(images, list) else itertools.tee(images)
        read = read_each(self._read, to_read, max(_LEAST_READ_AHEAD, self._batch_size))
        pairs = zip(images, read, strict=True)
        while batch := list(itertools.islice(pairs, self._batch_size)):
            framed = [each for _, each in batch if not isinstance(each, Unreadable)]
            rows = iter(self._rows(framed) if framed else ())
            for image, each in batch:
                if isinstance(each, Unreadable):
                    yield image, {"error": str(each)}
                elif self.presenter.locates:
                    look = self._looking_at(image)
                    yield image, self.presenter.look_closer(next(rows), each.sides, look)
                else:
                    yield image, next(rows)

    def _read(self, image: Any) -> Framed:
        each = [network.input.read(image, self.presenter.locates) for network in self._networks]
        return Framed([pixels for pixels, _ in each], each[0][1])

    def _looking_at(self, image: Any) -> Callable[[np.ndarray], list[Row]]:
        """Return a function that answers for windows of an image, which it decodes if called."""
        whole = functools.cache(lambda: self.whole(image))

        def look(windows: np.ndarray) -> list[Row]:
            rows = []
            for some in np.array_split(windows, -(-len(windows) // self._batch_size)):
                parts = [whole()[y0:y1, x0:x1] for x0, y0, x1, y1 in some.tolist()]
                rows += self._rows([self._read(part) for part in parts])
            return rows

        return look

    def _rows(self, framed: list[Framed]) -> list[Row]:
        answers, novelty = self._readable(framed)
        rows = self.presenter.rows(answers, self._top, self._threshold)
        return [
            row | {name: values[at].item() for name, values in novelty.items()}
            for at, row in enumerate(rows)
        ]

    def _readable(self, framed: list[Framed]) -> Found:
        batches = [np.stack(member) for member in zip(*(x.pixels for x in framed), strict=True)]
        answers, novelty = self._run(batches)
        if self.presenter.locates:
            answers = self.presenter.in_fractions(answers, batches[0], np)
            answers = answers | {PHOTO_SIZE: np.array([each.sides for each in framed])}
        return self.presenter.readable(answers, np), novelty

    def _run(self, batches: list[np.ndarray]) -> Found:
        """Run each member on its own batch."""
        found = [each.run(images) for each, images in zip(self._networks, batches, strict=True)]
        if self._votes is None:
            return found[0]
        votes = self._votes.lined_up([answers["probabilities"] for answers, _ in found], np)
        return {"probabilities": np.mean(votes, 0)}, {}


def _is_one_image(images: Any) -> bool:
    return len(images) == 1 and not has_frames(images[0])
