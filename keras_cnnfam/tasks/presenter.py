"""How a task's answers and results are put before people."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_cnnfam.data.augmentations import Step
from keras_cnnfam.data.split import Example, Split
from keras_cnnfam.tasks.scoring import Doubts, Evaluator, Figures


class Presenter:
    """Puts a task's answers and results in words. A task's `presenter` returns one.

    Args:
        task: The task, which holds its model.

    Attributes:
        bytes_signature: The name of a SavedModel's signature for encoded images, if it has one.
        has_thresholds: Whether `predict` takes a `threshold`.
        float_layer: The name of a last layer for which int8 is too coarse.

    Example:
        class InDegrees(cf.tasks.Presenter):
            def describe_result(self, metrics):
                return f"{metrics['degrees_off']:.1f} degrees off"
    """

    bytes_signature: str | None = "predict_bytes"
    has_thresholds = False
    float_layer: str | None = None

    def __init__(self, task: Any) -> None:
        self.task = task

    def readable(self, answers: Example) -> Example:
        """Return the answers as `predict` prints them. On TensorFlow, so that they can be text."""
        return answers

    def rows(self, answers: Example, top: int, threshold: float | None) -> list[Example]:
        """Return what `predict` gives for each image, from `readable` answers as arrays."""

        def plain(values: np.ndarray) -> list[Any]:
            is_text = values.dtype == object
            return (np.vectorize(bytes.decode, "O")(values) if is_text else values).tolist()

        rows = zip(*map(plain, answers.values()), strict=True)
        return [dict(zip(answers, row, strict=True)) for row in rows]

    def describe_outputs(self) -> str:
        """Say what the model gives, as a run starts."""
        count = sum(output.shape[-1] for output in self.task.model.outputs)
        return "1 output" if count == 1 else f"{count} outputs"

    def describe_result(self, metrics: Figures) -> str:
        """Say how well the model did, as a run ends."""
        score = self.task.score
        return f"{score.title} {score.format(score.read(metrics))}"

    def report(self, split: Split) -> Evaluator:
        """Return the evaluator of `evaluate`, which may keep more than training needs."""
        return self.task.evaluator(split)

    def doubts(self, batch: Example, results: Example) -> Doubts | None:
        """Return how far each image's targets are from a model that has not seen it."""
        return None

    def draw_examples(self, split: Split, steps: Sequence[Step]) -> bytes | None:
        """Return a JPEG of augmented examples, where seeing them can catch a mistake."""
        return None
