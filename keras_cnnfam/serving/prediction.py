"""A model's answers for images."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tqdm.auto import tqdm

from keras_cnnfam._support import onednn
from keras_cnnfam._support.errors import UsageError, require_int
from keras_cnnfam.data.decoding import decoded_side
from keras_cnnfam.data.given_images import list_images
from keras_cnnfam.data.inspection import Unreadable, read_each
from keras_cnnfam.formats.loading import ModelLike, open_model
from keras_cnnfam.graph.folding import fold
from keras_cnnfam.graph.tracing import trace
from keras_cnnfam.layers.casting import in_float32
from keras_cnnfam.layers.grouped_conv import is_tensorflow_on_cpu
from keras_cnnfam.serving import detecting
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.tasks.detection.task import MOST_AT_ONCE, Detection
from keras_cnnfam.tasks.framed_model import FramedModel
from keras_cnnfam.tasks.registry import TaskLike, task_of

Row = dict[str, Any]


def predict(
    model: ModelLike,
    images: Any,
    *,
    top: int = 5,
    batch_size: int = 32,
    progress: bool = False,
    task: TaskLike | None = None,
    threshold: float | None = None,
) -> Iterator[Row]:
    """Run a model on images, each resized and cropped as its card says.

    Yields a dict for each image, with the answers of the model's task, and a file's "path" or else
    the image's "index". A classifier gives "labels" and "scores", best first; without class names
    its labels are numbers. A detector also gives "boxes", as xmin, ymin, xmax, ymax in pixels of
    the upright photo. A model of no known task gives "outputs". An unreadable image gives "error".

    Args:
        model: Any Keras model with one image input, or the path of anything that we write.
        images: A file, a folder, encoded bytes, a Pillow image, or an array of one image or a batch
            with pixels in 0..255; or several of those. Folders are searched to any depth.
        top: Labels for each image.
        batch_size: Images that run at once.
        progress: Show a bar on standard error, if that is a terminal.
        task: In place of the one that the model's card names.
        threshold: The least score of a detection. By default the model's own, or else 0.5.
    """
    require_int("top", top)
    require_int("batch_size", batch_size)
    known = task_of(open_model(model), task, logits="linear")
    framed = FramedModel.of(known.model)
    listed = list_images(images, framed.shape[2] or 3)
    if isinstance(known, Detection):
        reader, answer = detecting.reader_and_answerer(known, framed, listed, threshold)
        batch_size = min(batch_size, MOST_AT_ONCE)
    elif threshold is not None:
        raise UsageError(f"threshold is for a detector, and the model's task is {known.name}.")
    else:
        reader, answer = framed_reader(framed, listed), _answerer(known, framed, top)

    def rows() -> Iterator[Row]:
        read = enumerate(read_each(reader, listed))
        while batch := list(itertools.islice(read, batch_size)):
            pixels = [image for _, image in batch if not isinstance(image, Unreadable)]
            answers = iter(answer(pixels) if pixels else ())
            for index, image in batch:
                found = {"error": str(image)} if isinstance(image, Unreadable) else next(answers)
                is_file = isinstance(listed[index], Path)
                yield ({"path": str(listed[index])} if is_file else {"index": index}) | found

    hidden = None if progress else True
    return iter(tqdm(rows(), total=len(listed), unit=" images", leave=False, disable=hidden))


def framed_reader(framed: FramedModel, images: list[Any]) -> Callable[[Any], tf.Tensor]:
    return framed.reader(images, framed.frame, decoded_side(framed.resized_side))


def _answerer(task: Task, framed: FramedModel, top: int) -> Callable[[list[tf.Tensor]], list[Row]]:
    folded = fold(trace(framed.model), bundle_groups=is_tensorflow_on_cpu())

    @tf.function(input_signature=[tf.TensorSpec((None, *framed.shape))], autograph=False)
    def forward(images: tf.Tensor) -> Row:
        found = task.readable(task.answers(in_float32(folded.run(images))))
        return {k: v[:, :top] for k, v in found.items()} if task.class_names else found

    def plain(values: np.ndarray) -> list[Any]:
        return (
            np.vectorize(bytes.decode, "O")(values) if values.dtype == object else values
        ).tolist()

    def answer(images: list[tf.Tensor]) -> list[Row]:
        found = onednn.run_padded(forward, tf.stack(images))
        rows = zip(*(plain(column.numpy()) for column in found.values()), strict=True)
        return [dict(zip(found, row, strict=True)) for row in rows]

    return answer
