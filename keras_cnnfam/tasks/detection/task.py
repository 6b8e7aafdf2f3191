"""Detection as a task."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.applications.by_name import create_model
from keras_cnnfam.data.split import Example, Opened, Split, TestPass
from keras_cnnfam.data.splits.training import Sets
from keras_cnnfam.formats.card import Card, View
from keras_cnnfam.graph.tracing import trace
from keras_cnnfam.layers.detection.detector import OneStage, detections_layer, stages_of
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.tasks.base import Task, is_training, is_validation
from keras_cnnfam.tasks.class_names import with_classes
from keras_cnnfam.tasks.detection.answers import Boxes
from keras_cnnfam.tasks.detection.scenes import USUAL_THRESHOLD
from keras_cnnfam.tasks.detection.scores import BoxScores
from keras_cnnfam.tasks.halves import Halves
from keras_cnnfam.tasks.plan import Plan
from keras_cnnfam.tasks.presenter import Presenter
from keras_cnnfam.tasks.scoring import Evaluator, Figures, Score
from keras_cnnfam.tasks.summary import Summary
from keras_cnnfam.zoo.variants import get_variant


class Detection(Task):
    """The task of finding objects, with a detector such as `applications.AnchorFree`.

    `train` uses it for a recipe whose model is a detector.

    Example:
        settings = {"steps": 1, "batch_size": 2, "data.classes": 0, "model_args.weights": None}
        recipe = cf.get_recipe("ssd_mobilenet_coco", settings)
        cf.train(recipe, None, task=cf.tasks.Detection, data="boxes.csv")
    """

    name, outputs = "detection", "boxes"
    score = Score("ap", is_fraction=True)
    optional_settings = frozenset({"data.longest_side"})
    targets = "boxes"
    augmentation = "boxes_shift"
    _photo_side: int | None = None
    _photo_aspect: float | None = None

    @property
    def threshold(self) -> float:
        """The least score of a detection that is worth showing."""
        return getattr(Card.of(self.model), "threshold", None) or USUAL_THRESHOLD

    def match(self, opened: Opened) -> Opened:
        return with_classes(opened, self.class_names)

    def plan(self, plan: Plan) -> None:
        from keras_cnnfam.tasks.detection.planning import plan_detector  # It needs TensorFlow.

        plan_detector(plan)

    def start(self, recipe: Recipe, data: Sets) -> None:
        super().start(recipe, data)
        self.class_names = data.class_names
        settings = recipe.data
        if settings.normalization != "model" or settings.cutout or settings.random_erasing:
            raise UsageError(
                "A detector needs data.normalization=model and data.cutout=0, and no erasing."
            )
        if settings.framing not in (None, "squash") or settings.rand_augment:
            raise UsageError("A detector's images are squashed, and RandAugment moves no boxes.")
        if settings.auto_augment:
            raise UsageError("AutoAugment moves no boxes. Set data.auto_augment=false.")

    def view(self) -> View:
        settings = self.recipe.data
        if settings.longest_side:
            return View(settings.image_size, longest=settings.longest_side)
        return View.whole(settings.image_size, settings.image_width or settings.image_size)

    def build_model(self, **inputs: Any) -> keras.Model:
        from keras_cnnfam.tasks.detection.fitting import Objects, warn_of_unreached

        name, names = self.recipe.model, self.class_names
        variant = get_variant(name)
        if not (variant.is_detector or variant.builder):
            raise UsageError(f"{name} is not a detector. See `cnnfam list detectors`.")
        classes = len(names) if variant.builder else names
        model = create_model(name, classes=classes, **inputs, **self.recipe.model_args)
        stages = stages_of(model)
        if stages is None:
            raise UsageError(
                f"{model.name} must be an AnchorFree, SSD or FasterRCNN itself. Put layers of your "
                "own in its backbone."
            )
        own = getattr(Card.of(model), "class_names", None) or stages.last.class_names
        if own != names and own != tuple(map(str, range(len(names)))):
            raise UsageError(f"{model.name} must have the data's classes, in order: {list(names)}.")
        listed = Summary(self.data).objects
        warn_of_unreached(model, self.view(), Objects.of(listed), names)
        heights, widths = np.array([sides for sides, _ in listed], float).T
        self._photo_side = round(np.percentile(np.sqrt(heights * widths), 90))
        self._photo_aspect = round(float(np.median(widths / heights)), 3)
        return model

    def adopt(self, model: keras.Model) -> None:
        self.model, self._stages, last = model, stages_of(model), detections_layer(model)
        card = Card.of(model)
        if last is None and not (card and card.outputs == self.outputs):
            raise UsageError(f"{model.name} is not a detector.")
        if last is not None and self._stages is None:
            _require_own_frame(model, last)
        self._halves = None
        if is_training(self) and isinstance(self._stages, OneStage):
            transfer = self.recipe.transfer
            if transfer.stages == 0 and transfer.reuse > 1:
                self._halves = Halves(self._stages.network)
        if not is_training(self):
            self.class_names = (card and card.class_names) or (last.class_names if last else ())

    def frozen_outputs(self, batch: Example) -> Example:
        return self._halves.backbone(batch["image"]) if self._halves else {}

    def forward(self, batch: Example) -> Any:
        assert self._stages is not None
        if self._halves and self._halves.has_maps(batch):
            return self._halves.head(batch)
        return self._stages.trunk(batch["image"], True)

    def losses(self, batch: Example, outputs: Any) -> Figures:
        assert self._stages is not None
        return self._stages.loss_terms(outputs, batch, True)

    def evaluator(self, split: Split) -> Evaluator:
        return BoxScores(self.class_names, is_validation(self, split))

    def answers(self, outputs: Any) -> Example:
        classes = ops.cast(outputs["classes"], "int32")
        return {"boxes": outputs["boxes"], "scores": outputs["scores"], "classes": classes}

    def record(self) -> dict[str, Any]:
        return super().record() | {"class_names": list(self.class_names)}

    def complete_card(self, card: Card, validate: Callable[[], Figures] | None) -> Card:
        if validate:
            return replace(card, threshold=round(validate()["threshold"], 4))
        return replace(card, photo_side=self._photo_side, photo_aspect=self._photo_aspect)

    def presenter(self) -> Presenter:
        return Boxes(self)

    def test_pass(self, split: Split, batch_size: int, **protocol: Any) -> TestPass:
        from keras_cnnfam.tasks.detection.protocols import predictor

        # Only a run's own data is sure to number its classes as the model does.
        has_loss = is_training(self)
        size = batch_size if has_loss else min(batch_size, Boxes.most_at_once)
        return predictor(self.model, split, size, has_loss, **protocol)


def _require_own_frame(model: keras.Model, last: keras.Layer) -> None:
    """Refuse a model that changes what a detector inside it sees or answers.

    A model around a detector must give its answers, in the pixels that it was given.
    """
    traced = trace(model)
    step = next((each for each in traced.steps if each.operation is last), None)
    if not (step and traced.output == step.output and step.inputs()[0].shape == traced.input.shape):
        raise UsageError(
            f"{model.name} resizes the images before its detector, or changes its answers, so the "
            "boxes cannot be placed. Give the detector itself: we resize for it."
        )
