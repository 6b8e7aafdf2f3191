"""Every named variant: how to build it, its exact size, and what its paper reports.

This package imports no Keras, so that listing models is instant.
"""

import importlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from keras_cnnfam.errors import UsageError, describe_unknown
from keras_cnnfam.registry import branching, compact, early, residual
from keras_cnnfam.registry.variant import Variant

if TYPE_CHECKING:
    import keras

VARIANTS: Mapping[str, Variant] = {
    variant.name: variant
    for module in (residual, compact, early, branching)
    for variant in module.variants()
}


def list_models() -> list[str]:
    """The names that `create_model` takes."""
    return list(VARIANTS)


def get_variant(name: str) -> Variant:
    if str(name).lower() not in VARIANTS:
        raise UsageError(describe_unknown("model", name, VARIANTS))
    return VARIANTS[name.lower()]


def create_model(name: str, /, **arguments: Any) -> "keras.Model":
    """Build a registered variant. `arguments` go to its constructor and win over the variant's.

    A name from `list_weights`, such as "resnet50.a1_in1k", also loads those weights.
    """
    model, _, tag = str(name).partition(".")
    variant = get_variant(model)
    if tag and arguments.setdefault("weights", name) != name:
        raise UsageError(f"{name!r} names its weights already; got {arguments['weights']!r} too.")
    constructor = getattr(importlib.import_module("keras_cnnfam.applications"), variant.constructor)
    return constructor(**{**variant.arguments, **arguments})
