"""Tags as a task: independent yes-or-no outputs."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_cnnfam._support.errors import UsageError, describe_unknown
from keras_cnnfam.data.listing import count_and_list
from keras_cnnfam.data.split import Example, IndexedSplit, Source, Split
from keras_cnnfam.data.targets.listed import Opened
from keras_cnnfam.data.targets.opening import only
from keras_cnnfam.formats.card import Card, attach_card
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.tasks import heads
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.tasks.classification.task import Classification, loss_weights
from keras_cnnfam.tasks.multilabel.scores import USUAL_THRESHOLD, best_thresholds, score_tags
from keras_cnnfam.tasks.scoring import Collected, Doubts, Evaluator, Figures, Score
from keras_cnnfam.tasks.with_targets import WithTargets


class MultiLabel(WithTargets, Classification):
    """The task of giving each image any number of tags, by binary cross-entropy.

    In a subclass's `losses`, `batch["target"]` has 1 or 0 for each tag, and `outputs` is a list
    whose first item is the logits.

    Example:
        recipe = cf.get_recipe("quickstart", {"steps": 2, "batch_size": 8, "data.classes": 0})
        cf.train(recipe, None, task=cf.tasks.MultiLabel, data="tags.csv")
    """

    name, activation, targets = "multilabel", "sigmoid", "tags"
    score = Score("mean_ap", is_fraction=True)
    optional_settings = frozenset({"data.mixup", "transfer.head_fraction", "transfer.head_first"})
    has_thresholds = True
    thresholds: tuple[float, ...] = ()

    def start(self, recipe: Recipe, data: Source) -> None:
        super().start(recipe, data)
        if isinstance(train := data.train, IndexedSplit) and train.has_target:
            has_images = train.targets["target"][train.rows].any(0)
            if unseen := [
                x for x, has in zip(self.class_names, has_images, strict=True) if not has
            ]:
                message = f"No training image has {count_and_list(unseen, 'tag(s)')}."
                warnings.warn(message, stacklevel=2)

    def adopt(self, model: keras.Model) -> None:
        super().adopt(model)
        if not hasattr(self, "data"):
            self.class_names = self.class_names[: model.outputs[0].shape[-1]]
            self.thresholds = getattr(Card.of(model), "thresholds", ())

    def complete_card(self, card: Card) -> Card:
        return replace(super().complete_card(card), thresholds=self.thresholds)

    def prepare_batch(self, batch: Example) -> Example:
        return batch

    def head(self, features: keras.KerasTensor) -> Any:
        logits = heads.pooled_dense(features, len(self.class_names), "logits")
        return keras.layers.Activation("sigmoid", name="predictions")(logits)

    def build_model(self, **inputs: Any) -> keras.Model:
        """Build the backbone under a head of tags.

        Not under the family's own head, since SqueezeNet's logits are never negative.
        """
        endings, tags = ("sigmoid", "linear"), len(self.class_names)
        own = heads.own_model(self.recipe, endings, classes=tags, **inputs)
        return own or Task.build_model(self, **inputs)

    def losses(self, batch: Example, outputs: Any) -> Figures:
        each = sum(
            weight * ops.binary_crossentropy(batch["target"], logits, from_logits=True)
            for weight, logits in zip(loss_weights(self.model), outputs, strict=True)
        )
        return {"cross_entropy": ops.mean(each, -1)}

    def metrics(self, batch: Example, outputs: Any) -> Figures:
        return {}

    def evaluator(self, split: Split) -> Evaluator:
        def with_thresholds(truth: np.ndarray, scores: np.ndarray) -> Figures:
            chosen = dict(zip(self.class_names, best_thresholds(scores, truth > 0.5), strict=True))
            return score_tags(truth, scores) | {"thresholds": chosen}

        is_validation = hasattr(self, "data") and split is self.data.validation
        return Collected("probabilities", with_thresholds if is_validation else score_tags)

    def conclude(self, validate: Callable[[], Figures]) -> None:
        card: Any = Card.of(self.model)
        self.thresholds = tuple(float(f"{x:.6g}") for x in validate()["thresholds"].values())
        attach_card(self.model, replace(card, thresholds=self.thresholds))

    def least_scores(self, threshold: float | None = None) -> np.ndarray:
        """Return each tag's threshold, unless one is given for all."""
        own = self.thresholds or USUAL_THRESHOLD
        least = np.asarray(own if threshold is None else threshold, np.float32)
        return np.broadcast_to(least, len(self.class_names))

    def readable(self, answers: Example) -> Example:
        import tensorflow as tf

        scores, order = tf.math.top_k(answers["probabilities"], len(self.class_names))
        labels, least = (tf.gather(x, order) for x in (self.class_names, self.least_scores()))
        return {"labels": labels, "scores": scores, "tagged": scores >= least}

    def rows(self, answers: Example, top: int, threshold: float | None) -> list[Example]:
        labels, scores = answers["labels"], answers["scores"]
        if threshold is None and not self.thresholds and self._is_a_student():
            return super().rows({"labels": labels, "scores": scores}, top, threshold)
        is_shown = answers["tagged"] if threshold is None else scores >= threshold
        return [
            {"labels": [*map(bytes.decode, names[shown])], "scores": each[shown].tolist()}
            for names, each, shown in zip(labels, scores, is_shown, strict=True)
        ]

    def head_solver(self) -> Any:
        from keras_cnnfam.tasks.multilabel.head import TagFit

        return TagFit(self.model)

    def doubts(self, batch: Example, results: Example) -> Doubts | None:
        gaps, names = batch["target"] - results["probabilities"], self.class_names

        def describe(at: int) -> tuple[str, str]:
            tag = names[worst := np.abs(gaps[at]).argmax()]
            return (tag, f"no {tag}") if gaps[at, worst] > 0 else (f"no {tag}", tag)

        return Doubts(np.abs(gaps).max(1), describe)

    def make_further_tests(self, batch_size: int) -> Callable[[], Figures]:
        return dict

    def describe_outputs(self) -> str:
        return count_and_list(list(self.class_names), "tag(s)")

    def matched(self, opened: Opened, origin: object) -> Opened:
        names = self.class_names
        is_unnamed = any(x == tuple(map(str, range(len(names)))) for x in (names, opened.names))
        if is_unnamed and len(names) == len(opened.names) and set(names) != set(opened.names):
            message = f"The tags of {origin} are taken to be the model's outputs, in order."
            warnings.warn(message, stacklevel=2)
            return opened._replace(names=names)
        if len(unknown := [x for x in opened.names if x not in names]) == len(opened.names):
            cause = describe_unknown("tag", unknown[0], names)
            raise UsageError(f"The model has none of the tags of {origin}. {cause}")
        if unknown:
            message = f"Not the model's, so left out: {count_and_list(unknown, 'tag(s)')}."
            warnings.warn(message, stacklevel=2)
        return only(opened, names, origin, fills=True)

    def reporter(self, split: Split) -> Evaluator:
        from keras_cnnfam.tasks.multilabel.report import Report

        return Report(self.class_names, self.least_scores(), split)

    def _is_a_student(self) -> bool:
        """Return whether it was distilled.

        If its teacher had no thresholds, it answers as a classifier does.
        """
        return getattr(Card.of(self.model), "recipe", None) == "distill"
