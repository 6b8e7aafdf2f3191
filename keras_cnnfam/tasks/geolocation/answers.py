"""The answers and results of a model of places, in words."""

from functools import cached_property
from typing import Any

import numpy as np

from keras_cnnfam.data.split import Example, Split
from keras_cnnfam.tasks.figures import describe_images, percent, table
from keras_cnnfam.tasks.presenter import Presenter, Row
from keras_cnnfam.tasks.scoring import Evaluator, Figures


class Places(Presenter):
    can_average = True

    @cached_property
    def _places(self) -> np.ndarray:
        return np.array(self.card.places)

    def readable(self, answers: Example, ops: Any) -> Example:
        scores = answers["probabilities"]
        places = ops.take(self._places, ops.argmax(scores, 1), 0)
        return {"lat": places[:, 0], "lon": places[:, 1], "score": ops.max(scores, 1)}

    def line(self, row: Row) -> str:
        return f"{row['lat']:.4f}, {row['lon']:.4f} ({row['score']:.1%})"

    def cells(self, row: Row) -> list[Row]:
        return [row]

    def describe_outputs(self) -> str:
        return f"{len(self.task.class_names):,} cells"

    def describe_result(self, metrics: Figures) -> str:
        shares = ", ".join(f"{km} km {share:.1%}" for km, share in metrics["within_km"].items())
        return f"photos within {shares}"

    def describe_figures(self, figures: Figures) -> list[str]:
        names = {"within_km": "The model", "ceiling_within_km": "Always the right cell"}
        rows = [[name, *map(percent, figures[key].values())] for key, name in names.items()]
        headers = ["Photos within", *(f"{int(km):,} km" for km in figures["within_km"])]
        median = f"Median error {figures['median_km']:,.1f} km"
        return [table(headers, rows), describe_images(figures), median]

    def report(self, split: Split) -> Evaluator:
        from keras_cnnfam.tasks.geolocation.report import Report

        return Report(self.task.cells.places, split)


PRESENTER = Places
