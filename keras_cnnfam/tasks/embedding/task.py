"""Embeddings as a task."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import keras
import numpy as np

from keras_cnnfam._support.errors import (
    UsageError,
    require_bool,
    require_choice,
    require_int,
    require_number,
)
from keras_cnnfam.data.split import Example, IndexedSplit, Split
from keras_cnnfam.data.splits.training import Sets
from keras_cnnfam.formats.card import Card, attach_card
from keras_cnnfam.formats.describing import describe
from keras_cnnfam.formats.exported import require_layers
from keras_cnnfam.graph.embedder import before_last_kernel, gives_unit_vectors, pooled
from keras_cnnfam.graph.endings import ending
from keras_cnnfam.graph.wiring import without_auxiliary_heads
from keras_cnnfam.layers.detection.detector import detections_layer
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.tasks import heads
from keras_cnnfam.tasks.base import Task, is_training
from keras_cnnfam.tasks.embedding.answers import Vectors
from keras_cnnfam.tasks.embedding.batches import in_groups, turned_by_identity
from keras_cnnfam.tasks.embedding.losses import LOSSES
from keras_cnnfam.tasks.embedding.scores import score_vectors, unit
from keras_cnnfam.tasks.head_fit import HeadFit
from keras_cnnfam.tasks.plan import Plan
from keras_cnnfam.tasks.presenter import Presenter
from keras_cnnfam.tasks.scoring import Collected, Evaluator, Figures, Score

# A set's loss is that of so many batches of this size, drawn in a fixed way.
_BATCHES_SCORED, _SCORED_AT_ONCE = 32, 64


class Embedding(Task):
    """The task of giving vectors that are close for images of one identity, even a new one.

    The data's classes are the identities. A subclass's `losses` has them in `batch["label"]`.

    Example:
        recipe = cf.get_recipe("quickstart", {"steps": 2, "batch_size": 8, "data.classes": 0})
        cf.train(recipe, None, task=cf.tasks.Embedding, data="quickstart")
    """

    name = outputs = "embedding"
    targets = "identities"
    augmentation = "warps"
    score = Score("recall_at_1", is_fraction=True, is_share=True)
    # Recall among a few held-out identities soon nears 100%.
    chosen_by = Score("loss", higher_is_better=False)
    optional_settings = frozenset({"transfer.head_first"})
    arguments: ClassVar = {"loss": "triplet", "margin": 0.2, "width": 128, "group": 4, "far": 1e-3}
    arguments |= {"turns": False}
    threshold: float | None = None

    def __init__(self) -> None:
        self._settings: dict[str, Any] = dict(self.arguments)

    def plan(self, plan: Plan) -> None:
        super().plan(plan)
        plan.choose("batch_size", 32, "The loss compares identities within a batch.")
        plan.choose("transfer.refit_head", False, "Unseen identities must set the threshold.")

    def start(self, recipe: Recipe, data: Sets) -> None:
        super().start(recipe, data)
        self._settings = settings = self._settings | dict(recipe.task_args)
        require_choice("task_args.loss", settings["loss"], LOSSES)
        require_number("task_args.margin", settings["margin"], at_least=0)
        require_int("task_args.width", settings["width"])
        require_int("task_args.group", settings["group"], minimum=2)
        require_number("task_args.far", settings["far"], above=0, below=1)
        require_bool("task_args.turns", settings["turns"])
        if data.train.kind == "classes":  # A student may learn from images with no labels.
            _require_pairs(data.train, recipe.batch_size // recipe.accumulation, settings["group"])

    def adopt(self, model: keras.Model) -> None:
        if is_training(self):
            self.model = model
        else:
            self.model = _embedder_of(model)
            self.threshold = getattr(Card.of(self.model), "threshold", None)
            self._settings["width"] = self.model.outputs[0].shape[-1]

    def order(self, epoch: int) -> np.ndarray | None:
        train = self.data.train
        if not isinstance(train, IndexedSplit):
            return None
        random, parts = np.random.RandomState([self.recipe.seed, epoch]), self.recipe.accumulation
        return in_groups(train.labels[train.rows], self._settings["group"], random, parts)

    def prepare_batch(self, batch: Example) -> Example:
        if not self._settings["turns"]:
            return batch
        return batch | {"image": turned_by_identity(batch["image"], batch["label"])}

    def head(self, features: keras.KerasTensor) -> Any:
        return _to_unit_length()(heads.pooled_dense(features, self._settings["width"], "embedding"))

    def build_model(self, **inputs: Any) -> keras.Model:
        own = heads.own_model(self.recipe, ("linear", "other"), **inputs)
        if own is None or _is_for_another_task(own, Card.of(own)):
            return super().build_model(**inputs)
        return own if gives_unit_vectors(own) else heads.followed_by(own, _to_unit_length())

    def losses(self, batch: Example, outputs: Any) -> Figures:
        name = self._settings["loss"]
        return {name: LOSSES[name](outputs, batch["label"], self._settings["margin"])}

    def evaluator(self, split: Split) -> Evaluator:
        return Collected("outputs", self.score_vectors, "label")

    def complete_card(self, card: Card, validate: Callable[[], Figures] | None) -> Card:
        return replace(card, threshold=round(validate()["threshold"], 6)) if validate else card

    def presenter(self) -> Presenter:
        return Vectors(self)

    def head_solver(self) -> HeadFit:
        from keras_cnnfam.tasks.embedding.head import ProjectionFit

        return ProjectionFit(self.model, self.data.train.classes)

    def score_vectors(self, labels: np.ndarray, vectors: np.ndarray) -> Figures:
        vectors, random, losses = unit(vectors), np.random.RandomState(0), []
        for _ in range(_BATCHES_SCORED):
            rows = in_groups(labels, self._settings["group"], random)[:_SCORED_AT_ONCE]
            batch, outputs = keras.tree.map_structure(
                keras.ops.convert_to_tensor, ({"label": labels[rows]}, vectors[rows])
            )
            losses.append(sum(map(np.mean, self.losses(batch, outputs).values())))
        return {"loss": float(np.mean(losses))} | score_vectors(
            labels, vectors, self._settings["far"]
        )


def _to_unit_length() -> keras.Layer:
    return keras.layers.UnitNormalization(name="unit_length")


def _is_for_another_task(model: keras.Model, card: Card | None) -> bool:
    is_named = bool(card and (card.class_names or card.outputs == "values"))
    return is_named or ending(model) in ("softmax", "sigmoid", "logits")


def _embedder_of(model: keras.Model) -> keras.Model:
    """Return a model that gives another's vectors.

    A classifier's vectors are what its head reads, and a backbone's are its pooled map.
    """
    if detections_layer(model) or len((served := without_auxiliary_heads(model)).outputs) > 1:
        raise UsageError(f"{model.name} gives no single vector for an image. Use a classifier.")
    card = describe(model)
    if _is_for_another_task(served, card):
        require_layers(served)
        body = before_last_kernel(served)
    elif (body := pooled(served)) is served:
        return model
    embedder = heads.followed_by(body, _to_unit_length())
    if card:
        unnamed = replace(card, class_names=None, thresholds=(), places=(), auxiliary_weights=())
        attach_card(embedder, replace(unnamed, task=Embedding.name, outputs=Embedding.outputs))
    return embedder


def _require_pairs(train: Split, batch_size: int, group: int) -> None:
    counts = train.class_counts() if isinstance(train, IndexedSplit) else np.full(2, 2)
    if np.count_nonzero(counts) < 2 or counts.max() < 2:
        raise UsageError("Embeddings need several identities, and several images of some.")
    if batch_size <= group:
        raise UsageError(
            f"A batch of {batch_size} holds only one identity. Raise batch_size, or lower "
            "task_args.group."
        )
