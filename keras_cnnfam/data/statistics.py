"""The mean, spread and correlations of a training set's pixels."""

from collections.abc import Callable, Iterable

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.split import Split
from keras_cnnfam.formats.card import View

Sampler = Callable[[Split, View], Iterable[np.ndarray]]  # batches of framed images

# Added to an image's variance, and to the covariance's eigenvalues, before the roots are taken.
CONTRAST_EPSILON = 10.0
_EIGENVALUE_EPSILON = 0.1
MOST_IMAGES, IMAGES_AT_ONCE = 50_000, 250
_MOST_WHITENED_VALUES = 64 * 64 * 3


def measure_pixels(batches: Iterable[np.ndarray], per_pixel: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return each channel's mean and standard deviation, or the mean image and no scaling."""
    total, squares, count = np.zeros(()), np.zeros(()), 0
    for images in batches:
        total = total + images.sum(axis=0, dtype=np.float64)
        squares = squares + np.square(images).sum(axis=0, dtype=np.float64)
        count += len(images)
    if per_pixel:
        return total / count, np.ones(np.size(total, -1))
    mean = total.mean(axis=(0, 1)) / count
    variance = squares.mean(axis=(0, 1)) / count - mean**2
    # A constant channel, such as an opaque alpha, is left unscaled.
    return mean, np.sqrt(np.maximum(variance, 1))


def measure_whitening(batches: Iterable[np.ndarray], length: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the kernel and bias that ZCA-whiten images of `length` values at unit contrast."""
    if length > _MOST_WHITENED_VALUES:
        raise UsageError(
            f"ZCA takes images of up to {_MOST_WHITENED_VALUES:,} values, as in 64x64 RGB; got "
            f"{length:,}. Set data.normalization=channel."
        )
    total, products, count = np.zeros(length), np.zeros((length, length)), 0
    for images in batches:
        rows = images.reshape(-1, length)
        rows = rows - rows.mean(axis=1, keepdims=True)
        rows /= np.sqrt(rows.var(axis=1, keepdims=True) + CONTRAST_EPSILON)
        total += rows.sum(axis=0)
        products += rows.T @ rows
        count += len(rows)
    mean = total / count
    values, vectors = np.linalg.eigh(products / count - np.outer(mean, mean))
    kernel = (vectors / np.sqrt(values + _EIGENVALUE_EPSILON)) @ vectors.T
    return kernel, -mean @ kernel
