"""Unit vectors for images, from any classifier or embedding model."""

from typing import Any

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.exclusion import Globs
from keras_cnnfam.serving.opening import OneModel
from keras_cnnfam.serving.predictor import Framed, Predictor
from keras_cnnfam.task_names import TASK_FOR
from keras_cnnfam.tasks.presenter import Row

TASK = TASK_FOR["identities"]


def embed(
    model: OneModel,
    images: Any,
    *,
    batch_size: int = 32,
    progress: bool = False,
    exclude: Globs = (),
) -> np.ndarray:
    """Turn images into vectors, which are close for images that are alike.

    A classifier needs no training for this: its vector is what its last layer reads.

    Args:
        model: An embedding model, classifier or backbone; its path; or a pretrained name, such as
            "convnext_tiny.fb_in22k", whose vectors suit the most kinds of photo.
        images: As for `predict`. A folder's come in the order of their sorted paths.
        batch_size: Images that run at once.
        progress: Show a bar on standard error, if that is a terminal.
        exclude: Globs of files and folders to pass over, such as "*_mask.png".

    Returns:
        An array with a row of length 1 for each image. The dot product of two rows is their cosine.

    Raises:
        UsageError: If an image cannot be read, since the rows would no longer line up.

    Example:
        vectors = cf.embed("run", "photos")
        print(vectors @ vectors[0])
    """
    embedder, vectors = Embedder(model, batch_size), []
    for row in embedder.map(images, progress=progress, exclude=exclude):
        if "error" in row:
            name = row.get("path") or f"image {row['index']}"
            raise UsageError(f"Cannot read {name}: {row['error']}.")
        vectors.append(row["vector"])
    return np.array(vectors, np.float32).reshape(-1, embedder.width)


class Embedder(Predictor):
    """A predictor whose rows have a "vector", as an array of length 1. A file has one row."""

    _answers_each_frame = False

    def __init__(self, model: Any, batch_size: int = 32) -> None:
        super().__init__(model, task=TASK, batch_size=batch_size)
        self.width = self._networks[0].width
        self.least_cosine = getattr(self.presenter.task, "threshold", None)  # for one identity

    def _rows(self, framed: list[Framed]) -> list[Row]:
        (vectors,) = self._readable(framed)[0].values()
        if not np.isfinite(vectors).all():
            raise UsageError("The model gives NaN or infinite outputs. Is it trained?")
        vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return [{"vector": vector} for vector in vectors]
