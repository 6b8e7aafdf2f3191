"""Measuring BN's statistics on some images, where its moving averages cannot be trusted."""

import functools
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_cnnfam.data.split import IndexedSplit, Split
from keras_cnnfam.formats.card import View
from keras_cnnfam.graph.eager import without_xla
from keras_cnnfam.layers.cpu_conv import is_tensorflow_on_cpu
from keras_cnnfam.training.engine import Engine

_IMAGES = 256
# An eager call keeps every layer's maps to its end, so large images go in small batches.
_BATCH_SIZE, _LARGE_IMAGES_BATCH_SIZE = 64, 16
_LARGE_SIDE = 128
# Tracing takes about as long as so many eager calls.
_MOST_BATCHES_UNTRACED = 3

# A mean and a variance for each layer.
Moments = list[tuple[np.ndarray, np.ndarray]]


def some_batches(
    engine: Engine, split: Split, view: View, large_images: int = _IMAGES
) -> list[np.ndarray]:
    """Return the same few batches of framed images, in which the classes are mixed.

    `large_images` is how many to take if they are large.
    """
    is_large = view.size >= _LARGE_SIDE
    count = large_images if is_large else _IMAGES
    if isinstance(split, IndexedSplit):
        split = split.only(np.random.RandomState(0).permutation(len(split))[:count])
    images = next(iter(engine.sample(split, view)))[:count]
    batch_size = _LARGE_IMAGES_BATCH_SIZE if is_large else _BATCH_SIZE
    # All are of one size, which is then traced once.
    batches = -(-len(images) // batch_size)
    return np.split(images[: len(images) - len(images) % batches], batches)


class Gauge:
    """Measures what these layers of a model read, when each uses its batch's statistics.

    Nothing is changed. A layer that the model does not call keeps its moving statistics.
    """

    def __init__(self, model: keras.Model, norms: list[Any]) -> None:
        self._model, self._norms = model, norms

    def measure(self, batches: Sequence[np.ndarray]) -> Moments:
        if len(batches) > _MOST_BATCHES_UNTRACED and is_tensorflow_on_cpu():
            found = [self._traced(images) for images in batches]
        else:
            with without_xla():
                found = [self._of_batch(images) for images in batches]
        found = keras.tree.map_structure(ops.convert_to_numpy, found)
        by_layer = (np.array(each) for each in zip(*found, strict=True))
        return [(x[:, 0].mean(0), x[:, 1].mean(0) + x[:, 0].var(0)) for x in by_layer]

    @functools.cached_property
    def _traced(self) -> Any:
        import tensorflow as tf

        return tf.function(self._of_batch, autograph=False)

    def _of_batch(self, images: Any) -> list[tuple[Any, Any]]:
        before = [(layer.momentum, layer.trainable) for layer in self._norms]
        try:
            for layer in self._norms:
                layer.momentum, layer.trainable = 0.0, True
            with keras.StatelessScope():
                self._model(ops.convert_to_tensor(images), training=True)
                return [(x.moving_mean.value, x.moving_variance.value) for x in self._norms]
        finally:
            for layer, (momentum, is_trainable) in zip(self._norms, before, strict=True):
                layer.momentum, layer.trainable = momentum, is_trainable


def assign(norms: list[Any], moments: Moments) -> None:
    for layer, (mean, variance) in zip(norms, moments, strict=True):
        layer.moving_mean.assign(mean)
        layer.moving_variance.assign(variance)


def follow(norms: list[Any], before: Moments, after: Moments) -> None:
    """Move the statistics as the layers' inputs have moved, so that their outputs stay alike."""
    moved = []
    for layer, (old_mean, old_variance), (mean, variance) in zip(norms, before, after, strict=True):
        own_mean, own_variance = layer.moving_mean.numpy(), layer.moving_variance.numpy()
        growth = (variance + layer.epsilon) / (old_variance + layer.epsilon)
        moved.append((mean + (own_mean - old_mean) * np.sqrt(growth), own_variance * growth))
    assign(norms, moved)
