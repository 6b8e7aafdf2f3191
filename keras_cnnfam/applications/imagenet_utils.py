"""`preprocess_input` and `decode_predictions`, which every family module offers."""

from typing import Any, TypeVar

import keras
import numpy as np

from keras_cnnfam._support.errors import UsageError, require_int
from keras_cnnfam.zoo.catalogue import imagenet_classes

__all__ = ["decode_predictions", "preprocess_input"]

Images = TypeVar("Images")


def preprocess_input(x: Images, data_format: str | None = None, mode: str = "caffe") -> Images:
    """Return the images as they are. Our models take pixels in 0..255, and normalise them.

    It exists so that code written for `keras.applications` runs unchanged.

    Args:
        x: Images.
        data_format: Ignored.
        mode: Ignored.

    Returns:
        `x`.

    Example:
        images = cf.applications.resnet.preprocess_input(np.zeros((2, 224, 224, 3)))
    """
    return x


def decode_predictions(preds: Any, top: int = 5) -> list[list[tuple[str, str, float]]]:
    """Name the best classes in ImageNet scores. It works offline.

    Args:
        preds: Scores of shape (images, 1000).
        top: How many classes to give for each image.

    Returns:
        For each image, a list of (WordNet id, name, score), best first.

    Example:
        print(cf.applications.resnet.decode_predictions(np.eye(1000)[[281]], top=1))
    """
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
