"""Measuring BN's statistics on some images, where its moving averages cannot be trusted."""

from collections.abc import Iterable
from typing import Any

import keras
import numpy as np

from keras_cnnfam.data.split import IndexedSplit, Split
from keras_cnnfam.formats.card import View
from keras_cnnfam.graph.eager import without_xla
from keras_cnnfam.training.engine import Engine

_IMAGES = 256
# An eager call keeps every layer's maps to its end, so large images go in small batches.
_BATCH_SIZE, _LARGE_IMAGES_BATCH_SIZE = 64, 16
_LARGE_SIDE = 128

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
    return np.array_split(images, -(-len(images) // batch_size))


def measure(model: keras.Model, norms: list[Any], batches: Iterable[np.ndarray]) -> Moments:
    """Return what these layers read, when each uses its batch's statistics. Nothing is changed.

    A layer that the model does not call keeps its moving statistics.
    """
    before, found = [(layer.momentum, layer.trainable) for layer in norms], []
    try:
        for layer in norms:
            layer.momentum, layer.trainable = 0.0, True
        for images in batches:
            with without_xla(), keras.StatelessScope():
                model(keras.ops.convert_to_tensor(images), training=True)
                found.append([_moving(layer) for layer in norms])
    finally:
        for layer, (momentum, is_trainable) in zip(norms, before, strict=True):
            layer.momentum, layer.trainable = momentum, is_trainable
    by_layer = (np.array(each) for each in zip(*found, strict=True))
    return [(x[:, 0].mean(0), x[:, 1].mean(0) + x[:, 0].var(0)) for x in by_layer]


def assign(norms: list[Any], moments: Moments) -> None:
    for layer, (mean, variance) in zip(norms, moments, strict=True):
        layer.moving_mean.assign(mean)
        layer.moving_variance.assign(variance)


def follow(norms: list[Any], before: Moments, after: Moments) -> None:
    """Move the statistics as the layers' inputs have moved, so that their outputs stay alike."""
    moved = []
    for layer, (old_mean, old_variance), (mean, variance) in zip(norms, before, after, strict=True):
        own_mean, own_variance = _moving(layer)
        growth = (variance + layer.epsilon) / (old_variance + layer.epsilon)
        moved.append((mean + (own_mean - old_mean) * np.sqrt(growth), own_variance * growth))
    assign(norms, moved)


def _moving(layer: Any) -> tuple[np.ndarray, np.ndarray]:
    mean, variance = (
        keras.ops.convert_to_numpy(x.value) for x in (layer.moving_mean, layer.moving_variance)
    )
    return mean, variance
