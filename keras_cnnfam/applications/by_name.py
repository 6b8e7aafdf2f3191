"""A model from its name. Keras is imported only once the name is known to be right."""

from typing import TYPE_CHECKING, Any

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.zoo.variants import get_variant

if TYPE_CHECKING:
    import keras


def create_model(name: str, /, **arguments: Any) -> "keras.Model":
    """Build a registered variant. `arguments` go to its constructor and win over the variant's.

    A name from `list_weights`, such as "resnet50.a1_in1k", also loads those weights.
    """
    model, _, tag = str(name).partition(".")
    variant = get_variant(model)
    if tag and arguments.setdefault("weights", name) != name:
        raise UsageError(f"{name!r} names its weights already; got {arguments['weights']!r} too.")
    from keras_cnnfam import applications

    return getattr(applications, variant.constructor)(**{**variant.arguments, **arguments})
