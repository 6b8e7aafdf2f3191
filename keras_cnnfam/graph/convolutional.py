"""Dense layers as convolutions, which frees a classifier from its image size."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import keras
from keras import layers

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.formats.card import Card, attach_card
from keras_cnnfam.graph import wiring
from keras_cnnfam.graph.copying import float32_copy


def dense_to_conv(
    model: keras.Model, input_shape: Sequence[int | None] | None = None
) -> keras.Model:
    """Return a copy of a classifier that takes larger images, as in VGG's dense test.

    The dense layers after `Flatten` become convolutions of the same names, and the last one's map
    of scores is averaged. At the model's own size the outputs are the same.

    Args:
        model: A flat functional or Sequential classifier.
        input_shape: (height, width, channels), no smaller than the model's. By default any size.

    Returns:
        A new model, with its own copy of the weights.

    Example:
        model = cf.applications.LeNet5(simplified=True)
        wide = cf.dense_to_conv(model, (48, 64, 1))
    """
    shape = wiring.image_shape(model)
    if wiring.has_fixed_preprocessing(model):
        raise UsageError(f"The model's preprocessing fixes its input at {shape[0]}x{shape[1]}.")
    wanted = (None, None, shape[2]) if input_shape is None else tuple(input_shape)
    if len(wanted) != 3 or wanted[2] != shape[2]:
        raise UsageError(f"input_shape must be (height, width, {shape[2]}); got {input_shape}.")
    copy = float32_copy(wiring.without_auxiliary_heads(model))
    last_dense = next((x for x in reversed(copy.layers) if isinstance(x, layers.Dense)), None)
    windows: list[tuple[int, ...]] = []

    def convert(layer: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(layer, layers.Flatten):
            windows.append(tuple(layer.input.shape[1:3]))
            sides = zip(args[0].shape[1:3], windows[-1], strict=True)
            if any(side is not None and side < least for side, least in sides):
                raise ValueError(f"its dense layers need {shape[0]}x{shape[1]}")
            return args[0]
        if not (windows and isinstance(layer, layers.Dense)):
            return layer(*args, **kwargs)
        is_last = layer is last_dense
        scores = _as_convolution(layer, windows[-1], args[0], activates=not is_last)
        windows.append((1, 1))
        if not is_last:
            return scores
        average = layers.GlobalAveragePooling2D("channels_last", name="score_pool", dtype="float32")
        if layer.activation is keras.activations.linear:
            return average(scores)
        activation = layers.Activation(layer.activation, name="score_activation", dtype="float32")
        return activation(average(scores))

    try:
        converted = wiring.replay(copy, [wanted], convert)
    except ValueError as error:
        raise UsageError(f"{model.name} cannot take images of {wanted}: {error}.") from error
    if card := Card.of(model):
        attach_card(converted, replace(card, auxiliary_weights=()))
    return converted


def _as_convolution(dense: layers.Dense, window: tuple[int, ...], x: Any, activates: bool) -> Any:
    conv = layers.Conv2D(
        dense.units,
        window,
        data_format="channels_last",
        activation=dense.activation if activates else None,
        use_bias=dense.use_bias,
        kernel_initializer="zeros",
        name=dense.name,
        dtype="float32",
    )
    outputs = conv(x)
    kernel, *bias = dense.get_weights()
    conv.set_weights([kernel.reshape(conv.kernel.shape), *bias])
    return outputs
