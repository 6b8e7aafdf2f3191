"""Image sources, and `tf.data` pipelines with each paper's augmentation."""

from typing import TYPE_CHECKING

from keras_cnnfam._support.lazy import lazy_names
from keras_cnnfam.data.framings import view_for
from keras_cnnfam.data.sources import load
from keras_cnnfam.formats.card import View

if TYPE_CHECKING:
    from keras_cnnfam.data import ops
    from keras_cnnfam.data.augmentations import augmentation
    from keras_cnnfam.data.batches import evaluation_batches, training_batches

__all__ = [
    "View",
    "augmentation",
    "evaluation_batches",
    "load",
    "ops",
    "training_batches",
    "view_for",
]

__getattr__, __dir__ = lazy_names(
    __name__,
    {
        "augmentation": "augmentations",
        "evaluation_batches": "batches",
        "ops": "ops",
        "training_batches": "batches",
    },
)
