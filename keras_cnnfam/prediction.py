"""Labels for image files."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_cnnfam import hardware
from keras_cnnfam.card import View, card_of
from keras_cnnfam.data import views
from keras_cnnfam.data.decoding import UNREADABLE, decode_file, needs_pillow
from keras_cnnfam.data.folders import files_under, has_image_suffix
from keras_cnnfam.errors import UsageError, require_int
from keras_cnnfam.files import PathLike
from keras_cnnfam.graphs import image_shape, without_auxiliary_heads

Row = dict[str, Any]


def predict(
    model: keras.Model,
    images: PathLike | Iterable[PathLike],
    *,
    top: int = 5,
    batch_size: int = 32,
) -> Iterator[Row]:
    """Classify image files, each framed as the model's weights were tested.

    Yields `{"path", "labels", "scores"}` for each, best first, or `{"path", "error"}` for one that
    cannot be read. A model without class names gives its classes' numbers as labels.

    Args:
        model: A classifier of grey or RGB images.
        images: A file or a folder, or several. Folders are searched to any depth.
        top: Labels for each image.
        batch_size: Images that run at once.
    """
    require_int("top", top)
    require_int("batch_size", batch_size)
    if not isinstance(model, keras.Model):
        raise UsageError(f"predict takes a keras.Model, then images; got {type(model).__name__}.")
    card, classifier = card_of(model), without_auxiliary_heads(model)
    height, width, channels = image_shape(classifier)
    if channels not in (1, 3) or [len(output.shape) for output in classifier.outputs] != [2]:
        raise UsageError(f"{model.name} is not a classifier of grey or RGB images.")
    if card is None and None in (height, width):
        raise UsageError(f"{model.name} does not say what size it takes.")
    classes = classifier.outputs[0].shape[-1]
    names = (card and card.class_names) or [str(index) for index in range(classes)]
    frame = _framer(card.view if card else View(height or 0), height, width, channels)
    score = _scorer(classifier)
    files = _list_files([images] if isinstance(images, str | os.PathLike) else images)

    def rows() -> Iterator[Row]:
        for start in range(0, len(files), batch_size):
            read = [(file, _read(file, frame)) for file in files[start : start + batch_size]]
            pixels = [image for _, image in read if not isinstance(image, str)]
            scores = iter(score(pixels) if pixels else ())
            for file, image in read:
                if isinstance(image, str):
                    yield {"path": str(file), "error": image}
                    continue
                row = next(scores)
                best = np.argsort(-row, kind="stable")[:top]
                labels = [names[index] for index in best]
                yield {"path": str(file), "labels": labels, "scores": row[best].tolist()}

    return rows()


def _list_files(paths: Iterable[PathLike]) -> list[Path]:
    files = []
    for given in paths:
        if not isinstance(given, str | os.PathLike):
            raise UsageError("predict takes paths. For arrays, use model.predict.")
        path = Path(given).expanduser()
        found = list(filter(_may_be_image, files_under(path))) if path.is_dir() else [path]
        if not found:
            raise UsageError(f"{path} has no images.")
        files += found
    return files


def _may_be_image(file: Path) -> bool:
    try:
        return has_image_suffix(file) or needs_pillow(file) is not None
    except UNREADABLE:
        return False


def _framer(view: View, height: int | None, width: int | None, channels: int | None) -> Any:
    @tf.function(autograph=False)
    def frame(path: tf.Tensor, with_pillow: tf.Tensor) -> tf.Tensor:
        image = tf.cast(decode_file(path, with_pillow), tf.float32)
        image = tf.image.rgb_to_grayscale(image) if channels == 1 else image
        if height != width:
            return views.resize(image, height or view.size, width or view.size, view.interpolation)
        return views.one_crop(image, view)

    return frame


def _read(file: Path, frame: Any) -> tf.Tensor | str:
    """The framed image, or why there is none."""
    try:
        return frame(tf.constant(os.fsencode(file.absolute())), tf.constant(needs_pillow(file)))
    except UNREADABLE as error:
        return getattr(error, "strerror", None) or str(error)
    except tf.errors.OpError:
        return "the image data is damaged"


def _scorer(classifier: keras.Model) -> Any:
    last = classifier.layers[-1]
    gives_logits = getattr(last, "activation", None) is keras.activations.linear

    @tf.function(autograph=False, reduce_retracing=True)
    def forward(images: tf.Tensor) -> tf.Tensor:
        scores = tf.cast(classifier(images, training=False), tf.float32)
        if gives_logits:
            return tf.nn.softmax(scores) if scores.shape[-1] > 1 else tf.sigmoid(scores)
        return scores

    def score(images: list[tf.Tensor]) -> np.ndarray:
        copies = 2 if len(images) == 1 and hardware.batch_of_one_is_slow() else 1
        return forward(tf.stack(images * copies)).numpy()[: len(images)]

    return score
