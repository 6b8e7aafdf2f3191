"""Segmentation as a task."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import keras
import numpy as np
from keras import ops

from keras_cnnfam._support.errors import UsageError, require_choice, require_int
from keras_cnnfam.applications import segmenters
from keras_cnnfam.applications.by_name import create_model
from keras_cnnfam.data.split import Example, Opened, Split, TestPass
from keras_cnnfam.data.splits.training import Sets
from keras_cnnfam.formats.card import Card, View
from keras_cnnfam.formats.describing import describe
from keras_cnnfam.formats.legend import VOID
from keras_cnnfam.graph.endings import ending
from keras_cnnfam.graph.features import features
from keras_cnnfam.layers.casting import in_float32
from keras_cnnfam.layers.nesting import batch_norms
from keras_cnnfam.layers.resize_like import resized
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.tasks.base import Task, is_training, is_validation
from keras_cnnfam.tasks.halves import Halves
from keras_cnnfam.tasks.plan import Plan
from keras_cnnfam.tasks.scoring import Evaluator, Figures, Score
from keras_cnnfam.tasks.segmentation.answers import Masks
from keras_cnnfam.tasks.segmentation.scores import PixelScores
from keras_cnnfam.tasks.segmentation.tiles import tile_of
from keras_cnnfam.zoo.variants import get_variant

_DECODERS = {
    "linknet": segmenters.LinkNet,
    "unet": segmenters.UNet,
    "deeplabv3plus": segmenters.DeepLabV3Plus,
}
_LOSS_STEP = 2  # The losses look at one pixel in four, which a warp makes other ones each time.
_TILES_VALIDATED = 128
# In the losses a common class starts ahead, by its share of the pixels to this power. So the model
# leans towards rare classes, of which it would miss too much in new photos (Menon et al. 2021).
_LEANING = 0.5


class Segmentation(Task):
    """The task of giving every pixel a class, by cross-entropy and the Dice loss.

    A recipe's model is the backbone, and `task_args.decoder` is "linknet", "unet" or
    "deeplabv3plus". With `task_args.tile_side`, it learns from crops of about so many pixels.

    Example:
        cf.finetune("masked", "mask_run", task=cf.tasks.Segmentation, weights=None, epochs=1)
    """

    name, outputs, targets = "segmentation", "probabilities", "masks"
    score = Score("mean_iou", is_fraction=True)
    augmentation = "masks_flip"
    arguments: ClassVar[Mapping[str, Any]] = {
        "decoder": "linknet",
        "tile_side": 0,
        "dropout": 0.0,
        "width": 0,
    }
    tests_itself = True
    holdout = 0.05

    def match(self, opened: Opened) -> Opened:
        from keras_cnnfam.tasks.segmentation.matching import in_models_terms

        return in_models_terms(
            opened, self.class_names, getattr(Card.of(self.model), "legend", None)
        )

    def plan(self, plan: Plan) -> None:
        from keras_cnnfam.tasks.segmentation.planning import plan_masks  # It needs TensorFlow.

        plan_masks(plan)

    def start(self, recipe: Recipe, data: Sets) -> None:
        super().start(recipe, data)
        self.class_names, self._settings = data.class_names, {**self.arguments, **recipe.task_args}
        require_choice("task_args.decoder", self._settings["decoder"], _DECODERS)
        require_int("task_args.tile_side", self._settings["tile_side"], minimum=0)
        if recipe.data.framing not in (None, "squash") or recipe.data.first_size:
            raise UsageError("Masks need data.framing=squash, and data.first_size=0.")
        train: Any = data.train
        pixels = np.maximum(train.pixels_by_class().sum(0), 1)
        self._head_start = _LEANING * np.log(pixels / pixels.max()).astype(np.float32)

    def view(self) -> View:
        data = self.recipe.data
        return View.whole(data.image_size, data.image_width or data.image_size)

    def examples(self, train: Any) -> Split:
        from keras_cnnfam.tasks.segmentation.planning import repeats_of

        side = self._settings["tile_side"]
        crop = tile_of(self.view(), side) if side else None
        return replace(train, rows=np.repeat(train.rows, repeats_of(train, side)), crop=crop)

    def build_model(self, **inputs: Any) -> keras.Model:
        name, arguments = self.recipe.model, {**inputs, **self.recipe.model_args}
        decoder, is_users = self._settings["decoder"], get_variant(name).builder
        if decoder == "deeplabv3plus" and not is_users:
            arguments.setdefault("output_stride", 16)
        model = create_model(name, include_top=False, **arguments)
        if is_users and model.outputs[0].shape[1:3] == model.inputs[0].shape[1:3]:
            model = create_model(
                name, include_top=False, classes=len(self.class_names), **arguments
            )
        else:
            options = {x: self._settings[x] for x in ("dropout", "width") if self._settings[x]}
            shape = inputs.get("input_shape")
            model = _DECODERS[decoder](model, self.class_names, input_shape=shape, **options)
        if self.recipe.transfer.stages is not None:
            for layer in batch_norms(features(model)):
                layer.trainable = False
        return model

    def adopt(self, model: keras.Model) -> None:
        card = describe(model)
        if [len(output.shape) for output in model.outputs] != [4] or card is None:
            raise UsageError(f"{model.name} gives no scores for each pixel of a known input.")
        classes = max(2, model.outputs[0].shape[-1])
        if classes > VOID:
            raise UsageError(f"{model.name} has {classes:,} classes, past the limit of {VOID}.")
        self.model, self._is_squashed = model, ending(model) in ("softmax", "sigmoid")
        # Our own decoders' logits are taken before they are enlarged.
        ours = [layer.output for layer in model.layers if layer.name == segmenters.SCORES_LAYER]
        self._trunk = keras.Model(model.inputs[0], ours[0]) if ours and is_training(self) else None
        self._halves = None
        if not is_training(self):
            self.class_names = card.class_names or tuple(map(str, range(classes)))
            if card.view.framing != "squash":
                raise UsageError(f"The view of {model.name} must squash, or pixels get no answer.")
        elif self._trunk and self.recipe.transfer.stages == 0 and self.recipe.transfer.reuse > 1:
            self._halves = Halves(self._trunk)

    def frozen_outputs(self, batch: Example) -> Example:
        return self._halves.backbone(batch["image"]) if self._halves else {}

    def forward(self, batch: Example) -> Any:
        """Return logits, at any size."""
        if self._halves and self._halves.has_maps(batch):
            return self._halves.head(batch)
        if self._trunk:
            return in_float32(self._trunk(batch["image"], training=True))
        return ops.log(self.answers(super().forward(batch))["probabilities"] + 1e-12)

    def losses(self, batch: Example, outputs: Any) -> Figures:
        labels = ops.cast(batch["mask"][:, ::_LOSS_STEP, ::_LOSS_STEP], "int32")
        height, width = ops.shape(batch["mask"])[1:3]
        logs = ops.log_softmax(resized(outputs + self._head_start, height, width, _LOSS_STEP))
        truth = ops.one_hot(labels, len(self.class_names), dtype="float32")
        is_known = ops.cast(labels != VOID, "float32")[..., None]
        counts = ops.maximum(ops.sum(is_known, (1, 2, 3)), 1)
        cross_entropy = -ops.sum(truth * logs, (1, 2, 3)) / counts
        found = ops.exp(logs) * is_known
        sums = [ops.sum(x, (1, 2)) for x in (found * truth, truth, found)]
        # Over a device's batch, every class counts alike. Image by image, so does a tiny region.
        dice = _dice_loss(*(ops.sum(x, 0) for x in sums)) + _dice_loss(*sums)
        return {"cross_entropy": cross_entropy, "dice": dice * ops.ones_like(cross_entropy)}

    def answers(self, outputs: Any) -> Example:
        (scores,) = in_float32(keras.tree.flatten(outputs))
        if scores.shape[-1] == 1:
            second = scores if self._is_squashed else ops.sigmoid(scores)
            return {"probabilities": ops.concatenate([1 - second, second], -1)}
        return {"probabilities": scores if self._is_squashed else ops.softmax(scores)}

    def evaluator(self, split: Split) -> Evaluator:
        return PixelScores(self.class_names, split.kin())

    def test_pass(self, split: Any, batch_size: int, **protocol: Any) -> TestPass:
        from keras_cnnfam.tasks.segmentation.testing import MaskPass

        if protocol.get("protocol", "1-crop") != "1-crop" or protocol.get("mirror"):
            raise UsageError("Masks are scored as `predict` makes them, by no other protocol.")
        return MaskPass(self, split, _TILES_VALIDATED if is_validation(self, split) else None)

    def record(self) -> dict[str, Any]:
        return super().record() | {"class_names": list(self.class_names)}

    def complete_card(self, card: Card, validate: Callable[[], Figures] | None) -> Card:
        train: Any = self.data.train
        return replace(card, legend=train.legend, photo_side=self._settings["tile_side"] or None)

    def presenter(self) -> Masks:
        return Masks(self)


def _dice_loss(shared: Any, true: Any, said: Any) -> Any:
    """Return the mean over the regions that are there."""
    is_there = ops.cast(true > 0, "float32")
    losses = is_there * (1 - 2 * shared / (true + said + 1e-6))
    return ops.sum(losses) / ops.maximum(ops.sum(is_there), 1)
