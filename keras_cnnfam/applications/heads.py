"""The classifiers that several families share."""

from keras import KerasTensor, layers

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.layers.parts import Parts, chain

_AUXILIARY_POOL = 5


def pooled_head(x: KerasTensor, classes: int, dropout: float, parts: Parts) -> KerasTensor:
    pool = parts.spatial(layers.GlobalAveragePooling2D, "avg_pool")
    return chain([pool, *parts.dropout("head", dropout), parts.dense("logits", classes)], x)


def hidden_dense(name: str, units: int, dropout: float, parts: Parts) -> list[layers.Layer]:
    return [parts.dense(name, units), parts.act(name), *parts.dropout(name, dropout)]


def auxiliary_entry(x: KerasTensor, parts: Parts) -> KerasTensor:
    """Apply the 5x5/3 average pool and 1x1 convolution that start every auxiliary head."""
    if min(x.shape[1:3]) < _AUXILIARY_POOL:
        raise UsageError(
            f"An auxiliary head needs a map of at least {_AUXILIARY_POOL}x{_AUXILIARY_POOL}, and "
            f"this image size leaves {x.shape[1]}x{x.shape[2]}. Use larger images, or "
            "aux_heads=False."
        )
    pool = parts.spatial(layers.AveragePooling2D, "pool", _AUXILIARY_POOL, 3)
    return chain([pool, *parts.conv_bn_act("1", 128, 1)], x)


def slim_auxiliary_head(x: KerasTensor, classes: int, parts: Parts) -> KerasTensor:
    """Add the auxiliary head of Inception v3 and later, whose second kernel covers the map."""
    x = auxiliary_entry(x, parts)
    steps = [
        *parts.conv_bn_act("2", 768, tuple(x.shape[1:3]), padding="valid"),
        parts.spatial(layers.Flatten, "flatten"),
        parts.dense("logits", classes),
    ]
    return chain(steps, x)
