"""Classification as a task."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import keras
import numpy as np
from keras import ops

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.applications.by_name import create_model
from keras_cnnfam.data.dealing import balanced_positions
from keras_cnnfam.data.split import Example, IndexedSplit, Opened, Split, TestPass
from keras_cnnfam.data.splits.training import Sets
from keras_cnnfam.formats.card import Card, OperatingPoint
from keras_cnnfam.formats.describing import require_a_name_each
from keras_cnnfam.graph.endings import ending, squashing_of
from keras_cnnfam.graph.wiring import logits_model, output_layers, without_auxiliary_heads
from keras_cnnfam.layers.casting import in_float32
from keras_cnnfam.recipes.schema import OPTIONAL_SETTINGS, Recipe
from keras_cnnfam.tasks.base import Task, is_training, is_validation
from keras_cnnfam.tasks.class_names import in_words, with_classes
from keras_cnnfam.tasks.classification.answers import Classes
from keras_cnnfam.tasks.classification.operating_point import DECISION, are_positive, asked_for
from keras_cnnfam.tasks.classification.scores import ClassScores
from keras_cnnfam.tasks.head_fit import HeadFit
from keras_cnnfam.tasks.heads import loss_weights
from keras_cnnfam.tasks.imitation import SoftScores
from keras_cnnfam.tasks.plan import Plan, fit_crops
from keras_cnnfam.tasks.presenter import Presenter
from keras_cnnfam.tasks.scoring import Evaluator, Figures, Score


class Classification(Task):
    """The task of giving each image one class, by cross-entropy. It is `train`'s default.

    In a subclass's `losses`, `batch["target"]` is one-hot, and `outputs` is a list of logits: the
    classifier's, then any auxiliary head's.

    Example:
        class Calm(cf.tasks.Classification):
            def losses(self, batch, outputs):
                small_logits = 1e-3 * keras.ops.mean(outputs[0] ** 2, axis=-1)
                return super().losses(batch, outputs) | {"small_logits": small_logits}

        cf.train(cf.get_recipe("quickstart", {"steps": 2}), None, task=Calm)
    """

    name, activation = "classification", "softmax"
    score = Score("top1", is_fraction=True, column="accuracy", is_share=True)
    optional_settings = frozenset(OPTIONAL_SETTINGS) - {"data.longest_side"}
    cross_validates = True
    arguments: ClassVar[Mapping[str, Any]] = {"positive": (), "recall": None, "min_precision": None}
    class_weights: np.ndarray | None = None
    operating_point: OperatingPoint | None = None

    def match(self, opened: Opened) -> Opened:
        return with_classes(opened, self.class_names)

    def plan(self, plan: Plan) -> None:
        super().plan(plan)
        is_checked = plan.recipe.transfer.head_first and not plan.is_given("data.augmentation")
        if is_checked:
            plan.choose("transfer.checks_augmentation", True, "No change may hide a label.")
        if self.augmentation:
            return
        if is_checked and plan.summary.pictures.are_photos:
            fit_crops(plan)
        else:
            plan.choose("data.augmentation", "warps", "Crops or mirrors might change a label.")

    def start(self, recipe: Recipe, data: Sets) -> None:
        super().start(recipe, data)
        self.class_names = in_words(data.class_names)
        self.class_weights = _balancing(data.train) if recipe.data.class_weights else None
        if not self.class_names:
            raise UsageError("The data has no classes. For other targets, give `train` a task.")
        if self.score is Classification.score and _evens_classes(recipe):
            self.chosen_by = Score("balanced_top1", is_fraction=True)
        asked = asked_for(recipe.task_args, self.class_names)
        if asked:
            _require_images_to_choose(asked, self.class_names, data)
            self.operating_point = asked

    def adopt(self, model: keras.Model) -> None:
        card, served = Card.of(model), without_auxiliary_heads(model)
        if [len(output.shape) for output in served.outputs] != [2]:
            raise UsageError(f"{model.name} is not a classifier: it gives no score for each class.")
        is_separate = squashing_of(output_layers(model)[0]) is not None
        self.model, self._logits = model, logits_model(model) if is_separate else None
        is_squashed = ending(served) in ("softmax", "sigmoid")
        self.outputs = "probabilities" if is_squashed else "logits"
        if not is_training(self):
            numerals = map(str, range(max(2, served.outputs[0].shape[-1])))
            self.class_names = (card and card.class_names) or tuple(numerals)
            self.operating_point = card.operating_point if card else None
            require_a_name_each(served, card, model.name)

    def order(self, epoch: int) -> np.ndarray | None:
        if not self.recipe.data.balanced:
            return None
        train = self.data.train
        if not isinstance(train, IndexedSplit):
            raise UsageError("Balanced sampling needs arrays or image files. Use class weights.")
        random = np.random.RandomState([self.recipe.seed, epoch])
        return balanced_positions(train.labels[train.rows], random)

    def prepare_batch(self, batch: Example) -> Example:
        classes, smoothing = len(self.class_names), self.recipe.data.label_smoothing
        targets = ops.one_hot(batch["label"], classes, dtype="float32")
        return batch | {"target": targets * (1 - smoothing) + smoothing / classes}

    def build_model(self, **inputs: Any) -> keras.Model:
        if self.activation != "softmax":  # the default, which a user's builder need not take
            inputs["classifier_activation"] = self.activation
        classes = len(self.class_names)
        return create_model(self.recipe.model, classes=classes, **inputs, **self.recipe.model_args)

    def forward(self, batch: Example) -> list[Any]:
        network = self.model if self._logits is None else self._logits
        outputs = in_float32(keras.tree.flatten(network(batch["image"], training=True)))
        if self._logits is not None or self.outputs == "logits":
            return outputs
        logs = [ops.log(ops.maximum(each, 1e-30)) for each in outputs]
        if self.activation == "sigmoid":
            return [logs[0] - ops.log(ops.maximum(1 - outputs[0], 1e-7))]
        return logs

    def losses(self, batch: Example, outputs: Any) -> Figures:
        targets = ops.cast(batch["target"], "float32")
        losses = sum(
            weight * ops.categorical_crossentropy(targets, logits, from_logits=True)
            for weight, logits in zip(loss_weights(self.model), outputs, strict=True)
        )
        if self.class_weights is not None:
            losses *= ops.sum(targets * np.asarray(self.class_weights, np.float32), -1)
        return {"cross_entropy": losses}

    def metrics(self, batch: Example, outputs: Any) -> Figures:
        return {"accuracy": ops.equal(ops.argmax(outputs[0], -1), ops.argmax(batch["target"], -1))}

    def evaluator(self, split: Split) -> Evaluator:
        chooses = is_validation(self, split)
        weights = _balancing(split) if chooses and _evens_classes(self.recipe) else None
        return ClassScores(self.class_names, self.operating_point, split, chooses, weights)

    def answers(self, outputs: Any) -> Example:
        (scores,) = in_float32(keras.tree.flatten(outputs))
        if self.outputs == "logits":
            is_one_of_many = self.activation == "softmax" and scores.shape[-1] > 1
            scores = ops.softmax(scores) if is_one_of_many else ops.sigmoid(scores)
        point = self.operating_point
        if point is None:
            return {"probabilities": scores}
        with keras.name_scope(DECISION):
            is_positive = ops.cast(are_positive(scores, point, self.class_names, ops), "float32")
        return {"probabilities": scores, "positive": is_positive}

    def complete_card(self, card: Card, validate: Callable[[], Figures] | None) -> Card:
        if self.operating_point and validate:
            threshold = float(f"{validate()['suggested_threshold']:.6g}")
            self.operating_point = replace(self.operating_point, threshold=threshold)
        return replace(card, operating_point=self.operating_point)

    def record(self) -> dict[str, Any]:
        variation = {} if type(self) is Classification else {"task": {"task": type(self).__name__}}
        return {"class_names": list(self.data.class_names), **variation}

    def imitation(self, temperature: float) -> Task:
        return SoftScores(temperature)

    def presenter(self) -> Presenter:
        return Classes(self)

    def head_solver(self) -> HeadFit:
        from keras_cnnfam.tasks.classification.discriminant_head import DiscriminantFit

        return DiscriminantFit(self.model, len(self.class_names), _evens_classes(self.recipe))

    def test_pass(self, split: Split, batch_size: int, **protocol: Any) -> TestPass:
        from keras_cnnfam.tasks.classification.protocols import predictor

        return predictor(self, split, batch_size, **protocol)


def _evens_classes(recipe: Recipe) -> bool:
    return recipe.data.class_weights or recipe.data.balanced


def _require_images_to_choose(point: OperatingPoint, names: Sequence[str], data: Sets) -> None:
    if not (point.recall or point.min_precision):
        return
    if data.validation is None:
        raise UsageError(
            "A threshold is chosen on images that the model has not learnt from, and there are "
            "none. Add some, or set data.holdout above 0."
        )
    if not data.validation.class_counts()[np.isin(names, point.positive)].any():
        raise UsageError(
            f"No held-out image is of {', '.join(point.positive)}, so no threshold can be chosen. "
            "Add images of other groups."
        )


def _balancing(split: Split) -> np.ndarray:
    """Return weights that give each class the same total, and the average image 1."""
    counts = split.class_counts()
    return counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1)
