"""A constructor's input: its shape, and the layer that normalises it."""

from collections.abc import Sequence

import keras
import numpy as np
from keras import KerasTensor, layers
from numpy.typing import ArrayLike

from keras_cnnfam._support.errors import UsageError, require_int
from keras_cnnfam.applications.network import InputSpec, Network
from keras_cnnfam.graph.wiring import Shape
from keras_cnnfam.layers.parts import Parts


def full_precision() -> str:
    """Return the dtype of the first and last layers, for which half precision is too coarse."""
    return keras.config.dtype_policy().variable_dtype


def resolve_shape(
    network: Network,
    include_top: bool,
    input_tensor: KerasTensor | None,
    input_shape: Sequence[int | None] | None,
) -> Shape:
    if input_shape is not None and not isinstance(input_shape, tuple | list):
        raise UsageError(f"input_shape must be (height, width, channels); got {input_shape!r}.")
    size = network.input.view.size if include_top else None
    shape = (size, size, len(network.input.mean)) if input_shape is None else tuple(input_shape)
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
        if side is None and include_top and network.top_needs_size():
            raise UsageError(
                f"The top of {network.name} needs a known image size. Give one, or "
                "include_top=False. `dense_to_conv` frees a built model of it."
            )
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


def normalization(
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
        dtype=full_precision(),
    )
