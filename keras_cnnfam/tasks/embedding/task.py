"""Learning given vectors, such as a teacher's embeddings, by squared distance."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.split import Example, Split
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.tasks.scoring import Collected, Evaluator, Figures, Score


class Embedding(Task):
    """A batch's "target" holds the vectors."""

    name = outputs = "embedding"
    score = Score("explained_variance", is_fraction=True)
    evaluator_reads_images = False

    def __init__(self, width: int = 0) -> None:
        self._width = width

    def load_data(self, settings: Any) -> Any:
        raise UsageError("An embedding model learns from a teacher, and is scored against it.")

    def head(self, features: keras.KerasTensor) -> Any:
        pooled = keras.layers.GlobalAveragePooling2D("channels_last", name="avg_pool")(features)
        # From zero, so that the first steps do not wreck the body to undo a random head.
        return keras.layers.Dense(self._width, kernel_initializer="zeros", name="embedding")(pooled)

    def losses(self, batch: Example, outputs: Any) -> Figures:
        return {"distance": ops.sum(ops.square(batch["target"] - outputs), -1)}

    def evaluator(self, split: Split) -> Evaluator:
        def score(wanted: np.ndarray, found: np.ndarray) -> Figures:
            distance = float(np.square(wanted - found).sum(-1).mean())
            spread = max(float(wanted.var(axis=0).sum()), 1e-30)
            return {"loss": distance, self.score.name: 1 - distance / spread}

        return Collected("outputs", score)

    def readable(self, answers: Example) -> Example:
        return {"embedding": answers["outputs"]}
