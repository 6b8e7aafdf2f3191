"""Tags as a task: independent yes-or-no outputs."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import keras
import numpy as np
from keras import ops

from keras_cnnfam._support.errors import UsageError, describe_unknown
from keras_cnnfam.data.account import count_and_list, leave_out
from keras_cnnfam.data.readers.converting import with_columns
from keras_cnnfam.data.split import Example, IndexedSplit, Opened, Split
from keras_cnnfam.data.splits.training import Sets
from keras_cnnfam.formats.card import Card
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.tasks import heads
from keras_cnnfam.tasks.base import Task, is_training, is_validation
from keras_cnnfam.tasks.classification.task import Classification
from keras_cnnfam.tasks.head_fit import HeadFit
from keras_cnnfam.tasks.heads import loss_weights
from keras_cnnfam.tasks.multilabel.answers import Tags
from keras_cnnfam.tasks.multilabel.scores import best_thresholds, least_scores, score_tags
from keras_cnnfam.tasks.plan import Plan
from keras_cnnfam.tasks.presenter import Presenter
from keras_cnnfam.tasks.scoring import Collected, Evaluator, Figures, Score
from keras_cnnfam.tasks.tunings import tuning_for

_FEWEST_TO_UNFREEZE = 100  # photos


class MultiLabel(Classification):
    """The task of giving each image any number of tags, by binary cross-entropy.

    In a subclass's `losses`, `batch["target"]` has 1 or 0 for each tag, or NaN where that is not
    known, and `outputs` is a list whose first item is the logits.

    Example:
        recipe = cf.get_recipe("quickstart", {"steps": 2, "batch_size": 8, "data.classes": 0})
        cf.train(recipe, None, task=cf.tasks.MultiLabel, data="tags.csv")
    """

    name, activation, targets = "multilabel", "sigmoid", "tags"
    score = Score("mean_ap", is_fraction=True)
    optional_settings = frozenset({"data.mixup", "transfer.head_first"})
    augmentation = "whole"  # A crop may cut a tag off, and a mirror may change one.
    arguments: ClassVar = {}
    thresholds: tuple[float, ...] = ()

    def match(self, opened: Opened) -> Opened:
        names, origin = self.class_names, opened.origin
        numerals = tuple(map(str, range(len(names))))
        is_unnamed = numerals in (names, opened.names)
        if is_unnamed and len(names) == len(opened.names) and set(names) != set(opened.names):
            message = f"The tags of {origin} are taken to be the model's outputs, in order."
            warnings.warn(message, stacklevel=2)
            return replace(opened, names=names)
        unknown = [name for name in opened.names if name not in names]
        if len(unknown) == len(opened.names):
            cause = describe_unknown("tag", unknown[0], names)
            raise UsageError(f"The model has none of the tags of {origin}. {cause}")
        leave_out("Not the model's", unknown, "tag(s)")
        return with_columns(opened, names, fills=True)

    def plan(self, plan: Plan) -> None:
        super().plan(plan)
        if (
            plan.recipe.transfer.checks_augmentation
            and self.augmentation == MultiLabel.augmentation
        ):
            plan.choose("data.augmentation", "whole_flip", "A crop may cut a tag off.")
        is_few = plan.summary.images < _FEWEST_TO_UNFREEZE and plan.summary.pictures.are_photos
        if is_few and plan.recipe.transfer.head_first and tuning_for(plan.network).is_steady:
            plan.choose("epochs", 1, "On so few photos, training the network does not help.")

    def start(self, recipe: Recipe, data: Sets) -> None:
        super().start(recipe, data)
        if isinstance(data.train, IndexedSplit) and data.train.kind == self.targets:
            has_images = (data.train.targets["target"][data.train.rows] > 0).any(axis=0)
            unseen = [self.class_names[tag] for tag in np.flatnonzero(~has_images)]
            if unseen:
                message = f"No training image has {count_and_list(unseen, 'tag(s)')}."
                warnings.warn(message, stacklevel=2)

    def record(self) -> dict[str, Any]:
        return {"task": {"task": self.name}, "class_names": list(self.data.class_names)}

    def adopt(self, model: keras.Model) -> None:
        super().adopt(model)
        if not is_training(self):
            self.class_names = self.class_names[: model.outputs[0].shape[-1]]
            self.thresholds = getattr(Card.of(model), "thresholds", ())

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
        is_unknown = ops.isnan(batch["target"])
        targets = ops.where(is_unknown, 0.0, batch["target"])
        each = sum(
            weight * ops.binary_crossentropy(targets, logits, from_logits=True)
            for weight, logits in zip(loss_weights(self.model), outputs, strict=True)
        )
        return {"cross_entropy": ops.mean(ops.where(is_unknown, 0.0, each), -1)}

    def metrics(self, batch: Example, outputs: Any) -> Figures:
        return {}

    def evaluator(self, split: Split) -> Evaluator:
        def with_thresholds(truth: np.ndarray, scores: np.ndarray) -> Figures:
            chosen = dict(zip(self.class_names, best_thresholds(scores, truth), strict=True))
            return score_tags(truth, scores) | {"thresholds": chosen}

        return Collected(
            "probabilities", with_thresholds if is_validation(self, split) else score_tags
        )

    def complete_card(self, card: Card, validate: Callable[[], Figures] | None) -> Card:
        if validate:
            self.thresholds = tuple(float(f"{x:.6g}") for x in validate()["thresholds"].values())
        return replace(card, thresholds=self.thresholds)

    def imitation(self, temperature: float) -> Task:
        return self

    def presenter(self) -> Presenter:
        return Tags(self)

    def least_scores(self) -> np.ndarray:
        """Return each tag's threshold."""
        return least_scores(self.thresholds, len(self.class_names))

    def head_solver(self) -> HeadFit:
        from keras_cnnfam.tasks.multilabel.head import TagFit

        train = self.data.train
        if not (isinstance(train, IndexedSplit) and "target" in train.targets):
            return TagFit(self.model)
        shares = np.ma.masked_invalid(train.targets["target"][train.rows]).mean(axis=0)
        return TagFit(self.model, shares.filled(0))
