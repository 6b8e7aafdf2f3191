"""What a run says of itself."""

import shlex
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_cnnfam.data.split import IndexedSplit
from keras_cnnfam.data.splits.training import Sets
from keras_cnnfam.formats.card import Card
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.training.engine import Engine
from keras_cnnfam.training.job import Job
from keras_cnnfam.training.run_folder import RunFolder
from keras_cnnfam.training.selection import Row

_MOST_CLASSES = 12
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
        describe_sets(job.task.data),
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


def describe_sets(sets: Sets) -> str:
    tested = "no test set" if sets.is_cross_validated else f"{len(sets.test):,} test"
    return (
        f"Images: {len(sets.train):,} training, {len(sets.validation or ()):,} validation, {tested}"
    )


def describe_choice(job: Job, kept: Row, history: Sequence[Row], is_faultless: bool) -> str:
    """Say which model a run that began with a solved head has kept, and why."""
    if len(history) == 1:
        reason = ", since it makes no mistakes" if is_faultless else ""
        return f"Kept the head alone{reason}."
    if job.recipe.keep == "last" or job.validation is None:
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


def describe_end(task: Task, metrics: dict[str, Any], folder: RunFolder | None) -> str:
    """Return the lines that end a run. `folder` is None unless the model is one to go on with."""
    score, images = task.score, metrics.get("test_images", 0)
    is_test = not metrics.get("cross_validated")
    lead = "Test" if is_test else "Cross-validated" if metrics["kept_epoch"] == 1 else "Held-out"
    lines = [f"{lead} {task.presenter().describe_result(metrics)} (epoch {metrics['kept_epoch']})."]
    interval = metrics.get("interval")
    if interval:
        low, high = (score.format(interval[key]) for key in ("low", "high"))
        lines[0] += f" On {images:,} images, the 95% interval of {score.title} is {low} to {high}."
    if lead == "Held-out":
        lines.append("Those images also chose the epoch. For a surer figure, add --folds 5.")
    copies = metrics.get("near_copies")
    if copies:
        lines.append(
            f"That flatters the model: {copies:,} of them are near copies of training images."
        )
    if folder:
        run = shlex.quote(str(folder.path))
        advice = f"To serve it: cnnfam export {run} --out"
        lines.append(
            f"{'SavedModel:' if folder.saved_model.exists() else advice} {folder.saved_model}"
        )
        lines.append(f"Next: cnnfam predict {run} PHOTOS, or cnnfam evaluate {run} for a report")
    return "\n".join(lines)


def _describe_counts(names: tuple[str, ...], counts: Any) -> str:
    shown = range(len(names)) if len(names) <= _MOST_CLASSES else np.argsort(-counts, kind="stable")
    each = [f"{names[label]} ({counts[label]:,})" for label in shown]
    if len(each) > _MOST_CLASSES:
        half = _MOST_CLASSES // 2
        each = [*each[:half], f"{len(each) - 2 * half:,} more", *each[-half:]]
    return ", ".join(each)
