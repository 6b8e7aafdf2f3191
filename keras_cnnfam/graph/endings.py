"""What a model's last layers do, which tells probabilities from logits without seeing a number."""

from typing import Any

import keras
from keras import layers

from keras_cnnfam.formats.exported import Exported
from keras_cnnfam.graph.wiring import functional_view
from keras_cnnfam.layers import cpu_conv

MEAN_PROBABILITIES = "mean_probabilities"  # the name of our own ensemble's last layer

_SQUASHES = {keras.activations.softmax: "softmax", keras.activations.sigmoid: "sigmoid"}
# They leave probabilities probabilities, and logits logits.
_TRANSPARENT = (
    *(layers.Activation, layers.Identity, layers.Dropout, layers.Flatten, layers.Reshape),
    *(layers.GlobalAveragePooling2D, layers.AveragePooling2D),
)
_TRANSPARENT_OPS = ("Identity", "Cast", "Reshape", "Squeeze", "Mean", "AvgPool")
_OP_ENDINGS = {"Softmax": "softmax", "Sigmoid": "sigmoid", "BiasAdd": "linear", "MatMul": "linear"}


def ending(model: keras.Model) -> str:
    """Return how a model of one output ends.

    That is "softmax" or "sigmoid"; "logits", for our own classifier without its activation;
    "linear", for any other dense or convolutional layer without one; or "other".
    """
    model = functional_view(model)
    if isinstance(last := model.operations[-1], layers.Average):  # an ensemble
        if last.name == MEAN_PROBABILITIES:
            return "softmax"
        each = {ending(keras.Model(model.inputs, vote)) for vote in last.input}
        return each.pop() if each in ({"softmax"}, {"sigmoid"}) else "other"
    for operation in _backwards(model):
        if isinstance(operation, Exported):
            return "softmax" if operation.names == ["probabilities"] else "other"
        if squashing := squashing_of(operation):
            return squashing
        if getattr(operation, "activation", None) not in (None, keras.activations.linear):
            return "other"
        if isinstance(operation, layers.Activation) and operation.name.endswith("predictions"):
            return "logits"
        if type(operation) in (layers.Dense, layers.Conv2D, cpu_conv.Conv2D):
            return "linear"
        if not isinstance(operation, _TRANSPARENT):
            break
    return _ending_of_graph(model)


def squashing_of(operation: Any) -> str | None:
    """Return "softmax" or "sigmoid" for a layer or bare op that ends in one."""
    if (kind := type(operation).__name__) in ("Softmax", "Sigmoid"):
        return kind.lower()
    return _SQUASHES.get(getattr(operation, "activation", None))


def _backwards(model: keras.Model) -> list[Any]:
    """Return the operations from last to first, with a nested model's in its place."""
    if not getattr(model, "inputs", None):
        return [model]
    return [
        inner
        for operation in reversed(functional_view(model).operations)
        for inner in (_backwards(operation) if isinstance(operation, keras.Model) else [operation])
    ]


def _ending_of_graph(model: keras.Model) -> str:
    """Look inside layers that we do not know, such as a `Lambda` or the user's own."""
    if keras.config.backend() != "tensorflow":
        return "other"
    import tensorflow as tf

    forward = tf.function(lambda images: model(images, training=False), autograph=False)
    spec = tf.TensorSpec(model.inputs[0].shape, model.inputs[0].dtype)
    op = forward.get_concrete_function(spec).outputs[0].op
    while op.type in _TRANSPARENT_OPS:
        op = op.inputs[0].op
    return _OP_ENDINGS.get(op.type, "other")
