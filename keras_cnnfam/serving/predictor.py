"""A model that is opened and traced once, and then answers for any images."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tqdm.auto import tqdm

from keras_cnnfam._support import onednn
from keras_cnnfam._support.errors import UsageError, require_choice, require_int, require_number
from keras_cnnfam.data import decoding
from keras_cnnfam.data.exclusion import Globs, as_globs
from keras_cnnfam.data.given_images import (
    Frame,
    any_image_reader,
    list_as_they_come,
    list_images,
    with_frames,
)
from keras_cnnfam.data.inspection import Unreadable, read_each
from keras_cnnfam.data.passes import make_pass
from keras_cnnfam.data.split import Example, Split, TestPass
from keras_cnnfam.layers.backends import (
    is_tensorflow,
    keep_tensorflow_off_the_gpu,
    on_arrays,
    to_arrays,
)
from keras_cnnfam.layers.cpu_conv import is_tensorflow_on_cpu
from keras_cnnfam.serving.ensembles import Ensemble
from keras_cnnfam.serving.opening import Models, open_models
from keras_cnnfam.tasks.folded import Folded
from keras_cnnfam.tasks.framed_model import FramedModel
from keras_cnnfam.tasks.presenter import PHOTO_SIZE, Row
from keras_cnnfam.tasks.registry import TaskLike, task_of


class Predictor:
    """A model made ready to answer quickly, again and again.

    Call it on one image, or `map` it over many. The answers are those of `predict`. It copies
    weights from the model, so make a new one after training that model further.

    Args:
        model: Any Keras model with one image input, the path of anything that we write, or a
            pretrained name; or several classifiers with the same classes, whose probabilities are
            averaged.
        precision: "float32", which is the only one so far.
        top: For a classifier: how many labels to give.
        threshold: The least score of a box or tag, or of a classifier's positive classes together.
            By default the model's own, or else 0.5.
        positive: For a classifier: the classes to call positive, in place of the model's own.
        task: The task to read the outputs as, in place of the one that the model's card names.
        batch_size: Images that `map` runs at once.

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
        require_choice("precision", precision, ("float32",))
        require_int("top", top)
        require_int("batch_size", batch_size)
        keep_tensorflow_off_the_gpu()
        self._tasks = [task_of(each, task, logits="linear") for each in open_models(model)]
        self._ensemble = Ensemble.of_classifiers(self._tasks) if len(self._tasks) > 1 else None
        self.task = self._tasks[0]
        self.presenter = self.task.presenter()
        if threshold is not None:
            require_number("threshold", threshold, at_least=0, at_most=1)
        self.presenter.aim(positive, threshold, is_mean=self._ensemble is not None)
        self._top, self._threshold = top, threshold

        self._members = [FramedModel.of(each.model) for each in self._tasks]
        self.channels = self._members[0].shape[2] or 3
        self._is_ragged = not all(all(member.shape[:2]) for member in self._members)
        self._batch_size = min(batch_size, self.presenter.most_at_once or batch_size)
        self._readers = [member.reader(self.presenter.locates) for member in self._members]
        whole = decoding.FULL_SIZE, self._members[0].white
        self._read_whole = any_image_reader(tf.identity, *whole)
        self._networks = [
            Folded(each.model, member.model, is_tensorflow_on_cpu())
            for each, member in zip(self._tasks, self._members, strict=True)
        ]
        self._traced: dict[int | None, Any] = {}  # by the size of batch, or None for any

    def __call__(self, image: Any) -> Row:
        """Answer for one image.

        Args:
            image: A file, encoded bytes, a Pillow image, or an array with pixels in 0..255.

        Returns:
            The dict that `predict` yields for it.
        """
        listed = with_frames(list_images(image, self.channels))
        if len(listed) != 1:
            raise UsageError(f"A predictor takes one image; got {len(listed)}. Use its `map`.")
        return next(self._rows([listed]))

    def map(self, images: Any, *, progress: bool = False, exclude: Globs = ()) -> Iterator[Row]:
        """Answer for many images, in order.

        Lists, arrays and folders run in batches. A generator or a camera is asked for an item only
        when every earlier one has been answered, so it may be endless.

        Args:
            images: As for `predict`.
            progress: Show a bar on standard error, if that is a terminal.
            exclude: Globs of files and folders to pass over, such as "*_mask.png".

        Returns:
            An iterator of the dicts that `predict` yields.
        """
        groups, count = list_as_they_come(images, self.channels, as_globs(exclude))
        if self._answers_each_frame:
            groups = map(with_frames, groups)
        hidden = None if progress else True
        rows = self._rows(groups)
        return iter(tqdm(rows, total=count, unit=" images", leave=False, disable=hidden))

    def _test_pass(self, split: Split) -> TestPass:
        """Wire `evaluate`'s plain pass over a split, for a predictor of one model."""
        (member,) = self._members

        def run(batch: Example) -> Example:
            answers, outputs, _ = onednn.run_padded(self._answers, [batch["image"]])
            return answers | {"outputs": outputs}

        return make_pass(
            member.prepared(split),
            member.frame,
            run,
            self._batch_size,
            self.task.model,
            keeps_images=not self._is_ragged,
            is_ragged=self._is_ragged,
        )

    def _answers(self, batches: list[tf.Tensor]) -> tuple[Example, Any, Example]:
        """Return the answers, the outputs and the novelty, from a batch for each member."""
        found = [network(images) for network, images in zip(self._networks, batches, strict=True)]
        if self._ensemble:
            mean = self._ensemble.mean_of_outputs([outputs for outputs, _ in found])
            return {"probabilities": mean}, mean, {}
        outputs, novelty = found[0]
        return self.presenter.in_fractions(self.task.answers(outputs), batches[0]), outputs, novelty

    def _plain_answers(self, batches: list[Any]) -> tuple[Example, Example]:
        answers, _, novelty = self._answers(batches)
        return answers, novelty

    def _forward(self, batch_size: int | None) -> Any:
        """Return the function from batches to their readable answers and their novelty."""
        if batch_size in self._traced:
            return self._traced[batch_size]
        answer: Any = self._plain_answers
        if not is_tensorflow():
            answer = on_arrays(answer, [task.model for task in self._tasks])

        def forward(batches: list[tf.Tensor]) -> tuple[Example, Example]:
            answers, novelty = answer(batches)
            return self.presenter.readable(answers), novelty

        self._traced[batch_size] = forward
        if is_tensorflow():
            specs = [tf.TensorSpec((batch_size, *member.shape)) for member in self._members]
            function = tf.function(forward, autograph=False)
            self._traced[batch_size] = function.get_concrete_function(specs)
        return self._traced[batch_size]

    def _rows(self, groups: Iterable[list[Any]]) -> Iterator[Row]:
        """Yield a row for each image of some lists. No batch spans two lists."""
        answered = (pair for images in groups for pair in self._answered(images))
        for index, (image, answer) in enumerate(answered):
            place: Row = {"path": str(image)} if isinstance(image, Path) else {"index": index}
            if isinstance(image, Frame):
                place = {"path": str(image.path), "frame": image.number}
            yield place | answer

    def _answered(self, images: list[Any]) -> Iterator[tuple[Any, Row]]:
        read = read_each(lambda image: [reader(image) for reader in self._readers], images)
        pairs = zip(images, read, strict=True)
        while batch := list(itertools.islice(pairs, 1 if self._is_ragged else self._batch_size)):
            framed = [each for _, each in batch if not isinstance(each, Unreadable)]
            rows = iter(self._run(framed, is_alone=len(images) == 1) if framed else ())
            for image, each in batch:
                if isinstance(each, Unreadable):
                    yield image, {"error": str(each)}
                elif self.presenter.locates:
                    sides, look = tuple(each[0][1].numpy().tolist()), self._looking_at(image)
                    yield image, self.presenter.look_closer(next(rows), sides, look)
                else:
                    yield image, next(rows)

    def _looking_at(self, image: Any) -> Callable[[np.ndarray], list[Row]]:
        """Return a function that answers for windows of an image, which it decodes if called."""
        decode = functools.cache(lambda: self._read_whole(image).numpy())

        def look(windows: np.ndarray) -> list[Row]:
            rows = []
            for some in np.array_split(windows, -(-len(windows) // self._batch_size)):
                parts = [decode()[y0:y1, x0:x1] for x0, y0, x1, y1 in some.tolist()]
                framed = [[self._readers[0](part)] for part in parts]
                rows += self._run(framed, is_alone=False)
            return rows

        return look

    def _run(self, framed: list[Any], is_alone: bool) -> list[Row]:
        """Return each image's row. It comes as its pixels and its size, for every member."""
        by_member = list(zip(*framed, strict=True))
        batches = [tf.stack([pixels for pixels, _ in member]) for member in by_member]
        # A lone image has a graph of its own, since the forms that suit a batch are slower on one.
        forward = self._forward(onednn.fewest_images() if is_alone else None)
        answers, novelty = to_arrays(onednn.run_padded(forward, batches))
        if self.presenter.locates:
            answers[PHOTO_SIZE] = np.stack([size for _, size in by_member[0]])
        rows = self.presenter.rows(answers, self._top, self._threshold)
        return [
            row | {name: values[at].item() for name, values in novelty.items()}
            for at, row in enumerate(rows)
        ]
