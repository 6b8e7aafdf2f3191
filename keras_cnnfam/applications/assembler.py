"""Turns a family's `Network` into a constructor with the arguments of `keras.applications`."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from keras import KerasTensor, layers
from numpy.typing import ArrayLike

from keras_cnnfam.applications.network import InputSpec, Network
from keras_cnnfam.applications.weight_files import WeightFile
from keras_cnnfam.card import Card, attach_card
from keras_cnnfam.errors import (
    UnknownArgumentError,
    UsageError,
    describe_unknown,
    require_bool,
    require_choice,
    require_int,
)
from keras_cnnfam.files import PathLike
from keras_cnnfam.layers.parts import Parts

Constructor = Callable[..., keras.Model]
Shape = tuple[int | None, ...]

_POOLINGS = {"avg": layers.GlobalAveragePooling2D, "max": layers.GlobalMaxPooling2D}


def assemble(
    network: Network,
    include_top: bool = True,
    weights: PathLike | None = None,
    input_tensor: KerasTensor | None = None,
    input_shape: Sequence[int | None] | None = None,
    pooling: str | None = None,
    classes: int = 1000,
    classifier_activation: str | Callable[..., Any] | None = "softmax",
    name: str | None = None,
    *,
    include_preprocessing: bool = True,
    mean: ArrayLike | None = None,
    std: ArrayLike | None = None,
) -> keras.Model:
    """The model takes channels-last pixels in 0..255, uint8 or float, and normalises them itself.

    Args shared by every constructor:
        include_top: End with the classifier.
        weights: None for the paper's initialisation, or a `.keras` or `.weights.h5` file.
        input_tensor: A Keras tensor to build on.
        input_shape: (height, width, channels). Height and width may be None.
        pooling: Without the top: None, "avg" or "max".
        classes: Outputs of the classifier.
        classifier_activation: None gives logits.
        name: The model's name. With `input_tensor` it also prefixes the layers' names, so that
            several copies can share one graph.
        include_preprocessing: Keep the normalisation layer in the graph.
        mean: Replaces the paper's mean: a number, one per channel, or a whole image.
        std: Replaces the paper's standard deviation, likewise.
    """
    require_bool("include_top", include_top)
    require_bool("include_preprocessing", include_preprocessing)
    require_choice("pooling", pooling, (None, *_POOLINGS))
    if include_top:
        require_int("classes", classes)
        _check_activation(classifier_activation, classes)
    shape = _resolve_shape(network, include_top, input_tensor, input_shape)
    weight_file = None if weights is None else WeightFile(weights)

    parts = network.parts(f"{name}_" if name and input_tensor is not None else "")
    x = keras.Input(shape) if input_tensor is None else input_tensor
    sources = keras.utils.get_source_inputs(x)
    if include_preprocessing:
        if weight_file and mean is None and std is None:
            mean, std = weight_file.statistics()
        x = _normalization(network.input, shape, mean, std, parts)(x)
    elif mean is not None or std is not None:
        raise UsageError("mean and std have no effect with include_preprocessing=False.")
    x = network.body(x, parts)
    if include_top:
        x = network.head(x, classes, parts)
        x = parts.make(
            layers.Activation, "predictions", classifier_activation, dtype=_full_precision()
        )(x)
    elif pooling:
        x = parts.spatial(_POOLINGS[pooling], f"{pooling}_pool")(x)

    inputs = keras.tree.flatten(sources)
    model = keras.Model(
        inputs[0] if len(inputs) == 1 else inputs, x, name=name or _unique_name(network.name)
    )
    view = network.input.view
    if shape[0] is not None and shape[0] == shape[1]:
        view = replace(view, size=shape[0])
    attach_card(model, Card(view))
    if weight_file:
        weight_file.load_into(model, parts.prefix)
    return model


def application(classes: int = 1000) -> Callable[[Callable[..., Network]], Constructor]:
    """Decorate a function of a family's own keyword arguments that returns its `Network`."""

    def decorate(describe: Callable[..., Network]) -> Constructor:
        own = inspect.signature(describe).parameters
        _, *shared = inspect.signature(assemble).parameters.values()
        shared = [p.replace(default=classes) if p.name == "classes" else p for p in shared]
        signature = inspect.Signature([*shared, *own.values()], return_annotation=keras.Model)

        @functools.wraps(describe)
        def construct(*args: Any, **kwargs: Any) -> keras.Model:
            if unknown := kwargs.keys() - signature.parameters.keys():
                kind = f"{construct.__name__} argument"
                raise UnknownArgumentError(
                    describe_unknown(kind, min(unknown), signature.parameters)
                )
            arguments = {"classes": classes, **signature.bind(*args, **kwargs).arguments}
            network = describe(**{key: arguments.pop(key) for key in own if key in arguments})
            return assemble(network, **arguments)

        construct.__signature__ = signature  # type: ignore[attr-defined]
        construct.__doc__ = f"{inspect.getdoc(describe)}\n\n{inspect.getdoc(assemble)}"
        return construct

    return decorate


