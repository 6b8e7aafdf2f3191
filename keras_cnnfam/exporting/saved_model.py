"""A SavedModel that loads with TensorFlow alone."""

import warnings
from dataclasses import replace
from pathlib import Path

import keras
import tensorflow as tf

from keras_cnnfam.card import card_of
from keras_cnnfam.errors import UsageError, require_choice
from keras_cnnfam.files import PathLike, replacing, write_json
from keras_cnnfam.graphs import float32_copy, image_shape, without_auxiliary_heads


def export(model: keras.Model, path: PathLike, format: str = "saved_model") -> None:
    """Write `model` for serving, in float32 whatever precision it was trained in.

    The `serving_default` signature takes `images`, float32 pixels in 0..255. A classifier gives
    `probabilities`, even one of ours that was built to give logits; any other model gives
    `outputs`, or its own dictionary. Auxiliary heads are left out. Class names and test framing
    go to `assets.extra/card.json`.

    Args:
        model: A functional or Sequential model with one image input.
        path: A new or empty folder, or an earlier SavedModel, which is replaced.
        format: "saved_model".
    """
    require_choice("format", format, ("saved_model",))
    images_spec = tf.TensorSpec((None, *image_shape(model)), tf.float32, name="images")
    path = Path(path).expanduser().resolve()
    if path.exists() and not _is_replaceable(path):
        raise UsageError(f"{path} exists and is not only a SavedModel. Export to a new folder.")
    if "[" in str(path):
        warnings.warn(
            f"TensorFlow reads '[' in a path as a pattern. Move {path} before you load it.",
            stacklevel=2,
        )
    served = float32_copy(without_auxiliary_heads(model))
    last = served
    while isinstance(last, keras.Model):
        last = last.layers[-1]

    def serve(images: tf.Tensor) -> dict[str, tf.Tensor]:
        return _name_outputs(served(images, training=False), last)

    archive = keras.export.ExportArchive()
    archive.track(served)
    archive.add_endpoint("serving_default", serve, input_signature=[images_spec])
    with replacing(path) as draft:
        archive.write_out(str(draft), verbose=False)
        if card := card_of(model):
            write_json(
                draft / "assets.extra" / "card.json", replace(card, auxiliary_weights=()).to_json()
            )


def _name_outputs(outputs: tf.Tensor, last: keras.Layer) -> dict[str, tf.Tensor]:
    if isinstance(outputs, dict):
        return outputs
    if isinstance(outputs, list | tuple):
        return {f"outputs_{index}": output for index, output in enumerate(outputs)}
    activation = getattr(last, "activation", None)
    is_our_head = isinstance(last, keras.layers.Activation) and last.name.endswith("predictions")
    if is_our_head and activation is keras.activations.linear:
        squash = tf.nn.softmax if outputs.shape[-1] > 1 else tf.sigmoid
        return {"probabilities": squash(outputs)}
    is_classifier = isinstance(last, keras.layers.Softmax) or activation in (
        keras.activations.softmax,
        keras.activations.sigmoid,
    )
    return {"probabilities" if is_classifier else "outputs": outputs}


def _is_replaceable(path: Path) -> bool:
    parts = {"saved_model.pb", "fingerprint.pb", "variables", "assets", "assets.extra"}
    if not path.is_dir():
        return False
    names = {entry.name for entry in path.iterdir() if entry.name != ".DS_Store"}
    return not names or ("saved_model.pb" in names and names <= parts)
