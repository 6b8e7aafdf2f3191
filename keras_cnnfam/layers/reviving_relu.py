"""A ReLU for class scores, which must not stay at zero for good."""

from typing import Any

import keras
from keras import ops

from keras_cnnfam._support import onednn
from keras_cnnfam.layers.stand_in import stand_in


@stand_in
class ReLU(keras.layers.ReLU):
    """A plain ReLU whose gradient also reaches a negative input when the loss wants it higher.

    Behind a plain ReLU, a class whose score is negative for every image never learns again.
    """

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        return (
            _reviving_relu(inputs) if training and not onednn.is_stock() else super().call(inputs)
        )


def _reviving_relu(inputs: Any) -> Any:
    @ops.custom_gradient
    def relu(x: Any) -> tuple[Any, Any]:
        def gradient(*args: Any, upstream: Any = None) -> Any:
            # The Torch backend passes it by keyword.
            upstream = args[0] if upstream is None else upstream
            return ops.where(x > 0, upstream, ops.minimum(upstream, 0))

        return ops.relu(x), gradient

    return relu(inputs)
