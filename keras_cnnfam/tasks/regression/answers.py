"""A regression's answers and results, in words."""

import numpy as np

from keras_cnnfam.data.listing import count_and_list
from keras_cnnfam.data.split import Example, Split
from keras_cnnfam.tasks.presenter import Presenter
from keras_cnnfam.tasks.scoring import Doubts, Evaluator, Figures

UNITS_LAYER = "to_units"


class Numbers(Presenter):
    float_layer = UNITS_LAYER  # Columns in unlike units cannot share one step.

    def readable(self, answers: Example) -> Example:
        import tensorflow as tf

        values = answers["outputs"]
        return {"values": values, "columns": tf.broadcast_to(self.task.columns, tf.shape(values))}

    def rows(self, answers: Example, top: int, threshold: float | None) -> list[Example]:
        each = answers["values"].tolist()
        return [{"values": dict(zip(self.task.columns, row, strict=True))} for row in each]

    def describe_outputs(self) -> str:
        return count_and_list(list(self.task.columns), "number(s)")

    def describe_result(self, metrics: Figures) -> str:
        errors = ", ".join(f"{name} {error:.4g}" for name, error in metrics["mae"].items())
        return f"MAE: {errors}; R² {metrics['mean_r2']:.3f}"

    def report(self, split: Split) -> Evaluator:
        from keras_cnnfam.tasks.regression.report import Report

        return Report(self.task.columns, self.task.scale, split)

    def doubts(self, batch: Example, results: Example) -> Doubts | None:
        wanted, found = batch["target"], results["outputs"]
        squares = np.square(found - wanted)
        squares /= np.maximum(squares.mean(0), 1e-30)

        def describe(at: int) -> tuple[str, str]:
            name = self.task.columns[worst := squares[at].argmax()]
            return f"{name} {wanted[at, worst]:.4g}", f"{name} {found[at, worst]:.4g}"

        return Doubts(1 - 0.5 ** (squares.max(1) / 4), describe)  # a half at twice the RMSE
