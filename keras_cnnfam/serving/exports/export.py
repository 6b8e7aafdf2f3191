"""Choosing a format, and putting an export in place once it has proved itself."""

import errno
import os
import tempfile
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tensorflow as tf

from keras_cnnfam._support.errors import UsageError, require_bool, require_choice, require_number
from keras_cnnfam._support.files import NO_ROOM, Location, PathLike, locate, matching, put
from keras_cnnfam.data.exclusion import Globs, excluding
from keras_cnnfam.data.readers.locating import DataLike
from keras_cnnfam.formats import export_files, exported
from keras_cnnfam.formats.card import View, attach_card
from keras_cnnfam.formats.describing import describe
from keras_cnnfam.graph.wiring import functional_view
from keras_cnnfam.layers.backends import require_tensorflow
from keras_cnnfam.serving.ensembles import Ensemble
from keras_cnnfam.serving.exports import int8 as int8_litert
from keras_cnnfam.serving.exports import litert, onnx_file, saved_model
from keras_cnnfam.serving.opening import Models, open_models
from keras_cnnfam.tasks.registry import TaskLike, task_of

_FILE_WRITERS = {"litert": litert.write, "onnx": onnx_file.write}


def export(
    model: Models,
    path: PathLike,
    format: str = "saved_model",
    *,
    int8: bool = False,
    data: DataLike | None = None,
    max_drop: float = 0.02,
    skip_unreadable: bool = False,
    exclude: Globs = (),
    task: TaskLike | None = None,
    class_names: Iterable[Any] | None = None,
    view: View | None = None,
    versioned: bool = False,
) -> dict[str, Any]:
    """Write a model for serving: in float32, with BN folded and without auxiliary heads.

    Every format takes `images`, pixels in 0..255, carries the card, and gives the answers of the
    model's task. A classifier's are `probabilities`, even if it was built to give logits. A model
    of no known task gives `outputs`, or its own dictionary. A classifier's SavedModel also has the
    signature `classify_bytes`, from encoded `image_bytes` to `labels` and `scores`; that of another
    task has `predict_bytes`. A detector gives `boxes`, `scores` and `classes`; its SavedModel takes
    any size, and adds `labels` and `count`.

    The export is run on image files, and compared with the model, before it takes its place.

    Args:
        model: Any Keras model with one image input, or its path; or several classifiers with the
            same classes, whose probabilities are averaged.
        path: A folder for "saved_model", or a file. An earlier export of ours is replaced.
        format: "saved_model", "litert" or "onnx".
        int8: For "litert": quantise the weights, and the activations unless that changes the
            answers. With both, images and outputs are uint8, but for boxes and numbers.
        data: For int8: labelled images, as for `evaluate`, to calibrate and test on.
        max_drop: For int8: the most that the score, or recall at a threshold, may fall.
        skip_unreadable: For int8: go on without the files of `data` that cannot be read.
        exclude: Globs of files and folders to pass over, such as "*_mask.png".
        task: The model's task, in place of the one that its card names.
        class_names: For a model from your own `fit()`: the name of each output, in order.
        view: For such a model: how test images are resized and cropped, as a `data.View`.
        versioned: For TF Serving: write the next numbered version into the folder `path`, with a
            warm-up request. The result then has that version's `path`.

    Returns:
        The largest `difference` between the export's outputs and the model's. For a SavedModel,
        also its `milliseconds` for one image on this machine's CPU. For int8:
        `top1_float`, `top1_int8`, `test_images`, `tested_on`, and whether it has `float_maps`. The
        scores are None if the model has learnt from all of the images.

    Raises:
        ExportFailed: If the model does not convert, or the export is not faithful to it.

    Example:
        cf.export("run", "served")
        cf.export("run", "model.tflite", "litert")
    """
    require_tensorflow("Exporting")
    require_choice("format", format, ("saved_model", *_FILE_WRITERS))
    require_bool("int8", int8)
    require_number("max_drop, a fraction,", max_drop, at_least=0, at_most=1)
    if int8 and format != "litert":
        raise UsageError(f"int8 is for the format 'litert', not {format!r}.")
    if int8 != (data is not None):
        raise UsageError("int8 and data go together: the images calibrate and test it.")
    if versioned and format != "saved_model":
        raise UsageError(f"Versions are for the format 'saved_model', not {format!r}.")
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"export takes a model, then a path; got {type(path).__name__}.")
    path = locate(path)
    path = path.resolve() if isinstance(path, Path) else path
    path = _next_version(path) if versioned else path
    _check_destination(path, format)
    source, *others = open_models(model)
    if others:
        members = [task_of(each, task, "linear") for each in (source, *others)]
        source = Ensemble.of_classifiers(members).as_one_model(format == "saved_model")
    exported.require_layers(source)
    if class_names is not None or view is not None:
        card = describe(source, class_names, view)
        loss, source = getattr(source, "loss", None), functional_view(source)
        source.loss = loss
        attach_card(source, card)  # and not to the user's own

    # On the CPU, since accelerators round float32 coarsely. Checked in a scratch folder, since
    # TensorFlow cannot load from every path.
    with tf.device("CPU"), tempfile.TemporaryDirectory() as scratch:
        served = task_of(source, task, "any" if int8 else "ours").presenter().served()
        candidate = Path(scratch, "export")
        try:
            if format == "saved_model":
                report: dict[str, Any] = saved_model.write(served, candidate)
            elif data is None:
                report = {"difference": _FILE_WRITERS[format](served, candidate)}
            else:
                with excluding(exclude):
                    report = int8_litert.write(served, candidate, data, skip_unreadable, max_drop)
            if versioned:
                saved_model.write_warmup(served, candidate)
        except tf.errors.OpError as error:
            if not any(os.strerror(number) in error.message for number in NO_ROOM):
                raise
            raise OSError(errno.ENOSPC, f"There is no room for the export in {scratch}") from error
        saved_model.keep_users_files(path, candidate)
        put(candidate, path)
    return report | ({"path": str(path)} if versioned else {})


def _next_version(folder: Location) -> Location:
    if folder.is_file() or (folder / export_files.GRAPH_FILE).exists():
        raise UsageError(f"{folder} is not a folder of numbered versions. Export to a new path.")
    return folder / str(max(export_files.versions(folder), default=0) + 1)


def _check_destination(path: Location, format: str) -> None:
    meant = {".tflite": "litert", ".onnx": "onnx"}.get(path.suffix, format)
    if meant != format:
        raise UsageError(f"{path.name} is a name for the format {meant!r}, not {format!r}.")
    is_folder = format == "saved_model"
    is_empty = is_folder and path.is_dir() and not matching(path, "[!.]*")
    if (
        path.exists()
        and not is_empty
        and (path.is_dir() != is_folder or not export_files.stored_card(path))
    ):
        raise UsageError(f"{path} exists and is not an export of ours. Export to a new path.")
    if format == "saved_model" and "[" in str(path):
        warnings.warn(
            f"TensorFlow reads '[' in a path as a pattern. Move {path} before you load it.",
            stacklevel=3,
        )
