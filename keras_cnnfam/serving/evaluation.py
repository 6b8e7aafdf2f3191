"""One model or an ensemble against a test set, and the report of it."""

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
from tqdm.auto import tqdm

from keras_cnnfam._support.errors import UsageError, require_choice
from keras_cnnfam._support.files import Location, PathLike, locate, put, reaching, write_json
from keras_cnnfam.data.opening import Reading, open_data
from keras_cnnfam.data.readers.locating import DataLike
from keras_cnnfam.data.split import Example, Kind, Opened, Split, TestPass
from keras_cnnfam.formats import unseen_results
from keras_cnnfam.formats.card import Card
from keras_cnnfam.formats.records import CURVES_FILE, read_record, wrong_folder
from keras_cnnfam.formats.unseen_results import UnseenResults
from keras_cnnfam.graph.endings import ending
from keras_cnnfam.graph.wiring import without_auxiliary_heads
from keras_cnnfam.layers.detection.detector import detections_layer
from keras_cnnfam.recipes.schema import BOX_PROTOCOLS, PROTOCOLS, Evaluation
from keras_cnnfam.serving.ensembles import Ensemble
from keras_cnnfam.serving.opening import Models, open_models
from keras_cnnfam.serving.predictor import Predictor
from keras_cnnfam.task_names import TASK_FOR
from keras_cnnfam.tasks.base import Task, results_of
from keras_cnnfam.tasks.opening import images_to_score, open_for_model
from keras_cnnfam.tasks.pages import render
from keras_cnnfam.tasks.registry import TaskLike, task_of

FORMAT_VERSION = 1
REPORT = "report.html"
_FIGURES = "evaluation.json"
_OUR_PAGE = re.compile(rb"Content-Security-Policy.*<title>Evaluation of ", re.DOTALL)


def evaluate(
    models: Models,
    data: DataLike,
    *,
    out: PathLike | None = None,
    protocol: str = "1-crop",
    scales: Sequence[int] = Evaluation.scales,
    mirror: bool = False,
    skip_unreadable: bool = False,
    batch_size: int = 32,
    task: TaskLike | None = None,
) -> dict[str, Any]:
    """Score a model on labelled images, and optionally write a report.

    Args:
        models: A model, the path of any that this package writes, or a pretrained name. Several
            classifiers with the same classes are scored by their mean probabilities.
        data: Anything that `data.load` takes. Its test or validation set is used. Of data without
            one, all is used, or only what was set aside if the model was trained from it.
        out: A folder for `report.html`, the figures and the CSV files.
        protocol: "1-crop", "10-crop", "144-crop" or "dense"; see `training.evaluate`. For Faster
            R-CNN: "refined", "multi-scale" or "refined-multi-scale".
        scales: The shorter sides for "dense" and "multi-scale".
        mirror: For "dense": also average over the mirrored image.
        skip_unreadable: Warn of each file that cannot be read, rather than stop.
        batch_size: About how many crops run at once.
        task: The task to score for, in place of the one that the model's card names.

    Returns:
        The figures of the model's task, and which `images` of the `data` were used. A classifier's
        are `top1`, `top5`, `balanced_top1`, `loss`, `calibration_error`, and a row for each of the
        `classes` and of the `calibration` bins. A detector's are COCO's twelve from `ap` and `ap50`
        on, `voc_ap`, `voc07_ap`, two localisation errors, a `suggested_threshold`, and a row for
        each of the `classes`. docs/guides/other_tasks.md has those of the other tasks.

    Example:
        figures = cf.evaluate("run", "photos", out="report")
        print(figures["top1"])
    """
    options = {"protocol": protocol, "scales": scales, "mirror": mirror}
    _, figures = task_and_figures(models, data, out, options, skip_unreadable, task, batch_size)
    return figures


