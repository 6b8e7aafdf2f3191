"""Detection as a task."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import keras
from keras import ops

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import PathLike
from keras_cnnfam.applications.by_name import create_model
from keras_cnnfam.data import sources
from keras_cnnfam.data.augmentations import Step, make_ops
from keras_cnnfam.data.held_out import HeldOut, open_held_out
from keras_cnnfam.data.split import Example, Predictor, Source, Split
from keras_cnnfam.formats.card import Card, View, attach_card
from keras_cnnfam.graph.tracing import trace
from keras_cnnfam.layers.detection.detector import detections_layer, stages_of
from keras_cnnfam.recipes.schema import Data, Recipe
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.tasks.classification.class_names import match_classes
from keras_cnnfam.tasks.detection.scores import USUAL_THRESHOLD, BoxScores
from keras_cnnfam.tasks.scoring import Evaluator, Figures, Score
from keras_cnnfam.zoo.variants import get_variant

MOST_AT_ONCE = 4  # images, since they are large

_EXAMPLES_DRAWN = 9


class Detection(Task):
    """The task of finding objects, with `applications.SSD` or `applications.FasterRCNN`.

    `train` uses it for a recipe whose model is a detector.

    Example:
        settings = {"steps": 1, "batch_size": 2, "data.classes": 0, "model_args.weights": None}
        recipe = cf.get_recipe("ssd_mobilenet_coco", settings)
        cf.train(recipe, None, task=cf.tasks.Detection, data="boxes.csv")
    """

    name, outputs = "detection", "boxes"
    score = Score("ap", is_fraction=True)
    optional_settings = frozenset({"data.longest_side"})
    has_boxes, evaluator_reads_images = True, False
    float_layer = "detections"

    @property
    def threshold(self) -> float:
        """The least score of a detection that is worth showing."""
        return getattr(Card.of(self.model), "threshold", None) or USUAL_THRESHOLD

    def load_data(self, settings: Data) -> Source:
        options: Any = {"skip_unreadable": settings.skip_unreadable, "boxes": True}
        return sources.load(settings.source, tfds_train_split=settings.tfds_train_split, **options)

    def start(self, recipe: Recipe, data: Source) -> None:
        super().start(recipe, data)
        self.class_names = data.class_names
        if recipe.data.normalization != "model" or recipe.data.cutout:
            raise UsageError("A detector needs data.normalization=model and data.cutout=0.")
        if recipe.data.framing not in (None, "squash") or recipe.data.rand_augment:
            raise UsageError("A detector's images are squashed, and RandAugment moves no boxes.")

    def view(self) -> View:
        settings = self.recipe.data
        if settings.longest_side:
            return View(settings.image_size, longest=settings.longest_side)
        return View.whole(settings.image_size, settings.image_width or settings.image_size)

    def build_model(self, **inputs: Any) -> keras.Model:
        from keras_cnnfam.tasks.detection.fitting import Objects, warn_of_unreached

        name, names = self.recipe.model, self.class_names
        if (variant := get_variant(name)).task != "detection" and not variant.builder:
            raise UsageError(f"{name} is not a detector. See `cnnfam list detectors`.")
        classes = len(names) if variant.builder else names
        model = create_model(name, classes=classes, **inputs, **self.recipe.model_args)
        if (stages := stages_of(model)) is None:
            raise UsageError(
                f"{model.name} must be an SSD or FasterRCNN itself. Put layers of your own in "
                "its backbone."
            )
        own = getattr(Card.of(model), "class_names", None) or stages.last.class_names
        if own != names and own != tuple(map(str, range(len(names)))):
            raise UsageError(f"{model.name} must have the data's classes, in order: {list(names)}.")
        warn_of_unreached(model, self.view(), Objects.of(self.data.train), names)
        return model

    def adopt(self, model: keras.Model) -> None:
        self.model, self._stages, last = model, stages_of(model), detections_layer(model)
        card = Card.of(model)
        if last is None and not (card and card.outputs == self.outputs):
            raise UsageError(f"{model.name} is not a detector.")
        if last is not None and self._stages is None:
            _require_own_frame(model, last)
        self.allows_xla = all(layer.supports_jit for layer in model.layers)
        if not hasattr(self, "data"):
            self.class_names = (card and card.class_names) or (last.class_names if last else ())

    def forward(self, batch: Example) -> Any:
        assert self._stages is not None
        return self._stages.trunk(batch["image"], True)

    def losses(self, batch: Example, outputs: Any) -> Figures:
        assert self._stages is not None
        return self._stages.loss_terms(outputs, batch, True)

    def evaluator(self, split: Split) -> Evaluator:
        return BoxScores(self.class_names, hasattr(self, "data") and split is self.data.validation)

    def answers(self, outputs: Any) -> Example:
        classes = ops.cast(outputs["classes"], "int32")
        return {"boxes": outputs["boxes"], "scores": outputs["scores"], "classes": classes}

    def record(self) -> dict[str, Any]:
        return super().record() | {"class_names": list(self.class_names)}

    def conclude(self, validate: Callable[[], Figures]) -> None:
        card: Any = Card.of(self.model)
        attach_card(self.model, replace(card, threshold=round(validate()["threshold"], 4)))

    def draw_examples(self, split: Split, steps: Sequence[Step]) -> bytes:
        from keras_cnnfam.data import ops as image_ops
        from keras_cnnfam.data.label_batches import training_batches
        from keras_cnnfam.tasks.detection.drawing import sheet_of_examples

        count, made = min(_EXAMPLES_DRAWN, len(split)), make_ops(steps, image_ops)
        batches = training_batches(split, made, count, seed=self.recipe.seed, epoch=0)
        images, targets = next(batches.as_numpy_iterator())
        return sheet_of_examples({"image": images, **targets}, self.class_names)

    def describe_outputs(self) -> str:
        return f"{len(self.class_names)} class{'es' * (len(self.class_names) > 1)} of object"

    def describe_result(self, metrics: Figures) -> str:
        return f"{super().describe_result(metrics)}, AP50 {metrics['ap50']:.2%}"

    def match_data(self, source: Source, origin: object) -> Source:
        if source.class_names != self.class_names:
            raise UsageError(f"To be learnt from, {origin} must have all of the model's classes.")
        return source

    def test_set(self, data: PathLike | Source, skip_unreadable: bool) -> HeldOut:
        match = functools.partial(match_classes, model_classes=self.class_names, data=data)
        fingerprint = getattr(Card.of(self.model), "test_set", None)
        return open_held_out(data, match, fingerprint, skip_unreadable, boxes=True)

    def reporter(self, split: Split) -> Evaluator:
        from keras_cnnfam.tasks.detection.report import Report

        return Report(self.class_names, split, self.threshold)

    def make_predictor(
        self, split: Split, batch_size: int, others: Sequence[Task] = (), **protocol: Any
    ) -> Predictor:
        from keras_cnnfam.tasks.detection.protocols import predictor

        if others:
            raise UsageError("Detectors have no ensembles. Evaluate one at a time.")
        # Only a run's own data is sure to number its classes as the model does.
        has_loss = hasattr(self, "data")
        size = batch_size if has_loss else min(batch_size, MOST_AT_ONCE)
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
