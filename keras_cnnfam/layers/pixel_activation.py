"""The last layer of a network that answers for each pixel."""

from typing import Any

import keras

from keras_cnnfam.layers.block import serializable


@serializable
class PixelActivation(keras.layers.Activation):
    """On PyTorch, Keras's sparse cross-entropy has a gradient only if each class's map is whole."""

    def call(self, inputs: Any) -> Any:
        outputs = super().call(inputs)
        if keras.config.backend() != "torch":
            return outputs
        return outputs.movedim(-1, 1).contiguous().movedim(1, -1)