def named(name: str, constructor: Constructor) -> Constructor:
    """Give a constructor that was made in a function the name that it is published under."""
    constructor.__name__ = constructor.__qualname__ = name
    return constructor


def _unique_name(name: str) -> str:
    # Two models of one name cannot be layers of a third.
    copies = keras.backend.get_uid(f"keras_cnnfam/{name}") - 1
    return f"{name}_{copies}" if copies else name


def _full_precision() -> str:
    """The dtype of the first and last layer, which half precision would make too coarse."""
    return keras.config.dtype_policy().variable_dtype


def _check_activation(activation: Any, classes: int) -> None:
    try:
        function = keras.activations.get(activation)
    except (TypeError, ValueError) as error:
        raise UsageError(f"classifier_activation {activation!r} is not a Keras one.") from error
    if classes == 1 and function is keras.activations.softmax:
        raise UsageError(
            "A softmax over one class is always 1. Use classes=2, or "
            "classifier_activation='sigmoid'."
        )


def _resolve_shape(
    network: Network,
    include_top: bool,
    input_tensor: KerasTensor | None,
    input_shape: Sequence[int | None] | None,
) -> Shape:
    if input_shape is not None and not isinstance(input_shape, tuple | list):
        raise UsageError(f"input_shape must be (height, width, channels); got {input_shape!r}.")
    size = network.input.view.size if include_top else None
    shape = (size, size, 3) if input_shape is None else tuple(input_shape)
    if input_tensor is not None:
        if not keras.backend.is_keras_tensor(input_tensor):
            raise UsageError(
                f"input_tensor must come from keras.Input; got {type(input_tensor).__name__}."
            )
        given = tuple(input_tensor.shape[1:])
        if input_shape is not None and given != shape:
            raise UsageError(f"input_shape is {shape}, but input_tensor holds images of {given}.")
        shape = given
    if len(shape) != 3:
        raise UsageError(f"The input shape must be (height, width, channels); got {shape}.")
    require_int("The number of input channels", shape[2])
    minimum = network.input.min_size
    for side in shape[:2]:
        if side is None:
            continue
        require_int("An image side", side)
        if side < minimum:
            hint = " Channels go last." if shape[0] in (1, 3) else ""
            raise UsageError(
                f"{network.name} needs images of at least {minimum}x{minimum}; "
                f"got {shape[0]}x{shape[1]}.{hint}"
            )
    return tuple(None if side is None else int(side) for side in shape)


def _normalization(
    spec: InputSpec, shape: Shape, mean: ArrayLike | None, std: ArrayLike | None, parts: Parts
) -> layers.Layer:
    def statistic(name: str, given: ArrayLike | None, rgb: tuple[float, ...]) -> np.ndarray:
        if given is None:
            given = rgb if shape[2] == len(rgb) else np.mean(rgb)
        try:
            values = np.asarray(given, dtype=float)
        except (TypeError, ValueError):
            values = np.asarray(np.nan)
        if values.shape not in ((), shape[2:], shape) or not np.isfinite(values).all():
            raise UsageError(
                f"{name} must be a number, {shape[2]} numbers, or an array of shape {shape}."
            )
        return values

    means, stds, _ = np.broadcast_arrays(
        statistic("mean", mean, spec.mean), statistic("std", std, spec.std), np.empty(shape[2] or 0)
    )
    if (stds <= 0).any():
        raise UsageError("std must be above 0.")
    return parts.make(
        layers.Normalization,
        "normalization",
        axis=-1 if means.ndim == 1 else (1, 2, 3),
        mean=means.tolist(),
        variance=np.square(stds).tolist(),
        dtype=_full_precision(),
    )
