"""A regression's report: a scatter plot for each column, and the worst cases."""

import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_cnnfam._support.tables import write_csv
from keras_cnnfam.data.split import Split
from keras_cnnfam.tasks import pictures
from keras_cnnfam.tasks.regression.scores import score_values
from keras_cnnfam.tasks.scoring import Collected, Figures

_PLOTS_ACROSS, _MOST_PLOTS, _MOST_LINES = 3, 12, 3


class Report(Collected):
    template = "regression/report.html.jinja"
    files = ("predictions.csv",)

    def __init__(self, columns: Sequence[str], scale: np.ndarray, split: Split) -> None:
        super().__init__("outputs", functools.partial(score_values, columns, scale))
        self._columns, self._split = columns, split

    def result(self) -> Figures:
        wanted, _ = self.arrays()
        errors = np.abs(wanted - np.median(wanted, 0)).mean(0, np.float64).tolist()
        return super().result() | {"constant_mae": dict(zip(self._columns, errors, strict=True))}

    def write_details(self, folder: Path) -> dict[str, Any]:
        (wanted, found), names = self.arrays(), self._columns
        header = ["image", *(text for name in names for text in (name, f"predicted {name}"))]
        # By way of text, which is as short as float32 allows.
        pairs = np.stack([wanted, found], -1).reshape(len(wanted), -1).astype(str).astype(float)
        rows = ((self._split.describe(at), *row) for at, row in enumerate(pairs.tolist()))
        write_csv(folder / "predictions.csv", header, rows)
        errors = np.abs(found - wanted) / np.where(wanted.std(0), wanted.std(0), 1)
        worst = pictures.to_show(self._split.kin(), np.argsort(-errors.max(1)).tolist())
        captions = [
            [
                f"{names[x]}: {found[at, x]:.4g}, not {wanted[at, x]:.6g}"
                for x in np.argsort(-errors[at])[:_MOST_LINES]
            ]
            for at in worst
        ]
        cases = pictures.cases(self._split, worst, captions)
        return {"worst": cases, "scatter_plot": self._plot(wanted, found)}

    def _plot(self, wanted: np.ndarray, found: np.ndarray) -> bytes:
        names = self._columns[:_MOST_PLOTS]
        down = math.ceil(len(names) / _PLOTS_ACROSS)
        figure = pictures.new_figure(3.6 * down)
        for at, name in enumerate(names):
            axes = figure.add_subplot(down, _PLOTS_ACROSS, at + 1)
            ends = np.percentile([wanted[:, at], found[:, at]], (0, 100))
            axes.plot(ends, ends, "--", color="grey")
            axes.scatter(wanted[:, at], found[:, at], 14, alpha=0.6, linewidths=0)
            axes.set(xlabel="true", ylabel="predicted", box_aspect=1)
            axes.set_title(name, parse_math=False)
        return pictures.as_png(figure)
