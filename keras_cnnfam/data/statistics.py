"""The mean and spread of a training set's pixels."""

import numpy as np
import tensorflow as tf

from keras_cnnfam.card import View
from keras_cnnfam.data import views
from keras_cnnfam.data.batches import framed_examples
from keras_cnnfam.data.split import Split

_MOST_IMAGES = 50_000


def measure_pixels(split: Split, view: View, per_pixel: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's mean and standard deviation, or the mean image and no scaling."""
    sample_seed = tf.constant([0, 0], tf.int64) if len(split) > _MOST_IMAGES else None
    examples = framed_examples(split, lambda image: views.one_crop(image, view), sample_seed)
    total, squares = np.zeros((2, view.size, view.size, split.channels))
    for images, _ in examples.take(_MOST_IMAGES).batch(250).as_numpy_iterator():
        total += images.sum(axis=0, dtype=np.float64)
        squares += np.square(images).sum(axis=0, dtype=np.float64)
    count = min(len(split), _MOST_IMAGES)
    if per_pixel:
        return total / count, np.ones(split.channels)
    mean = total.mean(axis=(0, 1)) / count
    variance = squares.mean(axis=(0, 1)) / count - mean**2
    # A constant channel, such as an opaque alpha, is left unscaled.
    return mean, np.sqrt(np.maximum(variance, 1))
