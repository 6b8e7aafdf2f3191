"""A model from its name."""

from collections.abc import Callable
from typing import Any

import keras

from keras_cnnfam import applications
from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.applications.users_models import build_users_model
from keras_cnnfam.zoo.variants import get_variant


def create_model(name: str, /, **arguments: Any) -> keras.Model:
    """Build a model by its name.

    Args:
        name: One from `list_models`. One from `list_weights`, such as "resnet50.a1_in1k", also
            loads those weights.
        **arguments: For the model's constructor. They replace the named variant's own.

    Returns:
        A Keras model that takes pixels in 0..255.

    Example:
        model = cf.create_model("resnet8", classes=5, input_shape=(64, 64, 3))
    """
    model, _, tag = str(name).partition(".")
    variant = get_variant(model)
    if tag and arguments.setdefault("weights", name) != name:
        raise UsageError(f"{name!r} names its weights already; got {arguments['weights']!r} too.")
    if variant.builder:
        return build_users_model(variant, variant.builder, arguments)
    return constructor_of(model)(**{**variant.arguments, **arguments})


def constructor_of(name: str) -> Callable[..., keras.Model]:
    variant = get_variant(name)
    return variant.builder or getattr(applications, variant.constructor)
