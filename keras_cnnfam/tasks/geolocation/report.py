"""A locator's report: the share of photos by distance, a map of answers, and the worst."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection

from keras_cnnfam._support.tables import write_csv
from keras_cnnfam.data.split import Split
from keras_cnnfam.tasks import pictures
from keras_cnnfam.tasks.geolocation.cells import FINEST_KM, coarsened
from keras_cnnfam.tasks.geolocation.scores import Distances
from keras_cnnfam.tasks.geolocation.sphere import kilometres, shares_within
from keras_cnnfam.tasks.scoring import Figures

_MOST_MAPPED = 300
_LIMITS_KM = np.geomspace(0.1, 20_100, 200)


class Report(Distances):
    template = "geolocation/report.html.jinja"
    files = ("predictions.csv",)

    def __init__(self, places: np.ndarray, split: Split) -> None:
        super().__init__(places)
        self._split = split

    def result(self) -> Figures:
        places, *_, own_cells = self.arrays()
        ceiling = shares_within(kilometres(places, own_cells))
        return super().result() | {"ceiling_within_km": ceiling, "cells": len(self._places)}

    def write_details(self, folder: Path) -> dict[str, Any]:
        places, answers, scores, own_cells = self.arrays()
        places = coarsened(places, FINEST_KM)  # A report may be passed on.
        errors = kilometres(places, answers)
        numbers = np.column_stack([places, answers, scores, errors]).round(5).tolist()
        header = ("image", "lat", "lon", "predicted lat", "predicted lon", "score", "km")
        rows = ((self._split.describe(at), *row) for at, row in enumerate(numbers))
        write_csv(folder / "predictions.csv", header, rows)
        worst = pictures.to_show(self._split.kin(), np.argsort(-errors).tolist())
        captions = [
            (
                f"{errors[at]:,.0f} km off, {scores[at]:.0%} sure",
                "Placed at {:.3f}, {:.3f}".format(*answers[at]),
                "Taken near {:.1f}, {:.1f}".format(*places[at]),
            )
            for at in worst
        ]
        exact = self.arrays()[0]
        plot = _plot(places, answers, kilometres(exact, answers), kilometres(exact, own_cells))
        return {"worst": pictures.cases(self._split, worst, captions), "distance_plot": plot}


def _plot(places: np.ndarray, answers: np.ndarray, errors: np.ndarray, least: np.ndarray) -> bytes:
    figure = pictures.new_figure(4)
    shares, chart = figure.subplots(1, 2, width_ratios=(2, 3))
    for each, name, style in ((errors, "the model", "-"), (least, "always the right cell", "--")):
        within = np.searchsorted(np.sort(each), _LIMITS_KM, "right") / len(each)
        shares.semilogx(_LIMITS_KM, within, style, label=name)
    shares.set(xlabel="km", ylabel="share of photos within", ylim=(0, 1.02))
    shares.legend(loc="lower right")
    shown = np.random.default_rng(0).permutation(len(places))[:_MOST_MAPPED]
    ends = np.stack([places[shown, ::-1], answers[shown, ::-1]], 1)
    chart.add_collection(LineCollection(list(ends), colors="grey", linewidths=0.5, alpha=0.5))
    chart.scatter(*ends[:, 0].T, 14, label="taken")
    chart.scatter(*ends[:, 1].T, 24, marker="x", label="placed")
    chart.set(xlabel="longitude", ylabel="latitude")
    chart.legend()
    return pictures.as_png(figure)
