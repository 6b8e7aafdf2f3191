"""Puts a backbone and a detector's layers together as a model, with its card."""

from collections.abc import Sequence
from typing import Any

import keras

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.applications.backbones import Backbone, checked_shape
from keras_cnnfam.applications.detection.anchor_free import wire_anchor_free
from keras_cnnfam.applications.detection.faster_rcnn import wire_faster_rcnn
from keras_cnnfam.applications.detection.options import (
    AnchorFreeOptions,
    FasterRCNNOptions,
    Options,
    SSDOptions,
)
from keras_cnnfam.applications.detection.ssd import wire_ssd
from keras_cnnfam.formats.card import Card, View, attach_card
from keras_cnnfam.formats.describing import describe
from keras_cnnfam.formats.round_trips import equip
from keras_cnnfam.layers.detection.detector import Detector
from keras_cnnfam.layers.nesting import batch_norms
from keras_cnnfam.task_names import TASK_FOR

# By a detector's options: its name, what wires it, and its images' usual side.
_KINDS: dict[type, tuple[str, Any, int | None]] = {
    AnchorFreeOptions: ("anchor_free", wire_anchor_free, 320),
    SSDOptions: ("ssd", wire_ssd, 300),
    FasterRCNNOptions: ("faster_rcnn", wire_faster_rcnn, None),
}


def assemble_detector(
    backbone: keras.Model,
    class_names: Sequence[str],
    input_shape: Sequence[int | None] | None,
    options: Options,
    name: str | None,
) -> keras.Model:
    body, (kind, wire, side) = Backbone(backbone), _KINDS[type(options)]
    shape = checked_shape(input_shape or (side, side, body.channels))
    if shape[2] != body.channels:
        raise UsageError(f"{backbone.name} takes {body.channels} channels; got {shape}.")
    images = keras.Input(shape, dtype="float32")
    name = name or f"{kind}_{backbone.name}"
    model = Detector(images, wire(images, body, class_names, options), name=name)
    for layer in batch_norms(model) if options.bn_momentum is not None else ():
        layer.momentum = options.bn_momentum
    any_size = View(800, longest=1333) if options.pyramid else View(600, longest=1000)
    view = View.whole(*shape[:2]) if shape[0] else any_size
    attach_card(model, Card(view, tuple(class_names), task=TASK_FOR["boxes"], outputs="boxes"))
    equip(model)
    attach_card(model, describe(model))  # which adds the backbone's origin
    return model
