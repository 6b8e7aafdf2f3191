"""The mean, spread and correlations of a training set's pixels."""

from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from keras_cnnfam.card import View
from keras_cnnfam.data import views
from keras_cnnfam.data.batches import framed_examples
from keras_cnnfam.data.split import Split
from keras_cnnfam.errors import UsageError

# Added to an image's variance, and to the covariance's eigenvalues, before the roots are taken.
CONTRAST_EPSILON = 10.0
_EIGENVALUE_EPSILON = 0.1
_MOST_IMAGES = 50_000
_MOST_WHITENED_VALUES = 64 * 64 * 3


def measure_pixels(split: Split, view: View, per_pixel: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's mean and standard deviation, or the mean image and no scaling."""
    total, squares = np.zeros((2, view.size, view.size, split.channels))
    for images in _sample(split, view):
        total += images.sum(axis=0, dtype=np.float64)
        squares += np.square(images).sum(axis=0, dtype=np.float64)
    count = min(len(split), _MOST_IMAGES)
    if per_pixel:
        return total / count, np.ones(split.channels)
    mean = total.mean(axis=(0, 1)) / count
    variance = squares.mean(axis=(0, 1)) / count - mean**2
    # A constant channel, such as an opaque alpha, is left unscaled.
    return mean, np.sqrt(np.maximum(variance, 1))


def measure_whitening(split: Split, view: View) -> tuple[np.ndarray, np.ndarray]:
    """The kernel and bias that ZCA-whiten flattened images, each first scaled to unit contrast."""
    length = view.size**2 * split.channels
    if length > _MOST_WHITENED_VALUES:
        raise UsageError(
            f"ZCA takes images of up to {_MOST_WHITENED_VALUES:,} values, as in 64x64 RGB; got "
            f"{length:,}. Set data.normalization=channel."
        )
    total, products = np.zeros(length), np.zeros((length, length))
    for images in _sample(split, view):
        rows = images.reshape(-1, length)
        rows = rows - rows.mean(axis=1, keepdims=True)
        rows /= np.sqrt(rows.var(axis=1, keepdims=True) + CONTRAST_EPSILON)
        total += rows.sum(axis=0)
        products += rows.T @ rows
    count = min(len(split), _MOST_IMAGES)
    mean = total / count
    values, vectors = np.linalg.eigh(products / count - np.outer(mean, mean))
    kernel = (vectors / np.sqrt(values + _EIGENVALUE_EPSILON)) @ vectors.T
    return kernel, -mean @ kernel


def _sample(split: Split, view: View) -> Iterator[np.ndarray]:
    seed = tf.constant([0, 0], tf.int64) if len(split) > _MOST_IMAGES else None
    examples = framed_examples(split, lambda image: views.one_crop(image, view), seed)
    return (images for images, _ in examples.take(_MOST_IMAGES).batch(250).as_numpy_iterator())
