"""A SavedModel that loads with TensorFlow alone."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_cnnfam._support.files import Location, write_json
from keras_cnnfam.data.decoding import decode_request, decoded_side
from keras_cnnfam.serving.exports.served import Outputs, Served, require_agreement
from keras_cnnfam.tasks.framed_model import Classifier

_PARTS = {"saved_model.pb", "fingerprint.pb", "variables", "assets", "assets.extra"}


def write(served: Served, path: Path) -> float:
    """Write, load and run it. Returns its largest difference from the model."""
    classifier = served.classifier
    if classifier and classifier.shape[2] not in (1, 3):
        classifier = None
    extras = {"classify_bytes": _classify_bytes(served, classifier)} if classifier else {}
    save_signatures(served, path, served.spec, **extras)
    if served.card:
        write_json(path / "assets.extra" / "card.json", served.card.to_json())

    loaded, images = tf.saved_model.load(str(path)), served.sample()
    found = dict(loaded.signatures["serving_default"](images=images))
    expected = served.source_outputs(images)
    if classifier:
        pixels = tf.cast(images, tf.uint8)
        encoded = tf.io.encode_png(pixels)
        found["scores"] = loaded.signatures["classify_bytes"](image_bytes=encoded)["scores"]
        framed = served.source_outputs(np.stack([classifier.frame(image) for image in pixels]))
        expected["scores"] = _rank(classifier, framed)["scores"]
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


def _classify_bytes(served: Served, classifier: Classifier) -> Any:
    def frame(contents: tf.Tensor) -> tf.Tensor:
        return classifier.frame(decode_request(contents, decoded_side(classifier.resized_side)))

    @tf.function(
        input_signature=[tf.TensorSpec((None,), tf.string, "image_bytes")], autograph=False
    )
    def classify_bytes(image_bytes: tf.Tensor) -> Outputs:
        images = tf.map_fn(frame, image_bytes, fn_output_signature=tf.TensorSpec(classifier.shape))
        return _rank(classifier, served.forward(images))

    return classify_bytes


def _rank(classifier: Classifier, outputs: Outputs) -> Outputs:
    scores = outputs["probabilities"]
    if scores.shape[-1] == 1:
        scores = tf.concat([1 - scores, scores], axis=1)
    scores, order = tf.math.top_k(scores, scores.shape[-1])
    return {"labels": tf.gather(tf.constant(classifier.class_names), order), "scores": scores}
