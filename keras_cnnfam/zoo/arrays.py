"""A peer's weights, from a file or from memory, as NumPy arrays under plain names."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np
import safetensors
import safetensors.numpy

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.layers.nesting import leaf_layers
from keras_cnnfam.zoo.peers import Peer
from keras_cnnfam.zoo.torch_files import read_torch_file
from keras_cnnfam.zoo.variants import VARIANTS

Arrays = dict[str, np.ndarray]

_WRAPPERS = re.compile(r"^((module|_orig_mod)\.)+")
# Counters, and auxiliary heads, which we start afresh.
_UNUSED = re.compile(r".*\.num_batches_tracked|(AuxLogits|aux\d)\..*")
_UNNAMED = re.compile(r"(conv2d|batch_normalization)(?:_(\d+))?(/.*)")


def read_file(path: Path, peer: Peer) -> Mapping[str, Any]:
    """Read a checkpoint's arrays.

    Raises `ValueError` or `OSError`, with the cause, for a file that cannot be read.
    """
    if peer.is_keras:
        # Keras loads these by position, and their names are from older versions of it.
        options = VARIANTS[peer.model].arguments
        model = getattr(keras.applications, peer.name.partition("/")[2])(weights=None, **options)
        model.load_weights(path)
        return from_model(model)
    if peer.read_file:
        return peer.read_file(path)
    if path.suffix != ".safetensors" and not _looks_like_safetensors(path):
        return read_torch_file(path)
    try:
        return safetensors.numpy.load_file(path)
    except safetensors.SafetensorError as error:
        raise ValueError(f"it is truncated, or not safetensors ({error})") from error


def from_model(model: Any) -> Mapping[str, Any]:
    if isinstance(model, keras.Model):
        return {f"{x.name}/{each.name}": each for x in leaf_layers(model) for each in x.weights}
    return model.state_dict()


def tidy(given: Mapping[str, Any], peer: Peer) -> Arrays:
    arrays = {}
    for name, value in given.items():
        plain = _keras_name(str(name)) if peer.is_keras else _WRAPPERS.sub("", str(name))
        for pattern, replacement in peer.renamed:
            plain = re.sub(pattern, replacement, plain)
        if plain in arrays:
            raise UsageError(f"Two arrays are both named {plain!r}.")
        if not _UNUSED.fullmatch(plain):
            arrays[plain] = _as_array(name, value)
    return _renumbered(arrays) if peer.is_keras else arrays


def _looks_like_safetensors(path: Path) -> bool:
    """Return whether a file starts with a length and JSON.

    The hub's own cache keeps files under names without a suffix.
    """
    with path.open("rb") as file:
        return file.read(9)[8:] == b"{"


def _keras_name(path: str) -> str:
    return "/".join(path.removesuffix(":0").split("/")[-2:])


def _renumbered(arrays: Arrays) -> Arrays:
    """Number unnamed layers from 0. Keras counts them across all the models of a process."""
    matches = {name: match for name in arrays if (match := _UNNAMED.fullmatch(name))}
    renamed: dict[str, str] = {}
    for kind in {match[1] for match in matches.values()}:
        numbers = {name: int(m[2] or 0) for name, m in matches.items() if m[1] == kind}
        first = min(numbers.values())
        renamed |= {name: f"{kind}_{n - first}{matches[name][3]}" for name, n in numbers.items()}
    return {renamed.get(name, name): array for name, array in arrays.items()}


def _as_array(name: str, value: Any) -> np.ndarray:
    if hasattr(value, "detach"):
        value = value.detach().cpu().float()
    try:
        return np.asarray(value.numpy() if hasattr(value, "numpy") else value, dtype=np.float32)
    except (TypeError, ValueError) as error:
        raise UsageError(f"{name!r} is not an array of numbers.") from error
