"""Filling our layers from a peer's arrays, by name. It knows kinds of layer, and no family."""

from collections.abc import Mapping
from dataclasses import dataclass

import keras
import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.graph.wiring import flattened_shape, own_layers
from keras_cnnfam.zoo.arrays import Arrays
from keras_cnnfam.zoo.naming import NAMINGS
from keras_cnnfam.zoo.peers import Peer

_TORCH_NAMES = {
    "kernel": "weight",
    "bias": "bias",
    "gamma": "weight",
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
}
_MOST_LISTED = 5


class MismatchError(UsageError):
    """The arrays are not those of this model."""


@dataclass(frozen=True)
class Target:
    """A constructor's model, and its layers with weights, less the auxiliary heads."""

    model: keras.Model
    layers: Mapping[str, keras.Layer]

    @classmethod
    def of(cls, model: keras.Model, name: str | None, input_tensor: object) -> "Target":
        layers = own_layers(model, name, input_tensor)
        return cls(model, {key: x for key, x in layers.items() if not key.startswith("aux")})


def fill(target: Target, peer: Peer, arrays: Arrays) -> None:
    """Set every weight, or none and raise `MismatchError`."""
    # Keras's EfficientNets keep their input's statistics as weights, which the peer has read.
    unused = {key: x for key, x in arrays.items() if not key.startswith("normalization")}
    missing, misshapen = [], []
    values: dict[str, dict[str, np.ndarray]] = {}

    def take(peer_layer: str, layer: keras.Layer, role: str, shape: tuple[int, ...]) -> np.ndarray:
        key = _key(peer, peer_layer, role)
        forms = _peer_shapes(peer, target.model, layer, shape)
        if key not in arrays:
            missing.append(repr(key))
        elif (array := unused.pop(key)).shape not in forms:
            misshapen.append(f"{key!r} is {array.shape}, not {forms[0]}")
        elif not np.isfinite(array).all():
            misshapen.append(f"{key!r} has NaN or infinite values")
        else:
            return _our_layout(peer, target.model, layer, array).reshape(shape)
        return np.zeros(shape, np.float32)

    peer_layers = NAMINGS[peer.naming](list(target.layers))
    for (name, layer), peer_layer in zip(target.layers.items(), peer_layers, strict=True):
        values[name] = {w.name: take(peer_layer, layer, w.name, w.shape) for w in layer.weights}
        if peer.has_spare_biases and isinstance(layer, keras.layers.Conv2D):
            values[name]["spare_bias"] = take(peer_layer, layer, "bias", (layer.filters,))

    faults = {"Missing": missing, "Extra": list(map(repr, unused)), "Misshapen": misshapen}
    if any(faults.values()):
        found = " ".join(f"{kind}: {_listed(items)}." for kind, items in faults.items() if items)
        raise MismatchError(f"These are not the arrays of {peer.name}. {found}")

    for name, weights in values.items():
        if "spare_bias" in weights:
            # BN subtracts a mean, which can take the bias with it.
            norm = values[f"{name.removesuffix('_conv')}_bn"]
            norm["moving_mean"] = norm["moving_mean"] - weights.pop("spare_bias")
    first = next(iter(values.values()))
    if peer.is_bgr and first["kernel"].shape[2] == 3:
        first["kernel"] = first["kernel"][:, :, ::-1]
    for name, layer in target.layers.items():
        layer.set_weights(list(values[name].values()))


def classifier_size(peer: Peer, arrays: Arrays) -> int | None:
    """Return how many classes the arrays score, or None if they have no classifier."""
    (head,) = NAMINGS[peer.naming]([peer.head])
    bias = arrays.get(_key(peer, head, "bias"))
    return len(bias) if bias is not None and bias.ndim == 1 else None


def without_classifier(target: Target, peer: Peer, arrays: Arrays) -> tuple[Target, Arrays]:
    """Return the layers and the arrays that are the same for any classes."""
    (head,) = NAMINGS[peer.naming]([peer.head])
    keys = {_key(peer, head, role) for role in ("kernel", "bias")}
    layers = {name: layer for name, layer in target.layers.items() if name != peer.head}
    return Target(target.model, layers), {key: x for key, x in arrays.items() if key not in keys}


def _key(peer: Peer, peer_layer: str, role: str) -> str:
    """Return an array's name. A layer's name with a slash in it names its one array already."""
    if not peer.is_keras:
        is_whole = "/" in peer_layer
        return peer_layer.replace("/", ".") if is_whole else f"{peer_layer}.{_TORCH_NAMES[role]}"
    return peer_layer if "/" in peer_layer else f"{peer_layer}/{role}"


def _peer_shapes(
    peer: Peer, model: keras.Model, layer: keras.Layer, shape: tuple[int, ...]
) -> list[tuple[int, ...]]:
    """Return the shapes in which the peer may hold a weight.

    A dense layer can be a convolution there, and a depthwise one a grouped one.
    """
    shape = tuple(shape)
    if len(shape) == 1:
        return [shape, (*shape, 1, 1)]
    if peer.is_keras and len(shape) == 2:
        return [shape, (1, 1, *shape)]
    if peer.is_keras:
        is_depthwise = isinstance(layer, keras.layers.DepthwiseConv2D) and shape[3] == 1
        return [shape, (*shape[:2], 1, shape[2])] if is_depthwise else [shape]
    if len(shape) == 2:
        height, width, channels = flattened_shape(model, layer) or (1, 1, shape[0])
        return [shape[::-1], (shape[1], channels, height, width)]
    height, width, inputs, outputs = shape
    if isinstance(layer, keras.layers.DepthwiseConv2D):
        return [(inputs * outputs, 1, height, width)]
    return [(outputs, inputs, height, width)]


def _our_layout(
    peer: Peer, model: keras.Model, layer: keras.Layer, array: np.ndarray
) -> np.ndarray:
    """Return the values in our order, for a reshape to finish."""
    if peer.is_keras or array.ndim in (1, 3):
        return array
    if flattened := flattened_shape(model, layer):
        height, width, channels = flattened
        array = array.reshape(-1, channels, height, width)
    return array.T if array.ndim == 2 else array.transpose(2, 3, 1, 0)


def _listed(items: list[str]) -> str:
    more = f" and {len(items) - _MOST_LISTED} more" if len(items) > _MOST_LISTED else ""
    return ", ".join(items[:_MOST_LISTED]) + more
