"""The test framing that suits each paper's augmentation."""

from keras_cnnfam._support.errors import require_choice
from keras_cnnfam.formats.card import View
from keras_cnnfam.recipes.schema import AUGMENTATIONS


def view_for(name: str, size: int) -> View:
    """How to frame test images for a model trained with the named augmentation."""
    require_choice("augmentation", name, AUGMENTATIONS)
    return {
        "scale_jitter": View(size, 224 / 256),
        "fb": View(size, 224 / 256, interpolation="bicubic"),
        "squeezenet": View(size, 227 / 256, keep_aspect=False),
        "mobilenet": View(size, 0.875, keep_aspect=False),
        "lenet": View(size, 32 / 28),
        "alexnet": View(size, 227 / 256),
        "vgg": View(size, 224 / 256),
        "googlenet": View(size, 224 / 256),
        "inception": View(size, 0.875, keep_aspect=False),
        "senet": View(size, 224 / 256),
    }.get(name, View(size))
