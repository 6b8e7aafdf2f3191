"""A regression's answers and results, in words."""

from typing import Any

import numpy as np

from keras_cnnfam._support.tables import printable
from keras_cnnfam.data.account import count_and_list
from keras_cnnfam.data.split import Example, Split, unnamed_values
from keras_cnnfam.tasks.figures import describe_images, table
from keras_cnnfam.tasks.presenter import Presenter, Row
from keras_cnnfam.tasks.scoring import Doubts, Evaluator, Figures

UNITS_LAYER = "to_units"


class Numbers(Presenter):
    float_layer = UNITS_LAYER  # Columns in unlike units cannot share one step.

    def readable(self, answers: Example, ops: Any) -> Example:
        values = answers["outputs"]
        named = getattr(self.card, "class_names", None) or self.task.columns
        columns = np.array(named or unnamed_values(values.shape[1]), object)
        places = ops.zeros_like(values, "int32") + np.arange(len(columns), dtype=np.int32)
        return {"values": values, "columns": ops.take(columns, places)}

    def rows(self, answers: Example, top: int, threshold: float | None) -> list[Row]:
        pairs = zip(answers["columns"].tolist(), answers["values"].tolist(), strict=True)
        return [{"values": dict(zip(*pair, strict=True))} for pair in pairs]

    def line(self, row: Row) -> str:
        parts = []
        for name, value in row["values"].items():
            digits = max(4, len(f"{abs(value):.0f}"))  # enough to avoid a power of ten
            parts.append(f"{name} {value:.{digits}g}")
        return ", ".join(parts)

    def cells(self, row: Row) -> list[Row]:
        renamed = {"path": "path_", "error": "error_"}  # The table has columns of those names.
        return [{renamed.get(name, name): value for name, value in row["values"].items()}]

    def describe_outputs(self) -> str:
        return count_and_list(list(self.task.columns), "number(s)")

    def describe_result(self, metrics: Figures) -> str:
        errors = ", ".join(f"{name} {error:.4g}" for name, error in metrics["mae"].items())
        return f"MAE: {errors}; R² {metrics['mean_r2']:.3f}"

    def describe_figures(self, figures: Figures) -> list[str]:
        keys = {"mae": "MAE", "rmse": "RMSE", "r2": "R²", "constant_mae": "MAE of the median"}
        rows = [[printable(x), *(f"{figures[key][x]:.4g}" for key in keys)] for x in figures["mae"]]
        return [table(["Column", *keys.values()], rows), describe_images(figures)]

    def report(self, split: Split) -> Evaluator:
        from keras_cnnfam.tasks.regression.report import Report

        return Report(self.task.columns, self.task.scale, split)

    def doubts(self, batch: Example, results: Example) -> Doubts | None:
        wanted, found = batch["target"], results["outputs"]
        squares = np.square(found - wanted)
        squares /= np.maximum(squares.mean(0), 1e-30)

        def describe(at: int) -> tuple[str, str]:
            worst = squares[at].argmax()
            name = self.task.columns[worst]
            return f"{name} {wanted[at, worst]:.4g}", f"{name} {found[at, worst]:.4g}"

        return Doubts(1 - 0.5 ** (squares.max(1) / 4), describe)  # a half at twice the RMSE


PRESENTER = Numbers
