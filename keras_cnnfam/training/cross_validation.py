"""Repeating a finished run on folds of its training images, for a mean and its spread."""

import statistics
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.split import IndexedSplit, Source
from keras_cnnfam.recipes.overrides import apply_overrides
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.training.from_recipe import fitted_to
from keras_cnnfam.training.run import Run
from keras_cnnfam.training.run_folder import RunFolder


def fold_sources(source: Source, count: int, by_class: bool) -> list[Source]:
    """Return the data once for each fold, with that fold as its test set."""
    whole = source.train if source.undivided is None else source.undivided
    if not isinstance(whole, IndexedSplit):
        raise UsageError("Folds need image files or arrays, and TFDS data is neither.")
    if by_class:
        numbers = replace(whole, labels=0 * whole.labels).fold_numbers(
            count, whole.labels[whole.rows]
        )
    else:
        numbers = whole.fold_numbers(count)
    if (found := len(np.unique(numbers))) < count:
        raise UsageError(f"The data has only {found} group(s) or image(s), for {count} folds.")
    parts = ((whole.only(numbers != fold), whole.only(numbers == fold)) for fold in range(count))
    return [Source(source.class_names, rest, part, source.validation) for rest, part in parts]


def add_folds(
    run: Run, recipe: Recipe, new_task: Callable[[], Task], sources: list[Source], out: RunFolder
) -> dict[str, Any]:
    """Train on each source in turn. The run's metrics keep the scores, so that it can resume."""
    metrics, score, count = out.finished_metrics() or {}, new_task().score, len(sources)
    begun = metrics.get("folds") or {}
    scores = list(begun["scores"]) if begun.get("count") == count else []
    run.engine.gather(0)  # so that all have read them before the chief writes
    for source in sources[len(scores) :]:
        fitted = fitted_to(recipe, source, run.engine.replicas)
        fitted = apply_overrides(fitted, {"data.classes": recipe.data.classes})
        with warnings.catch_warnings(action="ignore"):  # which the run itself gave
            found = Run(run.engine, verbose=False).carry_out(fitted, new_task(), source, None)
        scores.append(score.read(found))
        run.say(f"Fold {len(scores)}/{count}: {score.title} {score.format(scores[-1])}")
        metrics["folds"] = {"count": count, "scores": scores}
        if len(scores) == count:
            metrics["folds"] |= {"mean": statistics.mean(scores), "std": statistics.stdev(scores)}
        if run.engine.is_chief:
            out.finish(metrics)
    mean, std = (score.format(metrics["folds"][key]) for key in ("mean", "std"))
    run.say(f"Over {count} folds: {score.title} {mean}, with a standard deviation of {std}.")
    return metrics
