"""Opening whatever holds a Keras model of ours."""

import os
from collections.abc import Callable
from typing import TypeAlias

import keras

from keras_cnnfam._support.buffers import reusing_buffers
from keras_cnnfam._support.files import PathLike, locate, reaching
from keras_cnnfam.formats import cnnz, flat_weights  # noqa: F401  (registers a model class)
from keras_cnnfam.formats.card import Card, attach_card
from keras_cnnfam.formats.describing import with_inputs
from keras_cnnfam.formats.export_files import find_export
from keras_cnnfam.formats.exported import read_export
from keras_cnnfam.formats.keras_file import MODEL_FILE, read_model, with_images_of_its_run

ModelLike: TypeAlias = keras.Model | PathLike | Callable[[], keras.Model]


@reusing_buffers()
def load(path: PathLike) -> keras.Model:
    """Open a model that this package or Keras wrote. No code from the file is ever run.

    Args:
        path: A `.keras` or `.cnnz` file, or the folder that a command wrote one in. A SavedModel,
            `.tflite` or `.onnx` file from `export` opens too, as a model that can be run but has no
            layers.

    Returns:
        The Keras model, with its card and our fast layers.

    Example:
        model = cf.load("run")
    """
    file = locate(path)
    with reaching(file):
        export = find_export(file)
        if export:
            model = read_export(export)
            card = Card.of(model)
            attach_card(model, card and with_images_of_its_run(card, export))
            return model
        if file.is_dir():
            file /= cnnz.MODEL_FILE if (file / cnnz.MODEL_FILE).exists() else MODEL_FILE
    return read_model(file)


def open_model(model: ModelLike) -> keras.Model:
    """Return a model that has `inputs`, from any model, its path, or a function that builds it."""
    if isinstance(model, str | os.PathLike):
        model = load(model)
    elif callable(model) and not isinstance(model, keras.Layer):
        model = model()
    return with_inputs(model)
