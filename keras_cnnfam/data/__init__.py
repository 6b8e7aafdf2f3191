"""Image sources, and `tf.data` pipelines with each paper's augmentation."""

from keras_cnnfam.card import View
from keras_cnnfam.data import ops
from keras_cnnfam.data.batches import evaluation_batches, training_batches
from keras_cnnfam.data.pipelines import augmentation, view_for
from keras_cnnfam.data.sources import load

__all__ = [
    "View",
    "augmentation",
    "evaluation_batches",
    "load",
    "ops",
    "training_batches",
    "view_for",
]
