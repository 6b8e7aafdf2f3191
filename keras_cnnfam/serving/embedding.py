"""Unit vectors for images, from any classifier or embedding model."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from keras_cnnfam._support.errors import UsageError, require_int
from keras_cnnfam._support.files import locate
from keras_cnnfam.applications.by_name import create_model
from keras_cnnfam.data.given_images import list_images
from keras_cnnfam.data.inspection import Unreadable
from keras_cnnfam.formats.loading import ModelLike, open_model
from keras_cnnfam.serving.prediction import answered, array_answerer, framed_reader
from keras_cnnfam.tasks.embedding.scores import unit
from keras_cnnfam.tasks.embedding.task import Embedding
from keras_cnnfam.tasks.framed_model import FramedModel
from keras_cnnfam.tasks.registry import task_of
from keras_cnnfam.zoo.variants import VARIANTS


def embed(
    model: ModelLike, images: Any, *, batch_size: int = 32, progress: bool = False
) -> np.ndarray:
    """Turn images into vectors, which are close for images that are alike.

    A classifier needs no training for this: its vector is what its last layer reads.

    Args:
        model: An embedding model, classifier or backbone; its path; or a pretrained name, such as
            "resnet18".
        images: As for `predict`. A folder's come in the order of their sorted paths.
        batch_size: Images that run at once.
        progress: Show a bar on standard error, if that is a terminal.

    Returns:
        An array with a row of length 1 for each image. The dot product of two rows is their cosine.

    Raises:
        UsageError: If an image cannot be read, since the rows would no longer line up.

    Example:
        vectors = cf.embed("run", "photos")
        print(vectors @ vectors[0])
    """
    require_int("batch_size", batch_size)
    embedder = Embedder(model)
    listed = embedder.listed(images)
    vectors = np.zeros((len(listed), embedder.width), np.float32)
    for index, found in enumerate(embedder.vectors(listed, batch_size, progress)):
        if isinstance(found, Unreadable):
            name = listed[index] if isinstance(listed[index], Path) else f"image {index}"
            raise UsageError(f"Cannot read {name}: {found}.")
        vectors[index] = found
    return vectors


class Embedder:
    """`threshold` is the model's least cosine for one identity, if it has one."""

    def __init__(self, model: ModelLike) -> None:
        task: Any = task_of(open_model(_pretrained(model)), Embedding)
        self._framed, self.threshold = FramedModel.of(task.model), task.threshold
        self._answer = array_answerer(task, self._framed)
        self.width = task.model.outputs[0].shape[-1]

    def listed(self, images: Any) -> list[Any]:
        return list_images(images, self._framed.shape[2] or 3)

    def vectors(
        self, listed: list[Any], batch_size: int = 32, progress: bool = False
    ) -> Iterator[np.ndarray | Unreadable]:
        def answer(pixels: list[Any]) -> np.ndarray:
            if not np.isfinite(found := self._answer(pixels)["embedding"]).all():
                raise UsageError("The model gives NaN or infinite outputs. Is it trained?")
            return unit(found)

        return answered(listed, framed_reader(self._framed, listed), answer, batch_size, progress)


def _pretrained(model: ModelLike) -> ModelLike:
    if not isinstance(model, str) or os.sep in model or locate(model).exists():
        return model
    name, _, tag = model.lower().partition(".")
    if name not in VARIANTS or tag in ("keras", "cnnz", "tflite", "onnx"):
        return model
    return create_model(model, **{} if tag or VARIANTS[name].builder else {"weights": "imagenet"})
