"""Opening whatever holds a Keras model of ours."""

import keras

from keras_cnnfam._support.files import PathLike, locate, reaching
from keras_cnnfam.formats import cnnz, flat_weights  # noqa: F401  (registers a model class)
from keras_cnnfam.formats.keras_file import MODEL_FILE, read_model


def load(path: PathLike) -> keras.Model:
    """Open a `.keras` or `.cnnz` file, or the folder that a command wrote one in.

    It is opened in Keras's safe mode, with its card and our fast layers.
    """
    file = locate(path)
    with reaching(file):
        if file.is_dir():
            file /= cnnz.MODEL_FILE if (file / cnnz.MODEL_FILE).exists() else MODEL_FILE
    return read_model(file)
