"""Image sources, and `tf.data` pipelines with each paper's augmentation."""

from typing import TYPE_CHECKING

from keras_cnnfam._support.lazy import lazy_names
from keras_cnnfam.data.augmentations import augmentation, register_augmentation, view_for
from keras_cnnfam.data.split import Opened, Source
from keras_cnnfam.formats.card import View

if TYPE_CHECKING:
    from keras_cnnfam.data import ops
    from keras_cnnfam.data.columns import from_arrays
    from keras_cnnfam.data.label_batches import evaluation_batches, training_batches
    from keras_cnnfam.data.opening import load

_HOMES = {
    "evaluation_batches": "label_batches",
    "from_arrays": "columns",
    "load": "opening",
    "ops": "ops",
    "training_batches": "label_batches",
}
__all__ = ["Opened", "Source", "View", "augmentation", "register_augmentation", "view_for"]
__all__ += ["evaluation_batches", "from_arrays", "load", "ops", "training_batches"]
__getattr__, __dir__ = lazy_names(__name__, _HOMES)
