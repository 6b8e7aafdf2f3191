"""The task of a student that copies any vectors."""

from typing import Any

import keras

from keras_cnnfam.tasks.embedding.answers import Vectors
from keras_cnnfam.tasks.embedding.task import Embedding
from keras_cnnfam.tasks.heads import pooled_dense
from keras_cnnfam.tasks.imitation import Distance
from keras_cnnfam.tasks.presenter import Presenter


class CopiedVectors(Distance, is_a_part=True):
    """Its model opens as an embedding model."""

    name = outputs = Embedding.name

    def adopt(self, model: keras.Model) -> None:
        self.model, self._width = model, model.outputs[0].shape[-1]

    def head(self, features: keras.KerasTensor) -> Any:
        # From zero, so that the first steps do not wreck the body to undo a random head.
        return pooled_dense(features, self._width, "embedding", kernel_initializer="zeros")

    def presenter(self) -> Presenter:
        return Vectors(self)
