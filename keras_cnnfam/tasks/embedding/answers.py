"""An embedding model's answers and results, in words."""

from typing import Any

from keras_cnnfam.data.split import Example, Split
from keras_cnnfam.tasks.figures import describe_images
from keras_cnnfam.tasks.presenter import Presenter
from keras_cnnfam.tasks.scoring import Evaluator, Figures


class Vectors(Presenter):
    def readable(self, answers: Example, ops: Any) -> Example:
        return {"embedding": answers["outputs"]}

    def describe_outputs(self) -> str:
        return f"vectors of {self.task.model.outputs[0].shape[-1]}"

    def describe_result(self, metrics: Figures) -> str:
        accepted = f"{metrics['val_at_far']:.2%} of true pairs accepted"
        return (
            f"{super().describe_result(metrics)}, {accepted} at {100 * metrics['far']:g}% of false"
        )

    def describe_figures(self, figures: Figures) -> list[str]:
        recalls = [
            f"@{name.removeprefix('recall_at_')} {share:.2%}"
            for name, share in figures.items()
            if name.startswith("recall_at_")
        ]
        lines = [
            describe_images(figures),
            f"Recall{', '.join(recalls)}, among {figures['identities']:,} identities",
            f"A cosine above {figures['threshold']:.3f} accepts {figures['val_at_far']:.2%} of "
            f"true pairs, and {100 * figures['far']:g}% of false",
        ]
        own = figures.get("at_own_threshold")
        if own:
            accepted = f"{own['val']:.2%} and {100 * own['far']:.2g}%"
            lines.append(f"The model's own threshold, {own['threshold']:.3f}, accepts {accepted}")
        return lines

    def report(self, split: Split) -> Evaluator:
        from keras_cnnfam.tasks.embedding.report import Report

        return Report(self.task.score_vectors, self.task.threshold, split)


PRESENTER = Vectors
