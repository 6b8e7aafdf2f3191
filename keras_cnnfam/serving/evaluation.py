"""One model or an ensemble against a test set, and the report of it."""

import contextlib
import os
import re
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import keras
import numpy as np
from tqdm.auto import tqdm

from keras_cnnfam._support.errors import UsageError, require_choice
from keras_cnnfam._support.files import Location, PathLike, locate, put, reaching, write_json
from keras_cnnfam.data.held_out import HeldOut
from keras_cnnfam.data.sources import DataLike
from keras_cnnfam.data.split import Example, IndexedSplit, Predictor
from keras_cnnfam.data.targets.guessing import task_for
from keras_cnnfam.data.targets.opening import as_data
from keras_cnnfam.formats import unseen_results
from keras_cnnfam.formats.card import Card
from keras_cnnfam.formats.loading import ModelLike, open_model
from keras_cnnfam.formats.records import CURVES_FILE, read_record, wrong_folder
from keras_cnnfam.formats.unseen_results import UnseenResults
from keras_cnnfam.graph.endings import ending
from keras_cnnfam.graph.wiring import without_auxiliary_heads
from keras_cnnfam.layers.detection.detector import detections_layer
from keras_cnnfam.recipes.schema import BOX_PROTOCOLS, PROTOCOLS, Evaluation
from keras_cnnfam.tasks.base import Task, results_of
from keras_cnnfam.tasks.pages import render
from keras_cnnfam.tasks.registry import TaskLike, task_of

FORMAT_VERSION = 1
REPORT = "report.html"
_FIGURES = "evaluation.json"
_OUR_PAGE = re.compile(rb"Content-Security-Policy.*<title>Evaluation of ", re.DOTALL)


def evaluate(
    models: ModelLike | Sequence[ModelLike],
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
        models: A model, or the path of any that this package writes. Several classifiers with the
            same classes are scored by their mean probabilities.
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
    require_choice("protocol", protocol, PROTOCOLS + BOX_PROTOCOLS)
    given = list(models) if isinstance(models, list | tuple) else [models]
    if not given:
        raise UsageError("evaluate needs at least one model.")
    paths = [locate(each) for each in given if isinstance(each, str | os.PathLike)]
    members = list(map(open_model, given))
    task = task or _task_of_data(members[0], data)
    first, *others = (task_of(member, task) for member in members)
    # A member that was trained from this data knows which part of it was set aside.
    knowing = (x for x in (first, *others) if getattr(Card.of(x.model), "test_set", None))
    first, *others = dict.fromkeys([next(knowing, first), first, *others])
    test = first.test_set(as_data(data, first.targets), skip_unreadable)
    is_plain = len(given) == len(paths) == 1 and protocol == "1-crop" and task is None
    test, predict = _unseen_part(first, test, paths[0] if is_plain else None)
    report = first.reporter(test.split)
    files = (_FIGURES, *report.files, REPORT)
    folder = None if out is None else _check_folder(locate(out), files)
    options = {"protocol": protocol, "scales": scales, "mirror": mirror}
    predict = predict or first.make_predictor(test.split, batch_size, others, **options)
    figures = {
        "models": [
            str(x) if isinstance(x, str | os.PathLike) else y.name
            for x, y in zip(given, members, strict=True)
        ],
        "data": test.description,
        "protocol": protocol,
        "images": len(test.split),
        **report.run(_watched(test.relabelled(predict), len(test.split))),
    }
    if folder is None:
        return figures

    with tempfile.TemporaryDirectory() as scratch:
        draft, plots = Path(scratch), (path / CURVES_FILE for path in paths)
        curves = [plot.read_bytes() for plot in plots if plot.is_file()]
        details = report.write_details(draft)
        page = render(report.template, figures=figures, score=first.score, curves=curves, **details)
        (draft / REPORT).write_text(page, "utf-8", errors="backslashreplace")
        write_json(draft / _FIGURES, {"format_version": FORMAT_VERSION, **figures})
        for name in files:
            put(draft / name, folder / name)
    return figures


def _unseen_part(
    task: Task, test: HeldOut, run: "Location | None"
) -> tuple[HeldOut, Predictor | None]:
    """Return the images that the model has not learnt from.

    A model that learnt from all of the data is judged by what its run kept of its folds.
    """
    learnt, split = getattr(Card.of(task.model), "cross_validated", None), test.split
    if not (learnt and isinstance(split, IndexedSplit) and learnt == split.fingerprint()):
        return test, None
    file = run / unseen_results.FILE if run and run.is_dir() else None
    if not (file and file.is_file() and (kept := UnseenResults.read(file)).fingerprint == learnt):
        warnings.warn(
            "The model learnt from these images, so the figures flatter it. Evaluate its run "
            "folder for cross-validated ones, or give other images.",
            stacklevel=3,
        )
        return test, None
    part = replace(split, rows=split.rows[kept.positions])
    batch = {name: column[part.rows] for name, column in part.columns.items()}
    results = keras.tree.map_structure(np.asarray, results_of(task, kept.outputs))
    how = "cross-validated" if len(part) == len(split) else "the part held out"
    description = f"{test.description.removeprefix('all of ')}, {how}"
    return replace(test, split=part, description=description), lambda: iter([(batch, results)])


def _task_of_data(model: keras.Model, data: DataLike) -> str | None:
    """Return the task that the data implies.

    A model from the user's own `fit()` has no task, so tags or numbers in the data decide.
    """
    if getattr(Card.of(model), "task", None) or detections_layer(model):
        return None
    if (last := ending(without_auxiliary_heads(model))) == "softmax":
        return None
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(UsageError):
        task = task_for(data)
        if task == "multilabel" or (task == "regression" and last != "logits"):
            return task
    return None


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
