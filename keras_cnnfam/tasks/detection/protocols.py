"""How a detector is tested: plainly, or with the ResNet paper's further steps (He et al. 2015)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import keras
import tensorflow as tf
from keras import ops

from keras_cnnfam._support import onednn
from keras_cnnfam._support.errors import UsageError, require_choice, require_int
from keras_cnnfam.data import views
from keras_cnnfam.data.passes import make_pass
from keras_cnnfam.data.split import Example, Split, TestPass
from keras_cnnfam.formats.card import View
from keras_cnnfam.graph.wiring import replay
from keras_cnnfam.layers.detection.boxes import far_corner, iou
from keras_cnnfam.layers.detection.detector import TwoStages, stages_of
from keras_cnnfam.layers.detection.matching import rows_of
from keras_cnnfam.recipes.schema import BOX_PROTOCOLS, Evaluation
from keras_cnnfam.tasks.detection.answers import in_fractions
from keras_cnnfam.tasks.framed_model import FramedModel

# The paper's shorter sides of 200 to 1,000, over the 600 that it trained at.
_PAPER_SCALES = (1 / 3, 2 / 3, 1, 4 / 3, 5 / 3)
_VOTING_IOU = 0.5


def predictor(
    model: keras.Model,
    split: Split,
    batch_size: int,
    has_loss: bool,
    protocol: str = "1-crop",
    scales: Sequence[int] = Evaluation.scales,
    mirror: bool = False,
) -> TestPass:
    """Wire a pass that gives boxes as fractions, and with `has_loss` each image's loss."""
    require_choice("A detector's protocol", protocol, ("1-crop", *BOX_PROTOCOLS))
    if mirror:
        raise UsageError("mirror is for a classifier's dense protocol.")
    framed, stages = FramedModel.of(model), stages_of(model)
    framed.require_channels(split.channels)

    def plainly(batch: Example) -> Example:
        if stages is None:
            return in_fractions(model(batch["image"], training=False), batch["image"], ops)
        outputs = stages.trunk(batch["image"], False)
        sides, seeds = far_corner(batch["image"]), tf.zeros_like(batch["size"])
        targets = batch | {"boxes": batch["boxes"] * sides, "seed": seeds}
        terms = stages.loss_terms(outputs, targets, False) if has_loss else {}
        losses = {"loss": sum(terms.values())} if terms else {}
        return in_fractions(stages.detect(outputs), batch["image"], ops) | losses

    run, view, frame = plainly, framed.view, framed.frame
    if protocol != "1-crop":
        if not isinstance(stages, TwoStages):
            raise UsageError(f"The protocol {protocol!r} is for Faster R-CNN, and not its exports.")
        sized = [view] if protocol == "refined" else _scaled_views(view, scales)
        stages.network = replay(stages.network, [(None, None, framed.shape[2])])
        view, refines = sized[-1], protocol.startswith("refined")
        run = lambda batch: _over_views(stages, batch["image"], sized, refines)  # noqa: E731
        frame = replace(framed.frame, view=view)

    return make_pass(
        split.for_resizing_to(max(view.size, view.width or 0)),
        frame,
        (lambda batch: onednn.run_padded(run, batch)) if view.longest else run,
        batch_size if protocol == "1-crop" else 1,
        model,
        is_ragged=bool(view.longest),
    )


def _scaled_views(view: View, scales: Sequence[int]) -> list[View]:
    for scale in scales:
        require_int("Each of scales", scale, minimum=32)
    shorter = min(view.size, view.width or view.size)
    is_unset = tuple(scales) == Evaluation.scales
    factors = _PAPER_SCALES if is_unset else sorted(scale / shorter for scale in scales)

    def scaled(factor: float) -> View:
        sides = {"size": view.size, "width": view.width, "longest": view.longest}
        changes: Any = {name: max(32, round(factor * side)) for name, side in sides.items() if side}
        return replace(view, **changes)

    return list(map(scaled, factors))


def _over_views(stages: TwoStages, images: Any, sized: Sequence[View], refines: bool) -> Example:
    """Pool the answers at every size. Refining reads each answer's own box as a region, too."""
    answers = []
    for view in sized:
        outputs = stages.trunk(views.whole(images, view), False)
        found = [stages.candidates(outputs)]
        if refines:
            boxes, scores = found[0]
            regions = tf.gather(boxes, tf.argmax(scores, -1), batch_dims=2)
            found.append(stages.candidates(outputs, regions))
        answers += [(x / far_corner(outputs[0]) * far_corner(images), y) for x, y in found]
    boxes, scores = (tf.concat(each, 1) for each in zip(*answers, strict=True))
    selection = replace(stages.last.selection, candidates=boxes.shape[1])
    kept = selection.apply(boxes, scores)
    if refines:
        kept = kept | {"boxes": _voted(kept, boxes, scores)}
    return in_fractions(kept, images, ops)


def _voted(kept: Example, boxes: Any, scores: Any) -> Any:
    """Return each detection as the mean, by score, of its class's boxes that overlap it."""
    classes = tf.maximum(kept["classes"], 0)
    rivals = rows_of(tf.transpose(boxes, (0, 2, 1, 3)), classes)
    votes = tf.maximum(rows_of(tf.transpose(scores, (0, 2, 1)), classes), 0)
    votes *= tf.cast(iou(kept["boxes"][:, :, None], rivals)[:, :, 0] >= _VOTING_IOU, tf.float32)
    totals = tf.reduce_sum(votes, 2, keepdims=True)
    return tf.math.divide_no_nan(tf.reduce_sum(rivals * votes[..., None], 2), totals)
