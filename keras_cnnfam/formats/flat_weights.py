"""A model with nested blocks that reads and writes the weight files of its flat twin."""

from typing import Any

import keras

from keras_cnnfam._support.files import PathLike
from keras_cnnfam.formats.weight_file import WeightFile
from keras_cnnfam.layers.block import Block, serializable
from keras_cnnfam.layers.nesting import leaf_layers


@serializable
class FlatWeightsModel(keras.Model):
    """Keras keys a `.weights.h5` file by each layer's place, which nesting changes."""

    def __init__(self, inputs: Any, outputs: Any, name: str | None = None, **kwargs: Any) -> None:
        super().__init__(inputs=inputs, outputs=outputs, name=name, **kwargs)

    def save_weights(self, filepath: PathLike, *args: Any, **kwargs: Any) -> None:
        self._flat_twin().save_weights(filepath, *args, **kwargs)

    def load_weights(self, filepath: PathLike, *args: Any, **kwargs: Any) -> None:
        if str(filepath).endswith(".keras"):
            layers = {layer.name: layer for layer in leaf_layers(self) if layer.weights}
            WeightFile(filepath).load_into(self, layers)
        else:
            self._flat_twin().load_weights(filepath, *args, **kwargs)

    def _flat_twin(self) -> keras.Model:
        """Return the model with its blocks laid out flat. It shares the layers and optimiser."""

        def call(layer: Any, *args: Any, **kwargs: Any) -> Any:
            return layer.inline(args[0]) if isinstance(layer, Block) else layer(*args, **kwargs)

        plain = keras.Model(self.input, self.output)
        twin = keras.models.clone_model(plain, clone_function=lambda x: x, call_function=call)
        if getattr(self, "optimizer", None) is not None:
            twin.optimizer = self.optimizer
        return twin
