"""One model or an ensemble against a test set, and the report of it."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import keras
import numpy as np
from tqdm.auto import tqdm

from keras_cnnfam._support.errors import UsageError, require_choice, require_number
from keras_cnnfam._support.files import (
    Location,
    PathLike,
    locate,
    reaching,
    replacing,
    shown_path,
    write_json,
)
from keras_cnnfam._support.own_tables import replacing_table
from keras_cnnfam.data.exclusion import Globs, as_globs, excluding
from keras_cnnfam.data.opening import open_data
from keras_cnnfam.data.readers.locating import DataLike
from keras_cnnfam.data.reading import Reading
from keras_cnnfam.data.split import Example, IndexedSplit, Kind, Opened, Split, TestPass
from keras_cnnfam.data.splits.scoring import TestSet
from keras_cnnfam.formats import unseen_results
from keras_cnnfam.formats.card import Card
from keras_cnnfam.formats.records import CURVES_FILE, read_record, wrong_folder
from keras_cnnfam.formats.unseen_results import UnseenResults
from keras_cnnfam.graph.endings import ending
from keras_cnnfam.graph.wiring import without_auxiliary_heads
from keras_cnnfam.layers.backends import to_arrays, to_backend
from keras_cnnfam.layers.detection.detector import detections_layer
from keras_cnnfam.recipes.schema import BOX_PROTOCOLS, PROTOCOLS, Evaluation
from keras_cnnfam.serving.ensembles import Ensemble
from keras_cnnfam.serving.networks.on_keras import folded_test_pass
from keras_cnnfam.serving.opening import Models, open_models
from keras_cnnfam.task_names import TASK_FOR
from keras_cnnfam.tasks.base import Task, results_of
from keras_cnnfam.tasks.figures import describe_certainty
from keras_cnnfam.tasks.intervals import groups_of, wilson_interval
from keras_cnnfam.tasks.opening import images_to_score, open_for_model
from keras_cnnfam.tasks.pages import render
from keras_cnnfam.tasks.registry import TaskLike, task_of
from keras_cnnfam.tasks.scoring import CHOSE, GROUP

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
    exclude: Globs = (),
    batch_size: int = 32,
    task: TaskLike | None = None,
    group: str | None = None,
    positive: Sequence[str] | None = None,
    threshold: float | None = None,
) -> dict[str, Any]:
    """Score a model on labelled images, and optionally write a report.

    Args:
        models: A model, the path of any that this package writes, or a pretrained name. Several
            classifiers with the same classes are scored by their mean probabilities.
        data: Anything that `data.load` takes. Its test or validation set is used, or else all of
            it. Images that the model has learnt from are left out, with their near copies and
            group-mates. A run folder scores its own by the answers that it cross-validated.
        out: A folder for `report.html`, the figures and the CSV files.
        protocol: "1-crop", "10-crop", "144-crop" or "dense"; see `training.evaluate`. For Faster
            R-CNN: "refined", "multi-scale" or "refined-multi-scale".
        scales: The shorter sides for "dense" and "multi-scale".
        mirror: For "dense": also average over the mirrored image.
        skip_unreadable: Warn of each file that cannot be read, rather than stop.
        exclude: Globs of files and folders to pass over, such as "*_mask.png".
        batch_size: About how many crops run at once.
        task: The task to score for, in place of the one that the model's card names.
        group: The column or pattern of groups, as for `finetune`. By default the model's own.
        positive: For a classifier: the classes to call positive, in place of the model's own.
        threshold: The least probability of those together, in place of the model's own.

    Returns:
        The figures of the model's task, which `images` of the `data` were used, in how many
        `groups`, and how many were `left_out`. A classifier's are `top1` with its `interval`,
        `top5`, `balanced_top1`, `baseline_top1`, `recall_by_class`, `loss`, `calibration_error`,
        and a row for each of the `classes` and of the `calibration` bins. With an operating point
        it has `recall`, `precision` and `false_alarm_rate`.
        A detector's are COCO's twelve from `ap` and `ap50`
        on, `voc_ap`, `voc07_ap`, two localisation errors, a `suggested_threshold`, and a row for
        each of the `classes`. docs/reference/scoring.md has those of the other tasks.

    Raises:
        UsageError: If the model has learnt from all of the images.

    Example:
        figures = cf.evaluate("run", "photos", out="report")
        print(figures["top1"])
    """
    asked = skip_unreadable, as_globs(exclude), task, group, positive, threshold
    request = Request(protocol, scales, mirror, *asked)
    figures, _ = figures_and_lines(models, data, out, request, batch_size)
    return figures


@dataclass(frozen=True)
class Request:
    """`evaluate` describes each field."""

    protocol: str
    scales: Sequence[int]
    mirror: bool
    skip_unreadable: bool
    exclude: Sequence[str]
    task: TaskLike | None
    group: str | None
    positive: Sequence[str] | None
    threshold: float | None

    def __post_init__(self) -> None:
        require_choice("protocol", self.protocol, PROTOCOLS + BOX_PROTOCOLS)
        if self.threshold is not None:
            require_number("threshold", self.threshold, at_least=0, at_most=1)


def figures_and_lines(
    models: Models, data: DataLike, out: PathLike | None, request: Request, batch_size: int = 32
) -> tuple[dict[str, Any], list[str]]:
    """Do what `evaluate` does, and also return the lines that say it."""
    given = list(models) if isinstance(models, list | tuple) else [models]
    paths = [locate(each) for each in given if isinstance(each, str | os.PathLike)]
    members, task = open_models(given), request.task
    opened = None if task else _open_for_any_task(members[0], data, request)
    if opened and opened.kind in ("tags", "numbers"):
        task = TASK_FOR[opened.kind]
    tasks = [task_of(member, task) for member in members]
    first, presenter = tasks[0], tasks[0].presenter()
    if request.threshold is not None and presenter.has_thresholds:
        raise UsageError("evaluate takes a threshold only for a classifier.")
    presenter.aim(request.positive, request.threshold, is_mean=len(tasks) > 1)
    with excluding(request.exclude):
        opened = opened or open_for_model(data, first, request.skip_unreadable, True, request.group)
    is_plain = len(given) == len(paths) == 1 and request.protocol == "1-crop" and task is None
    test = images_to_score(opened, tasks, _unseen_results(paths[0]) if is_plain else None)
    report = presenter.report(test.split)
    files = (_FIGURES, *report.files, REPORT)
    folder = None if out is None else _check_folder(locate(out), files)

    groups = groups_of(test.split, first.targets == "identities")
    figures = {
        "models": [
            shown_path(x) if isinstance(x, str | os.PathLike) else y.name
            for x, y in zip(given, members, strict=True)
        ],
        "data": test.description,
        "protocol": request.protocol,
        "images": len(test.split),
        "groups": len(np.unique(groups)),
        "left_out": test.left_out,
        **report.run(_watched(_answers(tasks, test, request, batch_size), len(test.split))),
    }
    if first.score.is_share:
        is_of_all = bool(test.stored) and not test.left_out
        figures["interval"] = wilson_interval(first.score.read(figures), groups, is_of_all)
    certainty = describe_certainty(figures, first.score, len(test.split))
    lines = [*presenter.describe_figures(figures), *certainty, *presenter.describe_details(figures)]
    if folder is None:
        return figures, lines

    with tempfile.TemporaryDirectory() as scratch:
        draft, plots = Path(scratch), (path / CURVES_FILE for path in paths)
        curves = [plot.read_bytes() for plot in plots if plot.is_file()]
        details = report.write_details(draft)
        details |= {"score": first.score, "curves": curves, "certainty": certainty}
        page = render(report.template, figures=figures, **details)
        (draft / REPORT).write_text(page, "utf-8", errors="backslashreplace")
        write_json(draft / _FIGURES, {"format_version": FORMAT_VERSION, **figures})
        for name in files:
            place = replacing_table if name.endswith(".csv") else replacing
            with place(folder / name) as target:
                shutil.copyfile(draft / name, target)
    return figures, lines


def _answers(
    tasks: Sequence[Task], test: TestSet, request: Request, batch_size: int
) -> Iterator[tuple[Example, Example]]:
    """Return the batches to score, in which stored outputs take the place of the model's."""
    if not test.stored:
        passes = [_test_pass(each, test.split, batch_size, request) for each in tasks]
        return Ensemble(tasks).mean_of_passes(passes) if len(tasks) > 1 else passes[0]()
    split, (task,) = test.split, tasks
    assert isinstance(split, IndexedSplit)
    outputs, is_stored = dict(test.stored), np.isin(np.arange(len(split)), list(test.stored))
    if not is_stored.all():
        batches = _test_pass(task, split.only(~is_stored), batch_size, request)()
        new = np.concatenate([results["outputs"] for _, results in batches])
        outputs |= dict(zip(np.flatnonzero(~is_stored).tolist(), new, strict=True))
    targets = {name: column[split.rows] for name, column in split.columns.items()}
    results = results_of(task, to_backend(np.stack([outputs[at] for at in range(len(split))])))
    targets |= {GROUP: split.kin(), CHOSE: is_stored}
    return iter([(targets, to_arrays(results))])


