"""From a grid to a table and a plot."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from keras_cnnfam._support.errors import require_choice
from keras_cnnfam._support.files import PathLike
from keras_cnnfam.experiments.folder import ExperimentFolder, Results
from keras_cnnfam.experiments.quantities import MEASURES, Budget, parse_budget
from keras_cnnfam.experiments.sweeps.frontier import knee, pareto_front
from keras_cnnfam.experiments.sweeps.points import Points, Row, describe, require_share
from keras_cnnfam.experiments.sweeps.space import Builder, Space

_AXES = {
    "params": ("parameters, millions", 1e6),
    "megabytes": ("megabytes", 1),
    "macs": ("multiply-adds, millions", 1e6),
    "milliseconds": ("milliseconds an image", 1),
}
_MOST_LABELS = 20


def sweep(
    target: str | Builder,
    out: PathLike,
    *,
    grid: Mapping[str, Sequence[Any]] | None = None,
    data: PathLike | None = None,
    recipe: str | None = None,
    seeds: int = 1,
    budget: str | None = None,
    cost: str | None = None,
    share: tuple[int, int] = (1, 1),
    overrides: Mapping[str, Any] | None = None,
    precision: str = "auto",
    verbose: bool = True,
) -> Results:
    """Measure, and with `data` train, each point of a grid. Called again, it does what is left.

    Returns what `results.json` holds: `rows`, each with a point's values, costs and `status`; with
    data the row at the `knee`, or None; with a budget the rows that `fit`, largest first.

    Args:
        target: A preset, a model or a recipe by name, or a function from arguments to a model.
        out: The folder for the results and each point's runs.
        grid: Lists of values by constructor argument or recipe key. It may grow between calls.
        data: Labelled images to train each point on.
        recipe: A recipe to train by, in place of 30 epochs of AdamW.
        seeds: Runs of each point.
        budget: Such as "1.5Mparams", "2MB", "300Mmacs" or "20ms".
        cost: What to plot against: "params", "megabytes", "macs" or "milliseconds".
        share: (number from 1, machines): do only that share of the points.
        overrides: Arguments and recipe values that all points have.
        precision: As for `train`.
        verbose: Show progress.
    """
    require_share(share)
    limit = None if budget is None else parse_budget(budget)
    space, folder = (
        Space(target, grid or {}, recipe, overrides or {}),
        ExperimentFolder(out, "sweep"),
    )
    cost = cost or (limit.measure if limit else space.cost)
    require_choice("cost", cost, MEASURES)
    points = Points(space, folder, data, seeds, precision, verbose)
    points.begin({"recipe": recipe})
    rows = points.complete(share)

    keys = list(dict.fromkeys(key for point in space.points for key in point))
    results: Results = {"keys": keys, "cost": cost, "rows": rows}
    trained = [row for row in rows if "top1" in row]
    if data is not None:
        pairs = [(row[cost], row["top1"]) for row in trained]
        front, bend = pareto_front(pairs), knee(pairs)
        for index, row in enumerate(trained):
            row |= {"pareto": index in front, "knee": index == bend}
        results["knee"] = None if bend is None else trained[bend]
    if limit:
        measured = [row for row in rows if limit.measure in row]
        fitting = [row for row in measured if row[limit.measure] <= limit.limit]
        results["fit"] = sorted(fitting, key=lambda row: -row[limit.measure])
    figure = Figure(figsize=(7, 4.4), layout="constrained")
    figure.suptitle(space.name, parse_math=False)
    if trained:
        _plot_accuracy(figure, trained, keys, cost, limit)
    else:
        _plot_costs(figure, [row for row in rows if cost in row], keys, cost, limit)
    return folder.finish(results, figure)


def _label(row: Row, keys: list[str]) -> str:
    # Matplotlib reads text between dollar signs as mathematics.
    return describe({key: row[key] for key in keys if key in row}).replace("$", r"\$")


def _plot_accuracy(
    figure: Figure, rows: list[Row], keys: list[str], cost: str, limit: Budget | None
) -> None:
    (name, unit), axes = _AXES[cost], figure.subplots()
    rows = sorted(rows, key=lambda row: row[cost])

    def places(chosen: list[Row]) -> tuple[list[float], list[float]]:
        return [row[cost] / unit for row in chosen], [100 * row["top1"] for row in chosen]

    axes.errorbar(*places(rows), [100 * (row["top1_std"] or 0) for row in rows], fmt="o")
    axes.plot(*places([row for row in rows if row["pareto"]]), color="grey", label="Pareto front")
    if bend := [row for row in rows if row["knee"]]:
        axes.scatter(*places(bend), s=220, facecolor="none", edgecolor="firebrick", label="knee")
    for row, *place in zip(rows, *places(rows), strict=True):
        if len(rows) <= _MOST_LABELS or row["knee"]:
            options: dict[str, Any] = {"textcoords": "offset points", "fontsize": 8}
            axes.annotate(_label(row, keys), (place[0], place[1]), (7, -12), **options)
    _mark_budget(axes, cost, limit)
    axes.set(xlabel=name, ylabel="test top-1, %")
    axes.margins(0.15)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")


def _plot_costs(
    figure: Figure, rows: list[Row], keys: list[str], cost: str, limit: Budget | None
) -> None:
    (name, unit), axes = _AXES[cost], figure.subplots()
    axes.barh(range(len(rows)), [row[cost] / unit for row in rows], color="lightsteelblue")
    if len(rows) <= _MOST_LABELS:
        axes.set_yticks(range(len(rows)), [_label(row, keys) for row in rows], fontsize=8)
    axes.invert_yaxis()
    axes.set(xlabel=name)
    _mark_budget(axes, cost, limit)


def _mark_budget(axes: Any, cost: str, limit: Budget | None) -> None:
    if limit and limit.measure == cost:
        axes.axvline(limit.limit / _AXES[cost][1], linestyle=":", color="black", label="budget")
