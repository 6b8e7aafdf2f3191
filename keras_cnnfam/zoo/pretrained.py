"""Building a model around a checkpoint."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.formats.card import Card, attach_card
from keras_cnnfam.formats.describing import mark_origin
from keras_cnnfam.zoo.adapting import border_kernel, channel_statistics, transfer
from keras_cnnfam.zoo.arrays import Arrays, read_file, tidy
from keras_cnnfam.zoo.catalogue import IMAGENET_CLASSES, Record, imagenet_classes
from keras_cnnfam.zoo.fetching import checksum_of, damaged, fetch
from keras_cnnfam.zoo.peers import Peer
from keras_cnnfam.zoo.porting import MismatchError, Target, fill, without_classifier
from keras_cnnfam.zoo.selection import choose_record, require_fitting
from keras_cnnfam.zoo.variants import VARIANTS


@dataclass(frozen=True)
class Checkpoint:
    """A peer's arrays. They are read last, so that a wrong argument costs no download."""

    name: str
    peer: Peer
    read: Callable[[], Arrays]
    classes: int = IMAGENET_CLASSES
    has_top: bool = True
    licence: str | None = None
    checksum: Callable[[], str | None] = lambda: None


def build_pretrained(
    constructor: str,
    build: Callable[..., keras.Model],
    defaults: Mapping[str, Any],
    arguments: Mapping[str, Any],
) -> keras.Model:
    """Call `build` with the arguments that `arguments["weights"]` needs, and load them."""
    checkpoint = arguments["weights"]
    if not isinstance(checkpoint, Checkpoint):
        record, path = choose_record(constructor, defaults, arguments)
        read = functools.partial(_read_record, record, path)
        checksum = functools.partial(checksum_of, record, path)
        checkpoint = Checkpoint(
            record.name,
            record.peer,
            read,
            record.classes,
            licence=record.licence,
            checksum=checksum,
        )
    peer = checkpoint.peer
    graph = {**VARIANTS[peer.model].arguments, **peer.graph}
    require_fitting(checkpoint.name, graph, defaults, arguments)
    wanted = {"classes": checkpoint.classes, **arguments, **graph, "weights": None}
    name, input_tensor = wanted.get("name"), wanted.get("input_tensor")
    has_top = wanted.get("include_top", True)
    size = wanted.get("resolution", peer.view.size)
    if has_top and input_tensor is None and wanted.get("input_shape") is None:
        wanted["input_shape"] = (size, size, 3)
    shape = getattr(input_tensor, "shape", wanted.get("input_shape"))
    if wanted.get("include_preprocessing", True):
        wanted |= _settle_statistics(checkpoint, shape, arguments)

    target = Target.of(build(**wanted), name, input_tensor)
    arrays = checkpoint.read()
    try:
        if has_top and wanted["classes"] == checkpoint.classes:
            fill(target, peer, arrays)
        else:
            body, own = without_classifier(target, peer, arrays)
            fill(body, peer, own)
    except MismatchError:
        native = {
            "input_shape": (peer.view.size, peer.view.size, 3),
            "include_top": checkpoint.has_top or has_top,
            "classes": checkpoint.classes,
        }
        if all(wanted.get(key, True) == value for key, value in native.items()):
            raise
        source = Target.of(build(name="native", **native, **graph), None, None)
        fill(source, peer, arrays)
        channels = next(iter(target.layers.values())).kernel.shape[2]
        if (border := border_kernel(source, channels, peer.statistics)) is not None:
            model = build(**wanted, border_kernel=border)
            model.name, target = target.model.name, Target.of(model, name, input_tensor)
        transfer(source, target, peer.statistics)

    card = Card.of(target.model) or Card(peer.view)
    is_imagenet = has_top and wanted["classes"] == checkpoint.classes == IMAGENET_CLASSES
    side = int(shape[-2]) if shape is not None and shape[-3] and shape[-2] else size
    # The checkpoint's crop goes with its own head, or with none. A new head is the user's to frame.
    is_as_tested = not has_top or (checkpoint.has_top and wanted["classes"] == checkpoint.classes)
    card = replace(
        card,
        view=replace(peer.view, size=side) if is_as_tested and not card.view.width else card.view,
        class_names=tuple(label for _, label in imagenet_classes()) if is_imagenet else None,
        weights=checkpoint.name,
        licence=checkpoint.licence,
        weights_checksum=checkpoint.checksum(),
    )
    mark_origin(next(iter(target.layers.values())), checkpoint.name, checkpoint.licence)
    attach_card(target.model, card)
    return target.model


def _settle_statistics(
    checkpoint: Checkpoint, shape: Any, arguments: Mapping[str, Any]
) -> dict[str, tuple[float, ...]]:
    try:
        channels = max(1, int(shape[-1]))
    except (TypeError, ValueError, LookupError):
        channels = 3  # the default; the constructor reports a malformed shape
    needed = {}
    for key, rgb in zip(("mean", "std"), checkpoint.peer.statistics, strict=True):
        needed[key], given = channel_statistics(rgb, channels), arguments.get(key)
        if given is not None and not _is_close(given, needed[key]):
            raise UsageError(
                f"{key} contradicts the weights {checkpoint.name}, which need {key}={needed[key]}. "
                "Leave it out; in a recipe, set data.normalization=model."
            )
    return needed


def _is_close(given: Any, needed: tuple[float, ...]) -> bool:
    try:
        return np.allclose(given, needed)
    except (TypeError, ValueError):
        return False


def _read_record(record: Record, path: Path | None) -> Arrays:
    path = fetch(record, path)
    try:
        return tidy(read_file(path, record.peer), record.peer)
    except (ValueError, OSError) as error:
        raise damaged(path, error) from error
