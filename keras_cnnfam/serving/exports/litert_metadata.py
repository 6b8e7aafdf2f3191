"""The standard metadata of a `.tflite` file, which MediaPipe and Android's tools read.

A table is written here as a dict from each field's place in TensorFlow Lite's metadata schema.
"""

from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from keras_cnnfam.formats.familiar import NOVELTY
from keras_cnnfam.serving.exports.litert_editing import packed
from keras_cnnfam.tasks.served import Served

LABELS_FILE = "labels.txt"

_FEATURE, _IMAGE = np.uint8(1), np.uint8(2)  # kinds of content
_COLOUR_SPACES = {3: np.uint8(1), 1: np.uint8(2)}
_NORMALIZATION = np.uint8(1)
_LABELLED = {"probabilities": np.uint8(2), "classes": np.uint8(3)}  # by place, and by value


def with_metadata(contents: bytes, served: Served) -> bytes:
    model = schema.ModelT.InitFromPackedBuf(contents)
    (signature,) = model.signatureDefs
    graph = model.subgraphs[signature.subgraphIndex]
    name_of = {each.tensorIndex: each.name for each in signature.outputs}
    graph.outputs = sorted(graph.outputs, key=lambda index: name_of[index] == NOVELTY.encode())
    outputs: list[dict[int, Any]] = [
        {0: name_of[x], 3: {0: _FEATURE, 1: {}}} for x in graph.outputs
    ]
    for output in outputs if served.task.class_names else ():
        kind = _LABELLED.get(output[0].decode())
        if kind:
            output[6] = [{0: LABELS_FILE, 2: kind}]
    images = {
        0: "images",
        1: "Pixels in 0..255. The model normalises them itself.",
        3: {0: _IMAGE, 1: {0: _COLOUR_SPACES.get(served.shape[2] or 0)}},
        4: [{0: _NORMALIZATION, 1: {0: np.zeros(1, "f4"), 1: np.ones(1, "f4")}}],
        5: {0: np.full(1, 255, "f4"), 1: np.zeros(1, "f4")},  # the largest and least values
    }
    licence = served.card and served.card.licence
    described = {0: served.task.model.name, 3: [{2: [images], 3: outputs}], 5: licence, 7: "1.0.0"}
    builder = flatbuffers.Builder()
    builder.Finish(_write(builder, described), b"M001")

    buffer, entry = schema.BufferT(), schema.MetadataT()
    buffer.data = np.frombuffer(builder.Output(), np.uint8)
    entry.name, entry.buffer = "TFLITE_METADATA", len(model.buffers)
    model.buffers, model.metadata = [*model.buffers, buffer], [*(model.metadata or ()), entry]
    return packed(model, len(contents))


def _write(builder: flatbuffers.Builder, value: Any) -> int:
    """Write text, an array, a list of tables or a table, and return its offset."""
    if isinstance(value, str | bytes):
        return builder.CreateString(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        offsets = [_write(builder, item) for item in value]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()
    numbers = {place: x for place, x in value.items() if isinstance(x, np.uint8)}
    others = {k: _write(builder, x) for k, x in value.items() if x is not None and k not in numbers}
    builder.StartObject(max(value, default=0) + 1)
    for place, offset in others.items():
        builder.PrependUOffsetTRelativeSlot(place, offset, 0)
    for place, number in numbers.items():
        builder.PrependUint8Slot(place, int(number), 0)
    return builder.EndObject()
