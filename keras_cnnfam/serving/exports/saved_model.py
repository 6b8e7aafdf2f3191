"""A SavedModel that loads with TensorFlow alone."""

import fnmatch
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.wrappers_pb2 import BytesValue

from keras_cnnfam._support.files import Location, local_copy, matching
from keras_cnnfam.data.decoding import decode_request, decoded_side
from keras_cnnfam.formats.exported import CARD_FILE, EXTRA_FOLDER, GRAPH_FILE
from keras_cnnfam.serving.exports.served import Outputs, Served, require_agreement
from keras_cnnfam.tasks.framed_model import FramedModel

_UINT8 = "serving_uint8"
_OURS = (GRAPH_FILE, "fingerprint.pb", "variables/variables.*", f"{EXTRA_FOLDER}/{CARD_FILE}")


def write(served: Served, path: Path) -> float:
    """Write, load and run it. Returns its largest difference from the model."""
    task, framed = served.task, served.framed
    if framed and (framed.shape[2] not in (1, 3) or task.bytes_signature is None):
        framed = None
    extras = {str(task.bytes_signature): _from_bytes(served, framed)} if framed else {}
    extras[_UINT8] = tf.function(
        lambda images: served.forward(tf.cast(images, tf.float32)),
        input_signature=[tf.TensorSpec(served.spec.shape, tf.uint8, "images")],
        autograph=False,
    )
    save_signatures(served, path, served.spec, **extras)
    (path / EXTRA_FOLDER).mkdir()
    (path / EXTRA_FOLDER / CARD_FILE).write_text(served.card_json, "utf-8")

    loaded, images = tf.saved_model.load(str(path)), served.sample()
    found = dict(loaded.signatures["serving_default"](images=images))
    expected = served.source_outputs(images)
    if framed:
        pixels = tf.cast(images, tf.uint8)
        read = loaded.signatures[task.bytes_signature](image_bytes=tf.io.encode_png(pixels))
        wanted = served.source_outputs(np.stack([framed.frame(image) for image in pixels]))
        for name, each in task.readable(wanted).items():
            if each.dtype != tf.string:
                found[f"read {name}"], expected[f"read {name}"] = read[name], each
    return require_agreement(found, expected)


def save_signatures(served: Served, path: Path, spec: tf.TensorSpec, **extras: Any) -> None:
    root = tf.Module()
    root.weights = served.variables
    default = tf.function(
        lambda images: served.forward(images), input_signature=[spec], autograph=False
    )
    signatures = {"serving_default": default, **extras}
    for name, function in signatures.items():
        setattr(root, name, function)
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(root, str(path), signatures, options)


def keep_users_files(old: Location, new: Path, inside: str = "") -> None:
    """Copy whatever the user has put in an earlier export, such as warm-up requests."""
    for entry in matching(old, "*"):
        name, target = inside + entry.name, new / entry.name
        if entry.is_dir():
            keep_users_files(entry, target, f"{name}/")
        elif not any(fnmatch.fnmatchcase(name, pattern) for pattern in _OURS):
            target.parent.mkdir(parents=True, exist_ok=True)
            with local_copy(entry) as file:
                shutil.copyfile(file, target)


def write_warmup(served: Served, path: Path) -> None:
    """Write one request for TF Serving to run as it loads, as a `PredictionLog` message."""

    def field(number: int, contents: bytes) -> bytes:
        """Protobuf's wire format is that of any message with a field of bytes."""
        return bytes([number << 3 | 2]) + BytesValue(value=contents).SerializeToString()[1:]

    images = tf.make_tensor_proto(served.sample()[:1]).SerializeToString()
    request = field(1, field(3, b"serving_default")) + field(
        2, field(1, b"images") + field(2, images)
    )
    with tf.io.TFRecordWriter(str(path / EXTRA_FOLDER / "tf_serving_warmup_requests")) as records:
        records.write(field(6, field(1, request)))


def _from_bytes(served: Served, framed: FramedModel) -> Any:
    def frame(contents: tf.Tensor) -> tf.Tensor:
        return framed.frame(decode_request(contents, decoded_side(framed.resized_side)))

    def answer(image_bytes: tf.Tensor) -> Outputs:
        images = tf.map_fn(frame, image_bytes, fn_output_signature=tf.TensorSpec(framed.shape))
        return served.task.readable(served.forward(images))

    spec = tf.TensorSpec((None,), tf.string, "image_bytes")
    return tf.function(answer, input_signature=[spec], autograph=False)
