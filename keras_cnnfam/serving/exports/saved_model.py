"""A SavedModel that loads with TensorFlow alone."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_cnnfam._support.files import Location, write_json
from keras_cnnfam.data.decoding import decode_request, decoded_side
from keras_cnnfam.serving.exports.served import Outputs, Served, require_agreement
from keras_cnnfam.tasks.framed_model import FramedModel

_PARTS = {"saved_model.pb", "fingerprint.pb", "variables", "assets", "assets.extra"}


def write(served: Served, path: Path) -> float:
    """Write, load and run it. Returns its largest difference from the model."""
    task, framed = served.task, served.framed
    if framed and (framed.shape[2] not in (1, 3) or task.bytes_signature is None):
        framed = None
    extras = {str(task.bytes_signature): _from_bytes(served, framed)} if framed else {}
    save_signatures(served, path, served.spec, **extras)
    if served.card:
        write_json(path / "assets.extra" / "card.json", served.card.to_json())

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


def is_replaceable(path: Location) -> bool:
    if not path.is_dir():
        return False
    names = {entry.name for entry in path.iterdir() if entry.name != ".DS_Store"}
    return not names or ("saved_model.pb" in names and names <= _PARTS)


def _from_bytes(served: Served, framed: FramedModel) -> Any:
    def frame(contents: tf.Tensor) -> tf.Tensor:
        return framed.frame(decode_request(contents, decoded_side(framed.resized_side)))

    def answer(image_bytes: tf.Tensor) -> Outputs:
        images = tf.map_fn(frame, image_bytes, fn_output_signature=tf.TensorSpec(framed.shape))
        return served.task.readable(served.forward(images))

    spec = tf.TensorSpec((None,), tf.string, "image_bytes")
    return tf.function(answer, input_signature=[spec], autograph=False)
