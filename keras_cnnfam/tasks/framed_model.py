"""How images reach a model. Predicting, evaluating, explaining and serving all agree on it."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import keras
from keras import ops

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.model_input import ModelInput
from keras_cnnfam.data.split import WHITE, Split
from keras_cnnfam.formats.card import Card, View
from keras_cnnfam.formats.describing import describe
from keras_cnnfam.graph.wiring import image_shape, without_auxiliary_heads

if TYPE_CHECKING:
    from keras_cnnfam.data.views import Framing


@dataclass(frozen=True)
class FramedModel(ModelInput):
    """A model without its auxiliary heads, and its input."""

    model: keras.Model

    @classmethod
    def of(cls, model: keras.Model, view: View | None = None) -> Self:
        """Pair a model with its view. `view` replaces the model's own framing, and its size."""
        height, width, channels = image_shape(model)
        if view is not None:
            height, width = view.size, view.width or view.size
        elif card := describe(model):
            view = card.view
        else:
            raise UsageError(
                f"{model.name} takes any size, and does not say which to use. Give a view to "
                "`save` or `export`."
            )
        shape = (height or view.sides[0], width or view.sides[1], channels)
        white = getattr(Card.of(model), "white", None)
        return cls(view, shape, white, without_auxiliary_heads(model))

    def require_channels(self, channels: int) -> None:
        """Refuse images that cannot be given the model's channels. Grey and RGB convert."""
        if self.shape[2] != channels and {self.shape[2], channels} != {1, 3}:
            raise UsageError(f"The model takes {self.shape[2]} channels; the data has {channels}.")

    def prepared(self, split: Split) -> Split:
        """Return the split as the model reads it: at its size, and with its range of pixels."""
        self.require_channels(split.channels)
        if self.white and (split.white > WHITE or hasattr(split, "digests")):
            split = replace(split, white=self.white)
        return split.for_resizing_to(self.resized_side)

    def with_own_channels(self, images: Any) -> Any:
        """Return a backend's images in float32, as grey or RGB to suit the model."""
        images = ops.cast(images, "float32")
        if (images.shape[-1], self.shape[2]) == (3, 1):
            return ops.image.rgb_to_grayscale(images, "channels_last")
        is_grey = (images.shape[-1], self.shape[2]) == (1, 3)
        return ops.concatenate([images] * 3, -1) if is_grey else images

    def read_in_own_channels(self, image: Any) -> Any:
        """Do the same for an image that TensorFlow is reading, whatever the backend."""
        import tensorflow as tf

        image, channels = tf.cast(image, tf.float32), (image.shape[-1], self.shape[2])
        if channels == (3, 1):
            return tf.image.rgb_to_grayscale(image)
        return tf.image.grayscale_to_rgb(image) if channels == (1, 3) else image

    @property
    def frame(self) -> "Framing":
        """The function that makes one image of any size the model's input."""
        from keras_cnnfam.data import views  # which needs TensorFlow

        return views.Framing(self.fitted_view, self._before_framing)

    def _before_framing(self, image: Any) -> Any:
        import tensorflow as tf

        # Bytes stay bytes where they can, since they are resized as Pillow resizes them.
        if image.shape[-1] == self.shape[2]:
            return image
        if (image.shape[-1], self.shape[2]) == (1, 3):
            return tf.image.grayscale_to_rgb(image)
        return self.read_in_own_channels(image)
