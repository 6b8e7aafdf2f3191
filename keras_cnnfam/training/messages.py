"""What a run says of itself."""

import shlex
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_cnnfam.data.split import IndexedSplit
from keras_cnnfam.data.splits import kin
from keras_cnnfam.data.splits.training import Sets
from keras_cnnfam.formats.card import Card
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.tasks.figures import describe_certainty
from keras_cnnfam.tasks.plan import CUT_SHORT
from keras_cnnfam.training.engine import Engine
from keras_cnnfam.training.job import Job
from keras_cnnfam.training.run_folder import RunFolder
from keras_cnnfam.training.selection import Row

_MOST_CLASSES = 12
_STILL_GAINING = 0.75  # A run is, if its best epoch comes after this share of them.
_FRAMED = {"crop": "cropped", "squash": "squashed", "pad": "padded"}


def describe_start(job: Job, engine: Engine, choices: dict[str, Any]) -> str:
    model = job.task.model
    workers = f" on {engine.workers} workers" if engine.workers > 1 else ""
    kernels = "XLA" if choices["xla"] else f"oneDNN {choices['onednn']}"
    first_size, card = job.recipe.data.first_size, Card.of(model)
    sides = (*job.view.sides, job.train.channels) if first_size else model.input_shape[1:]
    shape = "x".join(str(side or "any") for side in sides)
    if first_size:
        shape += f", growing from {first_size} pixels"
    lines = [
        f"Task: {job.task.name}",
        f"Model: {model.name}, {job.task.presenter().describe_outputs()}, input {shape}",
        *describe_sets(job.task.data),
    ]
    if job.recipe.transfer.head_first:
        lines[1] += f", {_FRAMED[job.view.framing]} to fit"
    if card and card.weights:
        lines.insert(2, f"Weights: {card.weights}; licence: {card.licence or 'not stated'}")
    if (
        job.task.data.class_names
        and job.task.targets == job.train.kind == "classes"
        and isinstance(job.train, IndexedSplit)
    ):
        counts = sum(x.class_counts() for x in (job.train, job.held_out) if x is not None)
        lines.append(f"Classes: {_describe_counts(job.task.data.class_names, counts)}")
    lines.append(
        f"Device: {engine.replicas} x {engine.device}{workers}, {choices['precision']}, {kernels}"
    )
    return "\n".join("".join(x if x.isprintable() else "?" for x in line) for line in lines)


def describe_sets(sets: Sets) -> list[str]:
    """Say how the images are divided, and what keeps some of them together."""
    held, left_out = len(sets.validation or ()), len(sets.test) - len(sets.scored or ())
    if sets.is_cross_validated:
        lines = [f"Images: {len(sets.train):,} training, {held:,} held out for the score"]
    else:
        tested = len(sets.scored or ())
        lines = [f"Images: {len(sets.train):,} training, {held:,} validation, {tested:,} test"]
    if left_out:
        lines[0] += f"; {left_out:,} can give no score, being learnt, near copies or group-mates"

    own = [sets.train] + ([sets.held_out] if sets.held_out else [])
    images, groups = sum(map(len, own)), sum(len(np.unique(split.kin())) for split in own)
    if sets.group or groups < images:
        by = f"by {sets.group} and by near copies" if sets.group else "by near copies"
        lines.append(f"Groups: {images:,} images are {groups:,} groups, {by}. None is divided")
    if kin.look_alikes_abound(sets.train):
        lines.append(
            "Many images look alike. If others show one subject, such as a patient or a part, name "
            "it with --group COLUMN or --group REGEX, or the score will flatter"
        )
    return lines


def describe_choice(job: Job, kept: Row, history: Sequence[Row], is_faultless: bool) -> str:
    """Say which model a run that began with a solved head has kept, and why."""
    if len(history) == 1:
        reason = ", since it makes no mistakes" if is_faultless else ""
        return f"Kept the head alone{reason}."
    if job.recipe.keep == "last" or job.validation is None or job.is_cross_validated:
        if kept["epoch"] == 1:
            return "Kept the head alone, which did clearly better on the held-out images."
        return f"Kept the last epoch, {kept['epoch']}."

    def describe(row: Row) -> str:
        score = job.task.score
        value = score.format(row[f"val_{score.history_name}"])
        return f"{score.title} {value} and loss {row['val_loss']:.3g}"

    own = f"{describe(kept)} on the {len(job.validation):,} validation images"
    if kept["epoch"] > 1:
        return f"Kept epoch {kept['epoch']}: {own}. The head alone had {describe(history[0])}."
    best = min(history[1:], key=lambda row: row["val_loss"])
    return f"Kept the head alone: {own}. Unfreezing gave at best {describe(best)}."


def describe_end(
    task: Task, metrics: dict[str, Any], folder: RunFolder | None, notes: Sequence[str] = ()
) -> str:
    """Return the lines that end a run. `folder` is None unless the model is one to go on with."""
    if "unscored" in metrics:
        lines = [
            f"There is no score: {metrics['unscored']}",
            "For one, give other labelled images to cnnfam evaluate, with --data.",
        ]
    else:
        lines = _describe_score(task, metrics)
    lines += notes
    if folder:
        run = shlex.quote(str(folder.path))
        advice = f"To serve it: cnnfam export {run} --out"
        lines.append(
            f"{'SavedModel:' if folder.saved_model.exists() else advice} {folder.saved_model}"
        )
        lines.append(f"Next: cnnfam predict {run} PHOTOS, or cnnfam evaluate {run} for a report")
    return "\n".join(lines)


def describe_cost(folder: RunFolder, milliseconds: float) -> str:
    return (
        f"The model takes {folder.model.stat().st_size / 1e6:,.1f} MB, and {milliseconds:,.1f} ms "
        "for one photo on this machine's CPU."
    )


def describe_cut(recipe: Recipe, metrics: dict[str, Any]) -> list[str]:
    """Say so if the plan or a time limit ended a run that was still gaining."""
    reason, epochs = recipe.open_choices.get("epochs", ""), metrics.get("epochs", 0)
    if not reason.startswith(CUT_SHORT) or metrics["kept_epoch"] < _STILL_GAINING * epochs:
        return []
    return [f"{reason} It had {epochs}. For more, give --epochs or --minutes, and a new folder."]


def _describe_score(task: Task, metrics: dict[str, Any]) -> list[str]:
    presenter, epoch = task.presenter(), metrics["kept_epoch"]
    lead = "Cross-validated" if epoch == 1 else "Held-out"
    lead = lead if metrics.get("cross_validated") else "Test"
    lines = [f"{lead} {presenter.describe_result(metrics)} (epoch {epoch})."]
    lines += describe_certainty(metrics, task.score, metrics.get("test_images", 0))
    return lines + presenter.describe_details(metrics)


def _describe_counts(names: tuple[str, ...], counts: Any) -> str:
    shown = range(len(names)) if len(names) <= _MOST_CLASSES else np.argsort(-counts, kind="stable")
    each = [f"{names[label]} ({counts[label]:,})" for label in shown]
    if len(each) > _MOST_CLASSES:
        half = _MOST_CLASSES // 2
        each = [*each[:half], f"{len(each) - 2 * half:,} more", *each[-half:]]
    return ", ".join(each)
