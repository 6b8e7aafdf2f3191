"""Every named variant: how to build it, its exact size, and what its paper reports.

This package imports no Keras, so that listing models is instant.
"""

from collections.abc import Mapping

from keras_cnnfam._support.errors import UsageError, describe_unknown
from keras_cnnfam.zoo.variants import branching, compact, early, residual
from keras_cnnfam.zoo.variants.variant import Variant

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
