"""An embedding model's answers and results, in words."""

from keras_cnnfam.data.split import Example, Split
from keras_cnnfam.tasks.presenter import Presenter
from keras_cnnfam.tasks.scoring import Evaluator, Figures


class Vectors(Presenter):
    def readable(self, answers: Example) -> Example:
        return {"embedding": answers["outputs"]}

    def describe_outputs(self) -> str:
        return f"vectors of {self.task.model.outputs[0].shape[-1]}"

    def describe_result(self, metrics: Figures) -> str:
        accepted = f"{metrics['val_at_far']:.2%} of true pairs accepted"
        return (
            f"{super().describe_result(metrics)}, {accepted} at {100 * metrics['far']:g}% of false"
        )

    def report(self, split: Split) -> Evaluator:
        from keras_cnnfam.tasks.embedding.report import Report

        return Report(self.task.score_vectors, self.task.threshold, split)
