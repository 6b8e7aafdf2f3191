"""Carrying trained weights over to other classes, another image size or other channels."""

import keras
import numpy as np

from keras_cnnfam.graph.wiring import flattened_shape
from keras_cnnfam.zoo.peers import Statistics
from keras_cnnfam.zoo.porting import Target


def channel_statistics(values: tuple[float, ...], channels: int) -> tuple[float, ...]:
    """Extend RGB constants to any channels. Grey, and whatever follows RGB, take their average."""
    kept = values if channels >= len(values) else ()
    return (*kept, *(float(np.mean(values)),) * (channels - len(kept)))


def border_kernel(source: Target, channels: int, statistics: Statistics) -> np.ndarray | None:
    """Return what a grey image's first convolution lacks at the border, as a kernel over ones.

    Each colour has its own mean, so grey is a constant away from each. `transfer` moves that
    constant into a bias, which is right except where the convolution reads padding.
    """
    kernel, (mean, std) = next(iter(source.layers.values())).kernel.numpy(), np.array(statistics)
    if channels >= kernel.shape[2] or not np.ptp(mean):
        return None
    offsets = np.einsum("hwco,c->hwo", kernel, (mean.mean() - mean) / std)[:, :, None]
    return np.pad(offsets, ((0, 0), (0, 0), (0, channels - 1), (0, 0))).astype(np.float32)


def transfer(source: Target, target: Target, statistics: Statistics) -> None:
    """Fill `target` from the same network in its native form. A resized classifier stays fresh."""
    values = {name: source.layers[name].get_weights() for name in target.layers}
    for name, layer in target.layers.items():
        if flattened := flattened_shape(target.model, layer):
            native = flattened_shape(source.model, source.layers[name]) or flattened
            values[name][0] = _resampled(values[name][0], native, flattened)
    _adapt_to_channels(target, values, statistics)
    classifier = list(source.layers)[-1]
    for name, layer in target.layers.items():
        fits = [array.shape for array in values[name]] == [tuple(w.shape) for w in layer.weights]
        if fits or name != classifier:
            layer.set_weights(values[name])


def _resampled(kernel: np.ndarray, old: tuple[int, ...], new: tuple[int, ...]) -> np.ndarray:
    """Resize a dense kernel for another map, as if that were average-pooled to the old size."""
    if old == new:
        return kernel
    grid = kernel.reshape(*old, -1)
    for axis in (0, 1):
        weights = _adaptive_pooling(new[axis], old[axis])
        grid = np.moveaxis(np.tensordot(weights, grid, axes=(0, axis)), 0, axis)
    return grid.reshape(-1, kernel.shape[-1])


def _adaptive_pooling(inputs: int, outputs: int) -> np.ndarray:
    weights = np.zeros((outputs, inputs), np.float32)
    for index in range(outputs):
        start, stop = index * inputs // outputs, -(-(index + 1) * inputs // outputs)
        weights[index, start:stop] = 1 / (stop - start)
    return weights


def _adapt_to_channels(
    target: Target, values: dict[str, list[np.ndarray]], statistics: Statistics
) -> None:
    """Fit the first convolution to the input's channels.

    One or two channels start with grey; more start with RGB. The rest begin with no effect.
    """
    (first, conv), (second, following) = list(target.layers.items())[:2]
    kernel, channels = values[first][0], conv.kernel.shape[2]
    if channels < kernel.shape[2]:
        # Grey should act as three equal channels, though those are normalised differently.
        mean, std = (np.array(each, np.float32) for each in statistics)
        offset = np.einsum("hwco,c->o", kernel, (mean.mean() - mean) / std)
        kernel = np.einsum("hwco,c->hwo", kernel, std.mean() / std)[:, :, None]
        if conv.use_bias:
            values[first][1] += offset
        elif isinstance(following, keras.layers.BatchNormalization):
            values[second][-2] -= offset
    values[first][0] = np.pad(kernel, ((0, 0), (0, 0), (0, channels - kernel.shape[2]), (0, 0)))