def _test_pass(task: Task, split: Split, batch_size: int, request: Request) -> TestPass:
    """Wire the plain test through the folded model, and leave any other to the task."""
    is_users_own = not task.test_pass.__module__.startswith("keras_cnnfam.")
    if is_users_own or task.tests_itself or request.protocol != "1-crop" or request.mirror:
        options = {key: getattr(request, key) for key in ("protocol", "scales", "mirror")}
        return task.test_pass(split, batch_size, **options)
    return folded_test_pass(task, split, batch_size)


def _unseen_results(run: Location) -> UnseenResults | None:
    file = run / unseen_results.FILE
    return UnseenResults.read(file) if run.is_dir() and file.is_file() else None


def _open_for_any_task(model: keras.Model, data: DataLike, request: Request) -> Opened | None:
    """Open the data as what it holds, for a model from the user's own `fit()`, which has no task.

    Returns None where the model's card or its last layers say what its task is.
    """
    last = ending(without_auxiliary_heads(model))
    if getattr(Card.of(model), "task", None) or detections_layer(model) or last == "softmax":
        return None
    if len(model.outputs[0].shape) == 4:  # It answers for each pixel.
        return None
    kinds: list[Kind] = ["classes", "tags"] if last == "logits" else ["classes", "tags", "numbers"]
    reading = Reading(kinds, group=request.group, skip_unreadable=request.skip_unreadable)
    return open_data(
        data, replace(reading, exclude=request.exclude, trains=False, only_tested=True)
    )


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
