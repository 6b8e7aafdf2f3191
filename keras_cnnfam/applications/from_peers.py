"""Classifiers from the arrays of torchvision, timm and keras.applications."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import keras
import numpy as np
from numpy.typing import ArrayLike

from keras_cnnfam._support.errors import UsageError, describe_unknown
from keras_cnnfam.applications.by_name import create_model
from keras_cnnfam.graph.convolutional import dense_to_conv
from keras_cnnfam.zoo.arrays import from_model, read_file, tidy
from keras_cnnfam.zoo.catalogue import HUB_PREFIX, records
from keras_cnnfam.zoo.peers import PEERS, Peer
from keras_cnnfam.zoo.porting import classifier_size
from keras_cnnfam.zoo.pretrained import IMAGENET_CLASSES, Checkpoint

_LIBRARIES = {"keras.applications": "keras", "keras_applications": "keras", "tv": "torchvision"}


def import_classifier(
    name: str,
    state_dict: Any,
    input_shape: Sequence[int | None] | None = None,
    mean: ArrayLike | None = None,
    std: ArrayLike | None = None,
    **arguments: Any,
) -> keras.Model:
    """Do what `import_weights` does, for a classifier."""
    peer = _find_peer(name)
    arrays = tidy(as_mapping(state_dict, peer), peer)
    usual = (peer.read_statistics and peer.read_statistics(arrays)) or peer.statistics
    statistics = _statistic("mean", mean, usual[0]), _statistic("std", std, usual[1])
    peer = replace(peer, statistics=statistics)
    if peer.read_graph:
        peer = replace(peer, graph={**peer.graph, **peer.read_graph(arrays, arguments)})
    classes = classifier_size(peer, arrays)
    checkpoint = Checkpoint(
        peer.name, peer, lambda: arrays, classes or IMAGENET_CLASSES, has_top=classes is not None
    )
    slides = peer.slides_head and arguments.get("include_top", True)
    if slides and isinstance(input_shape, tuple | list) and len(input_shape) == 3:
        native = peer.view.size
        # Its map grows by one for each 32 pixels.
        if any(side is None or side >= native + 32 for side in input_shape[:2]):
            smaller = (*(min(side or native, native) for side in input_shape[:2]), input_shape[2])
            model = create_model(peer.model, weights=checkpoint, input_shape=smaller, **arguments)
            return dense_to_conv(model, input_shape)
    return create_model(peer.model, weights=checkpoint, input_shape=input_shape, **arguments)


def folded(name: str) -> str:
    library, _, model = name.strip().lower().partition("/")
    return f"{_LIBRARIES.get(library, library)}/{model.replace('_', '')}"


def _find_peer(name: str) -> Peer:
    known = dict(PEERS)
    for record in records().values():
        if record.location.startswith(HUB_PREFIX):
            known[record.location.removeprefix(HUB_PREFIX)] = record.peer
    for key, peer in known.items():
        if folded(key) == folded(str(name)):
            return peer
    raise UsageError(describe_unknown("network to import", name, known))


def _statistic(name: str, given: ArrayLike | None, usual: tuple[float, ...]) -> tuple[float, ...]:
    if given is None:
        return usual
    try:
        values = tuple(map(float, np.ravel(given)))
    except (TypeError, ValueError) as error:
        raise UsageError(f"{name} must be a number, or one for each channel.") from error
    return values * len(usual) if len(values) == 1 else values


def as_mapping(source: Any, peer: Peer) -> Mapping[str, Any]:
    if isinstance(source, Mapping):
        inner = source.get("state_dict", source.get("model"))
        return inner if isinstance(inner, Mapping) else source
    if isinstance(source, keras.Model) or hasattr(source, "state_dict"):
        return from_model(source)
    if not isinstance(source, str | os.PathLike):
        raise UsageError(
            "import_weights takes arrays by name, a model or a file; got "
            f"{type(source).__name__}. A list, as from get_weights(), has no names to match."
        )
    path = Path(source).expanduser()
    try:
        return read_file(path, peer)
    except (ValueError, OSError) as error:
        raise UsageError(f"Cannot read {path}: {error}.") from error