def task_and_figures(
    models: Models,
    data: DataLike,
    out: PathLike | None,
    options: dict[str, Any],
    skip_unreadable: bool,
    task: TaskLike | None,
    batch_size: int = 32,
) -> tuple[Task, dict[str, Any]]:
    """Do what `evaluate` does, and also return the task that it scored for."""
    protocol = options["protocol"]
    require_choice("protocol", protocol, PROTOCOLS + BOX_PROTOCOLS)
    given = list(models) if isinstance(models, list | tuple) else [models]
    paths = [locate(each) for each in given if isinstance(each, str | os.PathLike)]
    members = open_models(given)
    opened = None if task else _open_for_any_task(members[0], data, skip_unreadable)
    if opened and opened.kind in ("tags", "numbers"):
        task = TASK_FOR[opened.kind]
    first, *others = (task_of(member, task) for member in members)
    # A member that was trained from this data knows which part of it was set aside.
    knowing = (x for x in (first, *others) if getattr(Card.of(x.model), "test_set", None))
    first, *others = dict.fromkeys([next(knowing, first), first, *others])
    opened = opened or open_for_model(data, first, skip_unreadable, only_tested=True)
    is_plain = len(given) == len(paths) == 1 and protocol == "1-crop" and task is None
    test = images_to_score(opened, first, lambda: _unseen_results(paths[0]) if is_plain else None)
    report = first.presenter().report(test.split)
    files = (_FIGURES, *report.files, REPORT)
    folder = None if out is None else _check_folder(locate(out), files)
    if test.outputs is None:
        ensemble = Ensemble([first, *others]) if others else None
        passes = [_test_pass(each, test.split, batch_size, options) for each in (first, *others)]
        batches = ensemble.mean_of_passes(passes) if ensemble else passes[0]()
    else:
        split: Any = test.split
        targets = {name: column[split.rows] for name, column in split.columns.items()}
        results = keras.tree.map_structure(np.asarray, results_of(first, test.outputs))
        batches = iter([(targets, results)])
    figures = {
        "models": [
            str(x) if isinstance(x, str | os.PathLike) else y.name
            for x, y in zip(given, members, strict=True)
        ],
        "data": test.description,
        "protocol": protocol,
        "images": len(test.split),
        **report.run(_watched(batches, len(test.split))),
    }
    if folder is None:
        return first, figures

    with tempfile.TemporaryDirectory() as scratch:
        draft, plots = Path(scratch), (path / CURVES_FILE for path in paths)
        curves = [plot.read_bytes() for plot in plots if plot.is_file()]
        details = report.write_details(draft)
        page = render(report.template, figures=figures, score=first.score, curves=curves, **details)
        (draft / REPORT).write_text(page, "utf-8", errors="backslashreplace")
        write_json(draft / _FIGURES, {"format_version": FORMAT_VERSION, **figures})
        for name in files:
            put(draft / name, folder / name)
    return first, figures


def _test_pass(task: Task, split: Split, batch_size: int, options: dict[str, Any]) -> TestPass:
    """Wire the plain test through a predictor, and leave any other to the task."""
    is_users_own = not task.test_pass.__module__.startswith("keras_cnnfam.")
    if is_users_own or options["protocol"] != "1-crop" or options["mirror"]:
        return task.test_pass(split, batch_size, **options)
    return Predictor(task.model, task=task, batch_size=batch_size)._test_pass(split)


def _unseen_results(run: Location) -> UnseenResults | None:
    file = run / unseen_results.FILE
    return UnseenResults.read(file) if run.is_dir() and file.is_file() else None


def _open_for_any_task(model: keras.Model, data: DataLike, skip_unreadable: bool) -> Opened | None:
    """Open the data as what it holds, for a model from the user's own `fit()`, which has no task.

    Returns None where the model's card or its last layers say what its task is.
    """
    last = ending(without_auxiliary_heads(model))
    if getattr(Card.of(model), "task", None) or detections_layer(model) or last == "softmax":
        return None
    kinds: list[Kind] = ["classes", "tags"] if last == "logits" else ["classes", "tags", "numbers"]
    reading = Reading(kinds, skip_unreadable=skip_unreadable, trains=False, only_tested=True)
    return open_data(data, reading)


def _check_folder(folder: Location, files: Sequence[str]) -> Location:
    """Refuse to replace any file but an earlier report's."""
    with reaching(folder):
        if folder.exists() and not folder.is_dir():
            raise UsageError(f"{folder} is a file. The report needs a folder.")
        taken = [name for name in files if (folder / name).exists()]
    is_ours = _FIGURES in taken and bool(read_record(folder / _FIGURES))
    if REPORT in taken and not _OUR_PAGE.search((folder / REPORT).read_bytes()[:1000]):
        is_ours, taken = False, [REPORT]
    if taken and not is_ours:
        raise wrong_folder(folder / taken[0], "is not from an earlier report")
    return folder


def _watched(batches: Iterator[tuple[Example, Example]], images: int) -> Iterator[Any]:
    with tqdm(total=images, unit=" images", leave=False, disable=None) as bar:
        for batch, results in batches:
            if not all(np.isfinite(each).all() for each in keras.tree.flatten(results)):
                raise UsageError("The model gives NaN or infinite outputs. Is it trained?")
            yield batch, results
            bar.update(len(batch["label"]))
