"""Pruning and weight sharing, on arrays by layer name."""

import fnmatch
from collections.abc import Mapping
from typing import TypeVar

import keras
import numpy as np

from keras_cnnfam._support.errors import UsageError, describe_unknown
from keras_cnnfam.layers.nesting import leaf_layers

Kernels = dict[str, np.ndarray]
Setting = TypeVar("Setting")

_KMEANS_ROUNDS = 1000


def kernel_variables(model: keras.Model) -> dict[str, keras.Variable]:
    """Return the model's kernels.

    By layer name, with `/weight` for a layer that has several. Preprocessing is left out.
    """
    found: dict[str, keras.Variable] = {}
    for layer in leaf_layers(model):
        if isinstance(layer, keras.layers.Normalization) or layer.name == "whitening":
            continue
        kernels = [weight for weight in layer.weights if len(weight.shape) > 1]
        for kernel in kernels:
            name = layer.name if len(kernels) == 1 else f"{layer.name}/{kernel.name}"
            # Nested models may repeat a name.
            found[f"{name}#{len(found)}" if name in found else name] = kernel
    return found


def by_layer(patterns: Mapping[str, Setting], names: list[str]) -> dict[str, Setting]:
    """Give each name the value of the last pattern that matches it, if any but `*` does."""
    values: dict[str, Setting] = {}
    for pattern, value in patterns.items():
        if pattern != "*":
            matches = [n for n in names if n == pattern or fnmatch.fnmatchcase(n, pattern)]
            if not matches:
                raise UsageError(describe_unknown("layer with a kernel", pattern, names))
            values |= dict.fromkeys(matches, value)
    return values


def prune(kernels: Kernels, sparsity: Mapping[str, float]) -> Kernels:
    """Zero the smallest weights: a named layer's own share, and `sparsity["*"]` of the others'."""
    own = by_layer(sparsity, list(kernels))
    pruned = {name: _zero_lowest([kernels[name]], share)[0] for name, share in own.items()}
    others = [name for name in kernels if name not in own]
    if others:
        together = _zero_lowest([kernels[name] for name in others], sparsity.get("*", 0.0))
        pruned |= dict(zip(others, together, strict=True))
    return {name: pruned[name] for name in kernels}


def _zero_lowest(kernels: list[np.ndarray], share: float) -> list[np.ndarray]:
    if not share:
        return kernels
    scores = np.concatenate([_relative_magnitudes(kernel) for kernel in kernels])
    count = min(round(share * scores.size), scores.size - 1)
    least = np.partition(scores, count)[count]
    is_kept = scores >= least
    ties = np.flatnonzero(scores == least)
    is_kept[ties[: count - np.count_nonzero(scores < least)]] = False
    is_kept |= scores >= 1  # Every layer keeps its largest weight.
    masks = np.split(is_kept, np.cumsum([kernel.size for kernel in kernels])[:-1])
    return [np.where(mask.reshape(k.shape), k, 0) for k, mask in zip(kernels, masks, strict=True)]


def _relative_magnitudes(kernel: np.ndarray) -> np.ndarray:
    """Return each weight's square over the sum of those no smaller (Lee et al. 2021).

    BN makes a layer's scale arbitrary, so plain magnitudes cannot be compared between layers.
    """
    weights = kernel.ravel()
    order = np.argsort(-np.abs(weights), kind="stable")
    squares, scores = np.square(weights[order], dtype=np.float64), np.empty(kernel.size, np.float32)
    scores[order] = squares / np.maximum(np.cumsum(squares), 1e-300)
    return scores


def share(kernel: np.ndarray, bits: int) -> np.ndarray:
    """Round a kernel to at most `2 ** bits` values, by k-means from evenly spaced ones.

    Zeros stay, and count.
    """
    if len(np.unique(kernel)) <= 2**bits:
        return kernel
    values = np.sort(kernel[kernel != 0]).astype(np.float64)
    sums, squares = (np.concatenate([[0], np.cumsum(each)]) for each in (values, values**2))
    centroids = np.linspace(values[0], values[-1], 2**bits - (values.size < kernel.size))
    for _ in range(_KMEANS_ROUNDS):
        ends = np.concatenate([[0], np.searchsorted(values, _midpoints(centroids)), [values.size]])
        counts = np.diff(ends)
        means = np.where(counts, np.diff(sums[ends]) / np.maximum(counts, 1), centroids)
        if not counts.all():
            # Pruning leaves a hole around zero. A value stranded there splits the worst fit.
            errors = np.diff(squares[ends]) - counts * means**2
            worst = errors.argmax()
            means[counts.argmin()] = (means[worst] + values[ends[worst + 1] - 1]) / 2
        elif np.array_equal(means, centroids):
            break
        centroids = np.sort(means)
    nearest = centroids[np.searchsorted(_midpoints(centroids), kernel, side="right")]
    return np.where(kernel != 0, nearest, 0).astype(kernel.dtype)


def share_all(kernels: Kernels, bits: Mapping[str, int | None]) -> Kernels:
    own = by_layer(bits, list(kernels))
    chosen = {name: own.get(name, bits.get("*")) for name in kernels}
    return {n: kernels[n] if b is None else share(kernels[n], b) for n, b in chosen.items()}


def _midpoints(centroids: np.ndarray) -> np.ndarray:
    return (centroids[1:] + centroids[:-1]) / 2
