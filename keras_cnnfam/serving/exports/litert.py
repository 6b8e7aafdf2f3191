"""A LiteRT file of built-in ops, in float32 or int8."""

import json
import tempfile
import textwrap
import warnings
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_cnnfam._support.errors import ExportFailed
from keras_cnnfam._support.files import Location
from keras_cnnfam.serving.exports.saved_model import save_signatures
from keras_cnnfam.serving.exports.served import Served, require_agreement

Calibration = Callable[[], Iterator[np.ndarray]]


def write(served: Served, path: Path) -> float:
    """Write, load and run it. Returns its largest difference from the model."""
    convert(served, path)
    images = served.sample()
    return require_agreement(open_runner(path)(images=images), served.source_outputs(images))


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
            path.write_bytes(converter.convert())
        except Exception as error:  # the converter's own class is private
            cause = textwrap.shorten(str(error), 400)
            raise ExportFailed(f"LiteRT cannot convert the model: {cause}") from error

    # The runtime ignores what follows the model, and a zip file is read from its end.
    with zipfile.ZipFile(path, "a") as archive:
        if served.card:
            archive.writestr("card.json", json.dumps(served.card.to_json()))
        if served.task.class_names:
            lines = (" ".join(name.splitlines()) for name in served.task.class_names)
            archive.writestr("labels.txt", "".join(f"{line}\n" for line in lines))


def open_runner(path: Path) -> Any:
    with warnings.catch_warnings():
        # It points to ai-edge-litert, the same runtime in a package that we need not depend on.
        warnings.simplefilter("ignore", UserWarning)
        return tf.lite.Interpreter(model_content=path.read_bytes()).get_signature_runner()


def is_replaceable(path: Location) -> bool:
    return path.is_file() and path.suffix == ".tflite"
