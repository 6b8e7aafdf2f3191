"""Repeating a finished run on folds of its training images, for a mean and its spread."""

import copy
import statistics
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from keras_cnnfam.data.split import Opened
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.training.run import Run
from keras_cnnfam.training.run_data import fitted_to, sets_for
from keras_cnnfam.training.run_folder import RunFolder


def add_folds(
    run: Run, recipe: Recipe, task: Task, folds: Sequence[Opened], folder: RunFolder
) -> dict[str, Any]:
    """Train a copy of `task` on each fold. The metrics keep the scores, so that it can resume."""
    metrics, score, count = folder.finished_metrics() or {}, task.score, len(folds)
    begun = metrics.get("folds") or {}
    scores = list(begun["scores"]) if begun.get("count") == count else []
    run.engine.gather(0)  # All must have read them before the chief writes.
    quiet = replace(run, verbose=False, callbacks=())
    for fold in folds[len(scores) :]:
        with warnings.catch_warnings(action="ignore"):  # The run itself gave them.
            sets = sets_for(recipe, task, fold)
            fitted = fitted_to(recipe, sets, run.engine.replicas)
            scores.append(score.read(quiet.carry_out(fitted, copy.copy(task), sets, None)))
        run.say(f"Fold {len(scores)}/{count}: {score.title} {score.format(scores[-1])}")
        metrics["folds"] = {"count": count, "scores": scores}
        if len(scores) == count:
            metrics["folds"] |= {"mean": statistics.mean(scores), "std": statistics.stdev(scores)}
        if run.engine.is_chief:
            folder.finish(metrics)
    mean, std = (score.format(metrics["folds"][key]) for key in ("mean", "std"))
    run.say(f"Over {count} folds: {score.title} {mean}, with a standard deviation of {std}.")
    return metrics
