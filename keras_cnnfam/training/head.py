"""A good start for a new classifier layer on a pretrained body, from one pass over the images.

Linear discriminant analysis does at once what gradient descent needs ten epochs for, needs no rate
that suits the body's scale, and keeps only sums in memory.
"""

from collections.abc import Callable, Iterator

import keras
import numpy as np
import tensorflow as tf

from keras_cnnfam.card import View
from keras_cnnfam.data.batches import evaluation_batches
from keras_cnnfam.data.split import Split
from keras_cnnfam.errors import UsageError
from keras_cnnfam.graphs import without_auxiliary_heads

# (features as images x positions x channels, one-hot labels)
Batches = Iterator[tuple[np.ndarray, np.ndarray]]

_TEMPERATURES = np.geomspace(0.003, 3, 46)
_BATCH_SIZE = 16


def head_layer(model: keras.Model) -> keras.Layer:
    head = [layer for layer in without_auxiliary_heads(model).layers if layer.weights][-1]
    kernel_shape = tuple(getattr(head, "kernel", np.empty(0)).shape)
    if kernel_shape[:-2] not in ((), (1, 1)) or not getattr(head, "use_bias", False):
        raise UsageError(f"{model.name} has no linear head. Set transfer.head_fraction=0.")
    return head


def fit_head(
    model: keras.Model, view: View, train: Split, validation: Split, is_balanced: bool
) -> None:
    """`validation` sets the head's confidence. `is_balanced` ignores how common a class is."""
    head = head_layer(model)
    read = _feature_reader(keras.Model(model.input, head.input), view)
    kernel, bias, counts = _discriminants(read(train))
    prior = np.zeros(len(counts)) if is_balanced else np.log(counts / counts.mean())

    losses, spread = np.zeros(len(_TEMPERATURES)), 0.0
    # Platt's smoothing, or a faultless validation set would call for infinite confidence.
    smoothing = 1 / (len(validation) + 2)
    for features, targets in read(validation):
        scores = features @ kernel + bias
        spread = max(spread, scores.std())
        logits = _TEMPERATURES[:, None, None] * scores.mean(axis=1) + prior
        targets = targets * (1 - smoothing) + smoothing / len(counts)
        losses -= (targets * tf.nn.log_softmax(logits).numpy()).sum(axis=(1, 2))
    temperature = _TEMPERATURES[losses.argmin()]
    if len(head.kernel.shape) > 2:
        # A ReLU may follow a convolutional head. Raising all scores alike keeps them clear of it.
        bias = bias + 2 * spread
    head.set_weights(
        [(temperature * kernel).reshape(head.kernel.shape), temperature * bias + prior]
    )


def _feature_reader(body: keras.Model, view: View) -> Callable[[Split], Batches]:
    @tf.function(input_signature=[tf.TensorSpec(body.input.shape)], autograph=False)
    def extract(images: tf.Tensor) -> tf.Tensor:
        features = tf.cast(body(images, training=False), tf.float32)
        return tf.reshape(features, (tf.shape(images)[0], -1, features.shape[-1]))

    def read(split: Split) -> Batches:
        batches = evaluation_batches(split.for_resizing_to(view.resize), view, _BATCH_SIZE)
        for images, targets in batches:
            yield extract(images).numpy().astype(np.float64), targets.numpy().astype(np.float64)

    return read


def _discriminants(batches: Batches) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The kernel, the bias, and each class's count."""
    counts, sums, products = np.zeros(()), np.zeros(()), np.zeros(())
    for features, targets in batches:
        pooled = features.mean(axis=1)
        counts, sums = counts + targets.sum(axis=0), sums + targets.T @ pooled
        products = products + pooled.T @ pooled
    images, width, counts = counts.sum(), len(products), np.maximum(counts, 0.5)
    means = sums / counts[:, None]
    within = (products - means.T @ sums) / images
    # The floor is for one image a class, which leaves no spread within classes to measure.
    variance = max(np.trace(within), 0.01 * np.trace(products) / images, 1e-12) / width
    shrinkage = width / (width + images)
    covariance = (1 - shrinkage) * within + shrinkage * variance * np.eye(width)
    centre = means.mean(axis=0)
    kernel = np.linalg.solve(covariance, (means - centre).T)
    bias = -0.5 * np.sum((means + centre) * kernel.T, axis=1)
    return kernel, bias - bias.mean(), counts
