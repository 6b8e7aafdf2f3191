"""What predicting, evaluating, explaining and serving must agree on about a model."""

from dataclasses import dataclass
from typing import Self

import keras
import tensorflow as tf
from keras import activations

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data import views
from keras_cnnfam.formats.card import View, card_of
from keras_cnnfam.graph.wiring import Shape, image_shape, without_auxiliary_heads


@dataclass(frozen=True)
class Classifier:
    """A model without its auxiliary heads, and how images reach it and scores leave it."""

    model: keras.Model
    view: View
    shape: Shape  # of a framed image
    given_names: tuple[str, ...] | None

    @classmethod
    def of(cls, model: keras.Model, view: View | None = None) -> Self:
        """`view` replaces the model's own framing, and its size."""
        if not isinstance(model, keras.Model):
            raise UsageError(f"Expected a keras.Model; got {type(model).__name__}.")
        card, served = card_of(model), without_auxiliary_heads(model)
        height, width, channels = image_shape(served)
        if [len(output.shape) for output in served.outputs] != [2]:
            raise UsageError(f"{model.name} is not a classifier: it gives no score for each class.")
        if view is not None:
            height = width = view.size
        elif card is not None:
            view = card.view
        elif height and width:
            view = View(max(height, width))
        else:
            raise UsageError(f"{model.name} does not say what size it takes.")
        shape = (height or view.size, width or view.size, channels)
        return cls(served, view, shape, card.class_names if card else None)

    @property
    def class_names(self) -> tuple[str, ...]:
        """Numbers, for a model without names. A lone output is the second of two classes."""
        count = max(2, self.model.outputs[0].shape[-1])
        return self.given_names or tuple(map(str, range(count)))

    @property
    def resized_side(self) -> int:
        return max(self.view.resize, *(side or 0 for side in self.shape[:2]))

    def require_photos(self) -> None:
        if self.shape[2] not in (1, 3):
            raise UsageError(f"{self.model.name} is not a classifier of grey or RGB images.")

    def with_own_channels(self, image: tf.Tensor) -> tf.Tensor:
        image = tf.cast(image, tf.float32)
        if (image.shape[-1], self.shape[2]) == (3, 1):
            return tf.image.rgb_to_grayscale(image)
        return tf.tile(image, (1, 1, 3)) if (image.shape[-1], self.shape[2]) == (1, 3) else image

    def frame(self, image: tf.Tensor) -> tf.Tensor:
        """One image of any size as the model's input. An oblong input gets all of it, squashed."""
        image, (height, width, _) = self.with_own_channels(image), self.shape
        if height != width:
            return views.resize(image, height, width, self.view.interpolation)
        return views.one_crop(image, self.view)

    def probabilities(self, outputs: tf.Tensor) -> tf.Tensor:
        scores = tf.cast(keras.tree.flatten(outputs)[0], tf.float32)
        last = last_layer(self.model)
        if scores.shape[-1] == 1:
            scores = scores if gives_probabilities(last) else tf.sigmoid(scores)
            return tf.concat([1 - scores, scores], axis=1)
        if gives_probabilities(last):
            return scores
        if hasattr(last, "activation"):
            return tf.nn.softmax(scores)
        # After pooling or reshaping, only the numbers tell probabilities from logits.
        sums_to_one = tf.abs(tf.reduce_sum(scores, 1, keepdims=True) - 1) < 0.01
        is_positive = tf.reduce_all(scores >= 0, 1, keepdims=True)
        return tf.where(sums_to_one & is_positive, scores, tf.nn.softmax(scores))


def last_layer(model: keras.Model) -> keras.Layer:
    while isinstance(model, keras.Model):
        model = model.layers[-1]
    return model


def gives_probabilities(layer: keras.Layer) -> bool:
    squashes = getattr(layer, "activation", None) in (activations.softmax, activations.sigmoid)
    return squashes or isinstance(layer, keras.layers.Softmax)
