"""Detectors from published checkpoints, for COCO's classes or for others."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from keras_cnnfam.applications.backbones import names_of
from keras_cnnfam.applications.by_name import create_model
from keras_cnnfam.applications.detection.assembler import assemble_detector
from keras_cnnfam.applications.detection.options import (
    AnchorFreeOptions,
    FasterRCNNOptions,
    SSDOptions,
)
from keras_cnnfam.applications.from_peers import import_classifier
from keras_cnnfam.formats.card import Card, View, attach_card
from keras_cnnfam.formats.describing import mark_origin
from keras_cnnfam.layers.nesting import batch_norms, leaf_layers
from keras_cnnfam.zoo.detector_arrays import PortedDetector, port
from keras_cnnfam.zoo.detector_weights import DetectorRecord
from keras_cnnfam.zoo.porting import MismatchError

OPTIONS = {"AnchorFree": AnchorFreeOptions, "SSD": SSDOptions, "FasterRCNN": FasterRCNNOptions}


def import_detector(
    record: DetectorRecord,
    arrays: Any,
    classes: Any = None,
    input_shape: Sequence[int | None] | None = None,
    name: str | None = None,
    **options: Any,
) -> keras.Model:
    """Build a detector from a checkpoint's arrays.

    A class that the checkpoint knows by name keeps its rows of the head. Others begin afresh.
    """
    ported = port(record, arrays)
    inputs: Any = {"input_shape": (None, None, 3), "mean": record.mean, "std": record.std}
    if ported.holds_backbone:
        backbone = create_model(record.variant.arguments["backbone"], include_top=False, **inputs)
    else:
        backbone = import_classifier(
            record.backbone_peer, ported.backbone, include_top=False, **inputs
        )
    names = ported.class_names if classes is None else names_of(classes)
    settings = OPTIONS[record.variant.constructor](**record.options(input_shape) | options)
    model = assemble_detector(backbone, names, input_shape, settings, name or record.model)
    known = {name.casefold(): row for row, name in enumerate(ported.class_names, 1)}
    rows = [0, *(known.get(name.casefold()) for name in names)]
    if classes == len(ported.class_names):
        rows = list(range(len(rows)))
    own = [x for x in leaf_layers(model) if x.weights]
    first, filled = own[0], set() if ported.holds_backbone else set(leaf_layers(backbone))
    own = [layer for layer in own if layer not in filled]
    if odd := {layer.name for layer in own} ^ ported.layers.keys():
        raise MismatchError(f"{record.name} does not fit these arguments: see {min(odd)}.")
    for layer in own:
        _fill(layer, ported, rows)
    for layer in batch_norms(model) if ported.is_folded else ():
        layer.trainable = False  # an identity, which a batch's statistics would not be

    card = Card.of(model) or Card(View(1))
    view = replace(card.view, interpolation=record.interpolation)
    origin, licence = (record.name, record.licence) if record.is_published else (record.peer, None)
    attach_card(model, replace(card, view=view, weights=origin, licence=licence))
    mark_origin(first, origin, licence)
    return model


def _fill(layer: keras.Layer, ported: PortedDetector, rows: Sequence[int | None]) -> None:
    values, fresh = ported.layers[layer.name], layer.get_weights()
    if "_classes" in layer.name or layer.name == "rcnn_boxes":
        width, count = 4 if layer.name == "rcnn_boxes" else 1, len(ported.class_names) + 1
        values = [_with_rows(*pair, rows, count, width) for pair in zip(values, fresh, strict=True)]
    if (found := [each.shape for each in values]) != (wanted := [each.shape for each in fresh]):
        raise MismatchError(f"{layer.name} needs {wanted}, and {ported.record.name} has {found}.")
    layer.set_weights(values)


def _with_rows(
    stored: np.ndarray, fresh: np.ndarray, rows: Sequence[int | None], count: int, width: int
) -> np.ndarray:
    """Return a fresh head's weights, with the stored rows of the classes that remain.

    The last axis runs over anchors, then classes, then `width` values.
    """
    old = stored.reshape(*stored.shape[:-1], -1, count, width)
    new = fresh.reshape(*fresh.shape[:-1], -1, len(rows), width).copy()
    if old.shape[:-2] != new.shape[:-2]:
        return stored
    for place, row in enumerate(rows):
        if row is not None:
            new[..., place, :] = old[..., row, :]
    return new.reshape(fresh.shape)
