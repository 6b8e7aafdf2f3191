"""Writes a model's LiteRT form for `converted`, which may run this file as a program."""

import json
import sys
import warnings
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_cnnfam._support.errors import ExportFailed, UsageError
from keras_cnnfam._support.files import replacing, write_json
from keras_cnnfam.formats.export_files import card_in, find_export, stored_card
from keras_cnnfam.formats.exported import require_layers
from keras_cnnfam.formats.runners import litert_runner
from keras_cnnfam.serving.drift import drifts
from keras_cnnfam.serving.exports import litert
from keras_cnnfam.serving.exports.wide_depthwise import with_split_depthwise
from keras_cnnfam.serving.opening import open_trained
from keras_cnnfam.task_names import TASK_FOR
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.tasks.framed_model import FramedModel
from keras_cnnfam.tasks.registry import task_of
from keras_cnnfam.tasks.served import LARGEST_DIFFERENCE, signature


def convert(model: str, weights: str, task: str, file: str) -> None:
    """Write the file, if the model has such a form, and then its note."""
    export = find_export(Path(model)) if Path(model).is_absolute() else None
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        if export is None:
            adopted = task_of(open_trained(model, weights or None), task or None, logits="linear")
    try:
        with tf.device("CPU"), replacing(Path(file)) as draft:
            if export is None:
                _require_no_users_code(adopted)
                write(adopted, draft)
            else:
                _write_from_saved_model(Path(export), task, draft)
    except (ExportFailed, UsageError, RuntimeError):  # The last is from LiteRT, as it runs.
        Path(file).unlink(missing_ok=True)
    ours = [str(each.message) for each in warned if each.category is UserWarning]
    note = {"converts": Path(file).exists(), "warnings": list(dict.fromkeys(ours))}
    write_json(Path(file).with_suffix(".json"), note)


def write(task: Task, path: Path) -> None:
    require_layers(task.model)
    if not all(FramedModel.of(task.model).shape):
        raise UsageError(f"{task.model.name} takes images of any shape, and LiteRT of only one.")
    litert.write(task.presenter().served(), path)


def _require_no_users_code(task: Task) -> None:
    """A converted file would keep that code's answers after the user had changed it."""
    registered = keras.saving.get_custom_objects().items()
    users = [name for name, each in registered if not each.__module__.startswith("keras_cnnfam.")]
    config = task.model.to_json() if users else ""
    if task.name not in TASK_FOR.values() or any(json.dumps(name) in config for name in users):
        raise UsageError(f"{task.model.name} has a task or layers that are not ours.")


def _write_from_saved_model(folder: Path, task: str, path: Path) -> None:
    card = card_in(folder)
    try:
        loaded: Any = tf.saved_model.load(str(folder))
    except Exception as error:  # TensorFlow raises many kinds, and `load` will report this one
        raise OSError(error) from error
    function = getattr(loaded, "convertible", None)
    if not (function and card and all(card.view.sides) and task in ("", card.task)):
        raise UsageError(f"{folder} runs only on TensorFlow.")
    _, height, width, channels = function.concrete_functions[0].inputs[0].shape
    shape: Any = (1, height or card.view.sides[0], width or card.view.sides[1], channels)
    with litert.converter_of(signature(function, shape), list(loaded.weights)) as converter:
        contents = with_split_depthwise(converter.convert())
    images = np.random.default_rng(0).uniform(0, 255, shape).astype(np.float32)
    if not drifts(litert_runner(contents)[0](images), function(images)).max() <= LARGEST_DIFFERENCE:
        raise ExportFailed(f"The LiteRT form of {folder} answers differently.")
    litert.write_with_card(path, contents, stored_card(folder) or "")


if __name__ == "__main__":
    convert(**json.loads(sys.argv[1]))
