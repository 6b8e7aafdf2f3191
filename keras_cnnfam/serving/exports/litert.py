"""A LiteRT file of built-in ops, in float32 or int8."""

import tempfile
import textwrap
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

from keras_cnnfam._support.errors import ExportFailed
from keras_cnnfam.formats.exported import CARD_FILE, litert_runner
from keras_cnnfam.serving.exports.litert_metadata import LABELS_FILE, labels_of, with_metadata
from keras_cnnfam.serving.exports.saved_model import save_signatures
from keras_cnnfam.serving.exports.served import Served, require_agreement

Calibration = Callable[[], Iterator[np.ndarray]]


def write(served: Served, path: Path) -> float:
    """Write, load and run it. Returns its largest difference from the model."""
    convert(served, path)
    images = served.sample()
    return require_agreement(litert_runner(path)[0](images), served.source_outputs(images))


def convert(served: Served, path: Path, calibration: Calibration | None = None) -> None:
    """With `calibration`, which yields framed images, in int8 from end to end."""
    # A fixed image size, which LiteRT's fast kernels need.
    spec = tf.TensorSpec((None, *served.sample().shape[1:]), name="images")
    with tempfile.TemporaryDirectory() as scratch:
        save_signatures(served, Path(scratch), spec)
        converter = tf.lite.TFLiteConverter.from_saved_model(scratch)
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
        if calibration:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.representative_dataset = lambda: ([image[None]] for image in calibration())
            converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
            converter.inference_input_type = converter.inference_output_type = tf.uint8
        try:
            converted = converter.convert()
        except Exception as error:  # the converter's own class is private
            cause = textwrap.shorten(str(error), 400)
            raise ExportFailed(f"LiteRT cannot convert the model: {cause}") from error

    path.write_bytes(with_metadata(converted, served))
    # The runtime ignores what follows the model, and a zip file is read from its end.
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(CARD_FILE, served.card_json)
        if labels := labels_of(served):
            archive.writestr(LABELS_FILE, "".join(f"{label}\n" for label in labels))
