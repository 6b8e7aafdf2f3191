"""Subclasses of stock layers that are saved as the stock layer."""

from typing import Any, TypeVar

import keras

LayerClass = TypeVar("LayerClass", bound=type)

# As `custom_objects`, this brings each stand-in back where one was saved.
STAND_INS: dict[str, type] = {}


def stand_in(layer_class: LayerClass) -> LayerClass:
    """Decorate a subclass that has its stock parent's name, config, weights and outputs.

    Keras files name a layer by its module and class, and key its weights by class name. With the
    stock names, whatever `model.save` or `save_weights` writes opens in plain Keras.
    """
    layer_class.__module__ = "keras.layers"
    # Pickle would look the class up in the borrowed module, and find the stock one.
    layer_class.__reduce__ = _reduce  # type: ignore[assignment, method-assign]
    STAND_INS[layer_class.__name__] = layer_class
    return layer_class


def _reduce(layer: keras.Layer) -> tuple[Any, ...]:
    return _unpickle, keras.Layer.__reduce__(layer)[1]


def _unpickle(*state: Any) -> keras.Layer:
    restore = keras.layers.Identity().__reduce__()[0]
    with keras.saving.custom_object_scope(STAND_INS):
        return restore(*state)
