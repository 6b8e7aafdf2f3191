"""`preprocess_input` and `decode_predictions`, which every family module offers."""

from typing import Any, TypeVar

import keras
import numpy as np

from keras_cnnfam._support.errors import UsageError, require_int
from keras_cnnfam.zoo.catalogue import imagenet_classes

Images = TypeVar("Images")


def preprocess_input(x: Images, data_format: str | None = None) -> Images:
    """Return `x` as it is: the models take pixels in 0..255 and normalise them in the graph."""
    return x


def decode_predictions(preds: Any, top: int = 5) -> list[list[tuple[str, str, float]]]:
    """The best `top` (WordNet id, name, score) for each row of ImageNet scores. Works offline."""
    require_int("top", top)
    classes = imagenet_classes()
    scores = keras.ops.convert_to_numpy(preds)
    if scores.ndim != 2 or scores.shape[1] != len(classes):
        raise UsageError(
            f"decode_predictions takes ImageNet scores of shape (images, {len(classes)}); "
            f"got {scores.shape}."
        )
    return [
        [
            (classes[index][0], classes[index][1].replace(" ", "_"), float(row[index]))
            for index in np.argsort(-row, kind="stable")[:top]
        ]
        for row in scores
    ]
