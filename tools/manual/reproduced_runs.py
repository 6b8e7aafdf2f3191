"""The table and the curves of the papers' recipes that we have run to their end.

A page asks for the table with `<!-- reproduced -->` and `<!-- end -->`.
"""

import re
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from keras_cnnfam.zoo.reproduced import reproduced
from keras_cnnfam.zoo.variants import VARIANTS
from manual.markdown import paragraphs, table

CURVES = Path(__file__).parents[2] / "benchmarks/reproduced"

_PLACE = re.compile(r"(<!-- reproduced -->).*?(<!-- end -->)", re.DOTALL)
_ERRORS = ("Published error", "Our error", "Without near-duplicates", "Training error")
_HEADERS = ("Recipe", *_ERRORS, "Weights")


def with_reproduced_table(page: str) -> str:
    rows = [
        (
            f"`{run.recipe}`",
            f"{published:.2f}%" if (published := VARIANTS[run.model].published_error) else "",
            *(f"{run.error:.2f}%", f"{run.error_without_copies:.2f}%"),
            f"{_curves(run.model)['training'][-2]:.2f}%",  # The last epoch is a part of one.
            f"`{run.name}`" if run.file.exists() else "",
        )
        for run in reproduced()
    ]
    runtimes = f"Trained on: {'; '.join(sorted({run.runtime for run in reproduced()}))}."
    return _PLACE.sub(lambda x: paragraphs([x[1], table(_HEADERS, rows), runtimes, x[2]]), page)


def plot_reproduced() -> Figure:
    figure = Figure((10, 4), layout="constrained")
    sides = dict(zip(("plain", "resnet"), figure.subplots(1, 2, sharey=True), strict=True))
    colours: dict[str, str] = {}
    for run in reproduced():
        kind = run.model.rstrip("0123456789")
        axes, depth, curves = sides[kind], run.model.removeprefix(kind), _curves(run.model)
        colour = colours.setdefault(depth, f"C{len(colours)}")
        steps = curves["step"] / 1000
        axes.plot(steps, curves["test"], color=colour, label=f"{depth} layers")
        axes.plot(steps, curves["training"], color=colour, linestyle=":", linewidth=1)
        if published := VARIANTS[run.model].published_error:
            axes.plot(steps[-1] + 1.5, published, "<", color=colour)
    for axes, title in zip(sides.values(), ("Plain networks", "ResNets"), strict=True):
        axes.set(title=title, xlabel="Thousands of steps", ylim=(0, 30), xlim=(0, 67))
        axes.legend()
        axes.grid(alpha=0.3)
    sides["plain"].set_ylabel("Error on CIFAR-10, in percent")
    figure.supxlabel("Solid: test. Dotted: training. Triangles: the paper's test errors.", size=10)
    return figure


def _curves(model: str) -> np.ndarray:
    return np.genfromtxt(CURVES / f"{model}.csv", delimiter=",", names=True)
