"""Labels for image files."""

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
from keras_cnnfam.tasks.framed_model import Classifier

Row = dict[str, Any]


def predict(
    model: keras.Model,
    images: PathLike | Iterable[PathLike],
    *,
    top: int = 5,
    batch_size: int = 32,
    progress: bool = False,
) -> Iterator[Row]:
    """Classify image files, each framed as the model's weights were tested.

    Yields `{"path", "labels", "scores"}` for each, best first, or `{"path", "error"}` for one that
    cannot be read. A model without class names gives its classes' numbers as labels.

    Args:
        model: A classifier of grey or RGB images.
        images: A file or a folder, or several. Folders are searched to any depth.
        top: Labels for each image.
        batch_size: Images that run at once.
        progress: Show a bar on standard error, if that is a terminal.
    """
    require_int("top", top)
    require_int("batch_size", batch_size)
    classifier = Classifier.of(model)
    classifier.require_photos()
    names, score = classifier.class_names, _scorer(classifier)
    files = _list_files([images] if isinstance(images, str | os.PathLike) else images)

    def rows() -> Iterator[Row]:
        read = zip(files, read_each(framed_reader(classifier), files), strict=True)
        while batch := list(itertools.islice(read, batch_size)):
            pixels = [image for _, image in batch if not isinstance(image, Unreadable)]
            scores = iter(score(pixels) if pixels else ())
            for file, image in batch:
                if isinstance(image, Unreadable):
                    yield {"path": str(file), "error": str(image)}
                    continue
                row = next(scores)
                best = np.argsort(-row, kind="stable")[:top]
                labels = [names[index] for index in best]
                yield {"path": str(file), "labels": labels, "scores": row[best].tolist()}

    hidden = None if progress else True
    return iter(tqdm(rows(), total=len(files), unit=" images", leave=False, disable=hidden))


def framed_reader(classifier: Classifier) -> Callable[[Path], tf.Tensor]:
    return image_reader(classifier.frame, decoded_side(classifier.resized_side))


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


def _scorer(classifier: Classifier) -> Callable[[list[tf.Tensor]], np.ndarray]:
    folded = fold(trace(classifier.model), bundle_groups=is_tensorflow_on_cpu())

    @tf.function(input_signature=[tf.TensorSpec((None, *classifier.shape))], autograph=False)
    def forward(images: tf.Tensor) -> tf.Tensor:
        return classifier.probabilities(folded.run(images))

    def score(images: list[tf.Tensor]) -> np.ndarray:
        copies = 2 if len(images) == 1 and onednn.batch_of_one_is_slow() else 1
        return forward(tf.stack(images * copies)).numpy()[: len(images)]

    return score
