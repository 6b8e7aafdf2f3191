"""A model's description and coded arrays, between a version and a checksum."""

import hashlib
import json
import lzma
import struct
import textwrap
from collections.abc import Sequence
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.formats.card import Card, attach_card
from keras_cnnfam.formats.cnnz.codec import Layout, decode, encode
from keras_cnnfam.formats.records import require_readable_version
from keras_cnnfam.layers.backends import require_tensorflow
from keras_cnnfam.layers.stand_in import STAND_INS

FORMAT_VERSION = 1
MODEL_FILE = "model.cnnz"

_MAGIC = b"\x89CNNZ\r\n\x1a"
_START = struct.Struct("<8sII")  # the magic, the version, and the header's length
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_MOST_HEADER_BYTES = 2**25
_MOST_WEIGHTS = 2**29
_LARGEST_CONSTANT = 2**22
_MOST_FILE_BYTES = 4 * _MOST_WEIGHTS + _MOST_HEADER_BYTES


def is_meant_as_one(file: Path) -> bool:
    with file.open("rb") as stream:
        return file.suffix == ".cnnz" or stream.read(len(_MAGIC)) == _MAGIC


def to_bytes(
    model: keras.Model, arrays: Sequence[np.ndarray], gaps: bool = True, huffman: bool = True
) -> bytes:
    """Return a `.cnnz` file's contents.

    `arrays` stand for `model.weights`. The model must be functional and not compiled.
    """
    if any(weight.dtype != "float32" for weight in model.weights):
        raise UsageError(f"{model.name} has weights that are not float32.")
    if model.count_params() > _MOST_WEIGHTS:
        raise UsageError(f"A .cnnz file holds at most {_MOST_WEIGHTS:,} weights.")
    # Transposed, so that a filter's weights are neighbours: they are often pruned together.
    coded = [encode(array.T, gaps, huffman) for array in arrays]
    card = Card.of(model)
    header = {
        "model": keras.saving.serialize_keras_object(model),
        "card": replace(card, familiar=None).to_json() if card else None,
        "arrays": [astuple(layout) for layout, _ in coded],
    }
    packed = lzma.compress(json.dumps(header).encode(), check=lzma.CHECK_NONE)
    start = _START.pack(_MAGIC, FORMAT_VERSION, len(packed))
    body = b"".join([start, packed, *(contents for _, contents in coded)])
    return body + hashlib.sha256(body).digest()


def read(file: Path, name: object) -> keras.Model:
    """Open a `.cnnz` file.

    Nothing large is allocated until the sizes agree with the file's length and the model.
    """
    require_tensorflow(f"Opening {name}")
    header_length = _verify(file, name)
    try:
        with file.open("rb") as stream:
            stream.seek(_START.size)
            header = _read_header(stream.read(min(header_length, _MOST_HEADER_BYTES)))
            layouts = [Layout(tuple(shape), *rest) for shape, *rest in header["arrays"]]
            _check_sizes(layouts, file.stat().st_size - stream.tell() - _CHECKSUM_BYTES)
            _rehearse(header["model"], layouts)
            model = _build(header["model"])
            for weight, layout in zip(model.weights, layouts, strict=True):
                weight.assign(decode(layout, stream.read(layout.byte_count)).T)
        attach_card(model, Card.from_json(header["card"]) if header["card"] else None)
    # Keras raises almost any type on a description that is not a model's.
    except Exception as error:
        cause = textwrap.shorten(str(error).split("Exception encountered:")[-1], 300)
        raise UsageError(f"Cannot load {name}: {cause}") from error
    return model


def _verify(file: Path, name: object) -> int:
    """Check the start and the checksum, and give the header's length."""
    size = file.stat().st_size
    if size > _MOST_FILE_BYTES:
        raise UsageError(f"{name} is past the {_MOST_FILE_BYTES:,} bytes of a .cnnz file.")
    with file.open("rb") as stream:
        start = stream.read(_START.size)
        if size < _START.size + _CHECKSUM_BYTES or not start.startswith(_MAGIC):
            raise UsageError(f"{name} is not a whole .cnnz file.")
        _, version, header_length = _START.unpack(start)
        require_readable_version(str(name), version, FORMAT_VERSION)
        digest = hashlib.sha256(start)
        while chunk := stream.read(min(2**20, size - _CHECKSUM_BYTES - stream.tell())):
            digest.update(chunk)
        if digest.digest() != stream.read():
            raise UsageError(f"{name} fails its checksum: it is cut short or altered.")
    return header_length


def _read_header(packed: bytes) -> dict[str, Any]:
    unpacker = lzma.LZMADecompressor(lzma.FORMAT_XZ, memlimit=_MOST_HEADER_BYTES)
    text = unpacker.decompress(packed, _MOST_HEADER_BYTES)
    if not unpacker.eof:
        raise ValueError(f"its header is incomplete, or past {_MOST_HEADER_BYTES:,} bytes")
    return json.loads(text)


def _check_sizes(layouts: list[Layout], byte_count: int) -> None:
    for layout in layouts:
        layout.check()
    if sum(layout.size for layout in layouts) > _MOST_WEIGHTS:
        raise ValueError(f"it declares more than {_MOST_WEIGHTS:,} weights")
    if sum(layout.byte_count for layout in layouts) != byte_count:
        raise ValueError("its arrays do not add up to its length")


def _rehearse(config: dict[str, Any], layouts: list[Layout]) -> None:
    """Build in a graph that never runs, and stop at the first weight too many."""
    import tensorflow as tf

    weights_left, arrays_left = sum(layout.size for layout in layouts), len(layouts)

    def count(create: Any, **options: Any) -> Any:
        nonlocal weights_left, arrays_left
        variable = create(**options)
        if variable.dtype.is_floating or variable.shape != (2,):  # which is a random state
            weights_left -= variable.shape.num_elements()
            arrays_left -= 1
        if min(weights_left, arrays_left) < 0:
            raise ValueError("its model has more weights than it stores")
        return variable

    with tf.Graph().as_default() as graph, tf.variable_creator_scope(count):
        _build(config)
    # Layers also make constants, such as a mean for every pixel.
    sizes = (x.shape.num_elements() or 0 for op in graph.get_operations() for x in op.outputs)
    if max(sizes, default=0) > max(_LARGEST_CONSTANT, *(layout.size for layout in layouts)):
        raise ValueError("its model makes an array larger than any that it stores")


def _build(config: dict[str, Any]) -> keras.Model:
    with keras.saving.custom_object_scope(STAND_INS):
        return keras.saving.deserialize_keras_object(json.loads(json.dumps(config)), safe_mode=True)
