"""From a grid to a table and a plot."""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from keras_cnnfam._support.errors import require_choice
from keras_cnnfam._support.files import PathLike
from keras_cnnfam._support.quantities import AXES, MEASURES, Budget, parse_budget
from keras_cnnfam.data.readers.locating import DataLike
from keras_cnnfam.experiments.folder import ExperimentFolder, Results, describe
from keras_cnnfam.experiments.sweeps.frontier import knee, pareto_front
from keras_cnnfam.experiments.sweeps.points import Points, Row
from keras_cnnfam.experiments.sweeps.space import Builder, Space
from keras_cnnfam.recipes import RecipeLike
from keras_cnnfam.training.options import options_of

_MOST_LABELS = 20


def sweep(
    target: RecipeLike | Builder,
    out: PathLike,
    *,
    grid: Mapping[str, Sequence[Any]] | None = None,
    data: DataLike | None = None,
    recipe: RecipeLike | None = None,
    seeds: int = 1,
    budget: str | None = None,
    cost: str | None = None,
    share: tuple[int, int] = (1, 1),
    overrides: Mapping[str, Any] | None = None,
    precision: str = "auto",
    verbose: bool = True,
    **devices: Any,
) -> Results:
    """Measure the cost of each point of a grid and, with `data`, train it.

    Called again, it does only the points that are left.

    Args:
        target: A preset or a model by name, a recipe, or a function from arguments to a model.
        out: The folder for the results and each point's runs.
        grid: Lists of values by constructor argument or recipe key. It may grow between calls.
        data: Labelled images to train each point on.
        recipe: A recipe to train by, in place of 30 epochs of AdamW.
        seeds: How many runs of each point.
        budget: A limit to list what fits, such as "1.5Mparams", "2MB", "300Mmacs" or "20ms".
        cost: What to plot against: "params", "megabytes", "macs" or "milliseconds".
        share: (this machine's number from 1, the count of machines): do only that share of the
            points.
        overrides: Arguments and recipe values that all points have.
        precision: "auto", "float32", "mixed_bfloat16" or "mixed_float16", as for `train`.
        verbose: Show progress.
        **devices: `strategy`, `tpu`, `xla` and the other device arguments of `train`.

    Returns:
        What `results.json` holds. Its `rows` have each point's values, costs and `status`. With a
        budget it has the rows that `fit`, largest first. With data it has the row at the `knee`,
        and the `best` one that fits. Both are chosen by `val_top1`, on held-out images; `top1` is
        the test set's.

    Example:
        results = cf.sweep("resnet20", "depths", grid={"depth": [8, 14]})
        print([row["macs"] for row in results["rows"]])
    """
    limit = None if budget is None else parse_budget(budget)
    space = Space(target, grid or {}, recipe, overrides or {})
    folder = ExperimentFolder(out, "sweep")
    cost = cost or (limit.measure if limit else space.cost)
    require_choice("cost", cost, MEASURES)
    points = Points(space, folder, data, seeds, options_of(precision, devices), verbose)
    rows = points.complete(share)

    keys = list(dict.fromkeys(key for point in space.points for key in point))
    results: Results = {"keys": keys, "cost": cost, "rows": rows}
    ranked = [row for row in rows if "val_top1" in row]
    if any("top1" in row and "val_top1" not in row for row in rows):
        warnings.warn(
            "Points that held out no images are not ranked, as the test set must choose nothing. "
            "Sweep into a new folder, with data.holdout above 0.",
            stacklevel=2,
        )
    fitting = [row for row in rows if not limit or row.get(limit.measure, math.inf) <= limit.limit]
    if limit:
        results["fit"] = sorted(fitting, key=lambda row: -row[limit.measure])
    if data is not None:
        pairs = [(row[cost], row["val_top1"]) for row in ranked]
        front, bend = pareto_front(pairs), knee(pairs)
        for index, row in enumerate(ranked):
            row |= {"pareto": index in front, "knee": index == bend}
        results["knee"] = None if bend is None else ranked[bend]
        candidates = (row for row in fitting if "val_top1" in row)
        results["best"] = max(candidates, key=lambda x: (x["val_top1"], -x[cost]), default=None)
    figure = Figure(figsize=(7, 4.4), layout="constrained")
    figure.suptitle(space.name, parse_math=False)
    if ranked:
        _plot_accuracy(figure, ranked, keys, cost, limit)
    else:
        _plot_costs(figure, [row for row in rows if cost in row], keys, cost, limit)
    return folder.finish(results, figure)


def _label(row: Row, keys: list[str]) -> str:
    # Matplotlib reads text between dollar signs as mathematics.
    return describe({key: row[key] for key in keys if key in row}).replace("$", r"\$")


def _plot_accuracy(
    figure: Figure, rows: list[Row], keys: list[str], cost: str, limit: Budget | None
) -> None:
    (name, unit), axes = AXES[cost], figure.subplots()
    rows = sorted(rows, key=lambda row: row[cost])

    def places(chosen: list[Row], key: str = "val_top1") -> tuple[list[float], list[float]]:
        return [row[cost] / unit for row in chosen], [100 * row[key] for row in chosen]

    spreads = [100 * (row["val_top1_std"] or 0) for row in rows]
    axes.errorbar(*places(rows), spreads, fmt="o", label="held-out images")
    axes.plot(*places(rows, "top1"), "x", color="grey", label="test set")
    axes.plot(*places([row for row in rows if row["pareto"]]), color="grey", label="Pareto front")
    if bend := [row for row in rows if row["knee"]]:
        axes.scatter(*places(bend), s=220, facecolor="none", edgecolor="firebrick", label="knee")
    for row, *place in zip(rows, *places(rows), strict=True):
        if len(rows) <= _MOST_LABELS or row["knee"]:
            options: dict[str, Any] = {"textcoords": "offset points", "fontsize": 8}
            axes.annotate(_label(row, keys), (place[0], place[1]), (7, -12), **options)
    _mark_budget(axes, cost, limit)
    axes.set(xlabel=name, ylabel="top-1, %")
    axes.margins(0.15)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")


def _plot_costs(
    figure: Figure, rows: list[Row], keys: list[str], cost: str, limit: Budget | None
) -> None:
    (name, unit), axes = AXES[cost], figure.subplots()
    axes.barh(range(len(rows)), [row[cost] / unit for row in rows], color="lightsteelblue")
    if len(rows) <= _MOST_LABELS:
        axes.set_yticks(range(len(rows)), [_label(row, keys) for row in rows], fontsize=8)
    axes.invert_yaxis()
    axes.set(xlabel=name)
    _mark_budget(axes, cost, limit)


def _mark_budget(axes: Any, cost: str, limit: Budget | None) -> None:
    if limit and limit.measure == cost:
        axes.axvline(limit.limit / AXES[cost][1], linestyle=":", color="black", label="budget")
