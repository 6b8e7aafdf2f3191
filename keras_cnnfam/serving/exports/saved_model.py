"""A SavedModel that loads with TensorFlow alone."""

import fnmatch
import shutil
import timeit
from pathlib import Path
from typing import Any

import tensorflow as tf
from google.protobuf.wrappers_pb2 import BytesValue

from keras_cnnfam._support import onednn
from keras_cnnfam._support.files import Location, local_copy, matching
from keras_cnnfam.formats.export_files import CARD_FILE, DEFAULT, EXTRA_FOLDER, GRAPH_FILE, UINT8
from keras_cnnfam.tasks.served import Served

_OURS = (GRAPH_FILE, "fingerprint.pb", "variables/variables.*", f"{EXTRA_FOLDER}/{CARD_FILE}")


def write(served: Served, path: Path) -> dict[str, float]:
    """Write a SavedModel and run it, for its difference from the model and its time an image."""
    save_signatures(served.variables, path, served.signatures(), served.convertible())
    (path / EXTRA_FOLDER).mkdir()
    (path / EXTRA_FOLDER / CARD_FILE).write_text(served.card_json, "utf-8")
    loaded = tf.saved_model.load(str(path))
    difference = served.check_saved(loaded.signatures)
    images = tf.constant(served.sample()[: onednn.fewest_images()])
    seconds = timeit.repeat(lambda: loaded.signatures[DEFAULT](images=images), number=1, repeat=3)
    return {"difference": difference, "milliseconds": 1000 * min(seconds) / len(images)}


def save_signatures(
    variables: Any, path: Path, signatures: dict[str, Any], convertible: Any = None
) -> None:
    root = tf.Module()
    root.weights, root.convertible = variables, convertible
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
    """Write a request of each signature, for TF Serving to run as it loads, as `PredictionLog`s."""

    def field(number: int, contents: bytes) -> bytes:
        """Encode one field. Protobuf's wire format is that of any message with a field of bytes."""
        return bytes([number << 3 | 2]) + BytesValue(value=contents).SerializeToString()[1:]

    sample = served.sample()[:1]
    pixels, names = sample.astype("uint8"), served.signatures()
    inputs = {DEFAULT: ("images", sample), UINT8: ("images", pixels)}
    with tf.io.TFRecordWriter(str(path / EXTRA_FOLDER / "tf_serving_warmup_requests")) as records:
        for name in names:
            key, value = inputs.get(name) or ("image_bytes", [tf.io.encode_jpeg(pixels[0]).numpy()])
            entry = field(1, key.encode()) + field(
                2, tf.make_tensor_proto(value).SerializeToString()
            )
            request = field(1, field(3, name.encode())) + field(2, entry)
            records.write(field(6, field(1, request)))
