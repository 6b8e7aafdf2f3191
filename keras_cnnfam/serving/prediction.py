"""A model's answers for image files."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tqdm.auto import tqdm

from keras_cnnfam._support import onednn
from keras_cnnfam._support.errors import UsageError, require_int
from keras_cnnfam._support.files import PathLike
from keras_cnnfam.data.decoding import decoded_side
from keras_cnnfam.data.inspection import Unreadable, image_reader, read_each
from keras_cnnfam.data.listing import files_under
from keras_cnnfam.data.pillow_decoding import may_be_image
from keras_cnnfam.graph.folding import fold
from keras_cnnfam.graph.tracing import trace
from keras_cnnfam.layers.grouped_conv import is_tensorflow_on_cpu
from keras_cnnfam.tasks.base import Task, in_float32
from keras_cnnfam.tasks.framed_model import FramedModel
from keras_cnnfam.tasks.registry import TaskLike, task_of

Row = dict[str, Any]


def predict(
    model: keras.Model,
    images: PathLike | Iterable[PathLike],
    *,
    top: int = 5,
    batch_size: int = 32,
    progress: bool = False,
    task: TaskLike | None = None,
) -> Iterator[Row]:
    """Run a model on image files, each framed as its weights were tested.

    Yields a dict for each file, with its "path" and the answers of the model's task. A classifier
    gives "labels" and "scores", best first; without class names its labels are numbers. A model of
    no known task gives "outputs". A file that cannot be read gives "error".

    Args:
        model: A model of grey or RGB images.
        images: A file or a folder, or several. Folders are searched to any depth.
        top: Labels for each image.
        batch_size: Images that run at once.
        progress: Show a bar on standard error, if that is a terminal.
        task: In place of the one that the model's card names.
    """
    require_int("top", top)
    require_int("batch_size", batch_size)
    known, framed = task_of(model, task, logits="linear"), FramedModel.of(model)
    reader, answer = framed_reader(framed), _answerer(known, framed, top)
    files = _list_files([images] if isinstance(images, str | os.PathLike) else images)

    def rows() -> Iterator[Row]:
        read = zip(files, read_each(reader, files), strict=True)
        while batch := list(itertools.islice(read, batch_size)):
            pixels = [image for _, image in batch if not isinstance(image, Unreadable)]
            answers = iter(answer(pixels) if pixels else ())
            for file, image in batch:
                found = {"error": str(image)} if isinstance(image, Unreadable) else next(answers)
                yield {"path": str(file), **found}

    hidden = None if progress else True
    return iter(tqdm(rows(), total=len(files), unit=" images", leave=False, disable=hidden))


def framed_reader(framed: FramedModel) -> Callable[[Path], tf.Tensor]:
    framed.require_channels(3)
    return image_reader(framed.frame, decoded_side(framed.resized_side))


def _list_files(paths: Iterable[PathLike]) -> list[Path]:
    files = []
    for given in paths:
        if not isinstance(given, str | os.PathLike):
            raise UsageError("predict takes paths. For arrays, use model.predict.")
        path = Path(given).expanduser()
        found = list(filter(may_be_image, files_under(path))) if path.is_dir() else [path]
        if not found:
            raise UsageError(f"{path} has no images.")
        files += found
    return files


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
