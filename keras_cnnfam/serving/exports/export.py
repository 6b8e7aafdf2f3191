"""Choosing a format, and putting an export in place once it has proved itself."""

import shutil
import tempfile
import warnings
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from keras_cnnfam._support.errors import UsageError, require_bool, require_choice, require_number
from keras_cnnfam._support.files import Location, PathLike, locate, replacing
from keras_cnnfam.serving.exports import int8 as int8_litert
from keras_cnnfam.serving.exports import litert, onnx_file, saved_model
from keras_cnnfam.serving.exports.served import Served
from keras_cnnfam.tasks.registry import TaskLike, task_of

# Each has `write(served, path)` and `is_replaceable(path)`.
_FORMATS = {"saved_model": saved_model, "litert": litert, "onnx": onnx_file}


def export(
    model: keras.Model,
    path: PathLike,
    format: str = "saved_model",
    *,
    int8: bool = False,
    data: PathLike | None = None,
    max_drop: float = 0.02,
    skip_unreadable: bool = False,
    task: TaskLike | None = None,
) -> dict[str, Any]:
    """Write `model` for serving: in float32, with BN folded and without auxiliary heads.

    Every format takes `images`, pixels in 0..255, carries the card, and gives the answers of the
    model's task. A classifier's are `probabilities`, even if it was built to give logits. A model
    of no known task gives `outputs`, or its own dictionary. A classifier's SavedModel also has
    the signature `classify_bytes`, from encoded `image_bytes` to `labels` and `scores`; that of
    another task has `predict_bytes`.

    The export is run and compared with the model before it takes its place. Returns
    `{"difference"}`, or for int8 `{"top1_float", "top1_int8", "test_images", "tested_on"}`.

    Args:
        model: A functional or Sequential model with one image input.
        path: A folder for "saved_model", or a file. An earlier export there is replaced.
        format: "saved_model", "litert" or "onnx".
        int8: For "litert": quantise weights and activations. Images and outputs are then uint8.
        data: For int8: labelled images, as for `evaluate`, to calibrate and test on.
        max_drop: For int8: the largest loss of top-1 accuracy to accept, as a fraction.
        skip_unreadable: For int8: go on without the files of `data` that cannot be read.
        task: In place of the one that the model's card names.

    Raises:
        ExportFailed: If the model does not convert, or the export is not faithful to it.
    """
    require_choice("format", format, _FORMATS)
    require_bool("int8", int8)
    require_number("max_drop, a fraction,", max_drop, at_least=0, at_most=1)
    if int8 and format != "litert":
        raise UsageError(f"int8 is for the format 'litert', not {format!r}.")
    if int8 != (data is not None):
        raise UsageError("int8 and data go together: the images calibrate and test it.")
    if not isinstance(model, keras.Model):
        raise UsageError(f"export takes a keras.Model, then a path; got {type(model).__name__}.")
    path = locate(path)
    path = path.resolve() if isinstance(path, Path) else path
    _check_destination(path, format)

    # On the CPU, since accelerators round float32 coarsely. Checked in a scratch folder, since
    # TensorFlow cannot load from every path.
    with tf.device("CPU"), tempfile.TemporaryDirectory() as scratch:
        served, candidate = (
            Served(task_of(model, task, "any" if int8 else "ours")),
            Path(scratch, "export"),
        )
        if data is None:
            report = {"difference": _FORMATS[format].write(served, candidate)}
        else:
            report = int8_litert.write(served, candidate, data, skip_unreadable, max_drop)
        with replacing(path) as draft:
            shutil.move(candidate, draft)
    return report


def _check_destination(path: Location, format: str) -> None:
    meant = {".tflite": "litert", ".onnx": "onnx"}.get(path.suffix, format)
    if meant != format:
        raise UsageError(f"{path.name} is a name for the format {meant!r}, not {format!r}.")
    if path.exists() and not _FORMATS[format].is_replaceable(path):
        kind = "only a SavedModel" if format == "saved_model" else f"a file of the format {format}"
        raise UsageError(f"{path} exists and is not {kind}. Export to a new path.")
    if format == "saved_model" and "[" in str(path):
        warnings.warn(
            f"TensorFlow reads '[' in a path as a pattern. Move {path} before you load it.",
            stacklevel=3,
        )
