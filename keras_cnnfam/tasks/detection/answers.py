"""A detector's answers and results, in words and pictures."""

from collections.abc import Sequence

from keras_cnnfam.data.augmentations import Step, make_ops
from keras_cnnfam.data.split import Split
from keras_cnnfam.tasks.presenter import Presenter
from keras_cnnfam.tasks.scoring import Evaluator, Figures

_EXAMPLES_DRAWN = 9


class Boxes(Presenter):
    has_thresholds = True
    float_layer = "detections"

    def describe_outputs(self) -> str:
        return (
            f"{len(self.task.class_names)} class{'es' * (len(self.task.class_names) > 1)} of object"
        )

    def describe_result(self, metrics: Figures) -> str:
        return f"{super().describe_result(metrics)}, AP50 {metrics['ap50']:.2%}"

    def report(self, split: Split) -> Evaluator:
        from keras_cnnfam.tasks.detection.report import Report

        return Report(self.task.class_names, split, self.task.threshold)

    def draw_examples(self, split: Split, steps: Sequence[Step]) -> bytes:
        from keras_cnnfam.data import ops as image_ops
        from keras_cnnfam.data.label_batches import training_batches
        from keras_cnnfam.tasks.detection.drawing import sheet_of_examples

        count, made = min(_EXAMPLES_DRAWN, len(split)), make_ops(steps, image_ops)
        batches = training_batches(split, made, count, seed=self.task.recipe.seed, epoch=0)
        images, targets = next(batches.as_numpy_iterator())
        return sheet_of_examples({"image": images, **targets}, self.task.class_names)
