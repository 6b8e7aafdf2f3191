"""Grad-CAM (Selvaraju et al. 2017): where in an image a class's evidence lies."""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import keras
import matplotlib
import numpy as np
import tensorflow as tf
from PIL import Image

from keras_cnnfam._support import onednn
from keras_cnnfam._support.errors import UsageError, describe_unknown
from keras_cnnfam._support.files import PathLike
from keras_cnnfam.data.inspection import Unreadable
from keras_cnnfam.graph.endings import squashing_of
from keras_cnnfam.graph.features import level_marked_by
from keras_cnnfam.graph.tracing import Step, Trace, Value, trace
from keras_cnnfam.graph.wiring import float32_copy
from keras_cnnfam.serving.prediction import framed_reader
from keras_cnnfam.tasks.classification.scores import by_class
from keras_cnnfam.tasks.framed_model import FramedModel
from keras_cnnfam.tasks.registry import task_of

_LEAST_OVERLAY_SIDE = 448


@dataclass(frozen=True, eq=False)
class Explanation:
    """`heatmap` is in 0..1, at the model's input size. `overlay` shows it on what the model saw."""

    label: str
    score: float
    heatmap: np.ndarray
    overlay: Image.Image


def explain(model: keras.Model, image: PathLike, *, label: str | None = None) -> Explanation:
    """Grad-CAM for an image file, at the model's last feature map.

    Args:
        model: A classifier of grey or RGB images; flat, nested or reloaded.
        image: The file, which is framed as `predict` frames it.
        label: The class to explain. By default the predicted one.
    """
    task, framed = task_of(model, logits="linear"), FramedModel.of(model)
    if not (names := task.class_names):
        given = task.outputs or "outputs that are not classes"
        raise UsageError(f"Grad-CAM explains a class, and {model.name} has none: it gives {given}.")
    if label is not None and str(label) not in names:
        raise UsageError(describe_unknown("label", label, names))
    try:
        pixels = framed_reader(framed)(Path(image).expanduser())
    except Unreadable as error:
        raise UsageError(f"Cannot read {image}: {error}.") from error

    images, copy = pixels[None], float32_copy(framed.model)
    (scores,) = by_class(task.answers(onednn.run_padded(lambda x: copy(x, training=False), images)))
    chosen = int(scores.argmax()) if label is None else names.index(str(label))
    logits = _up_to_logits(trace(copy))
    (evidence,) = onednn.run_padded(lambda x: _evidence(logits, x, chosen), images)
    heatmap = tf.image.resize(evidence[..., None], pixels.shape[:2]).numpy()[..., 0]
    if heatmap.max() > 0:
        heatmap /= heatmap.max()
    else:
        warnings.warn(f"No part of the image speaks for {names[chosen]!r}.", stacklevel=2)
    return Explanation(names[chosen], float(scores[chosen]), heatmap, _overlay(pixels, heatmap))


def _up_to_logits(whole: Trace) -> Trace:
    """Without the last softmax or sigmoid, whose gradient vanishes when the model is sure."""
    last = [step for step in whole.steps if squashing_of(step.operation)][-1:]
    # A sigmoid with weights after it is a gate, as in squeeze-and-excitation.
    later = whole.steps[whole.steps.index(last[0]) + 1 :] if last else ()
    if not last or any(getattr(step.operation, "weights", None) for step in later):
        return whole
    layer: Any = last[0].operation
    if getattr(layer, "weights", None):
        layer.activation = keras.activations.linear  # of our own copy
        return whole
    bypass = Step(tf.identity, (last[0].inputs()[0],), {}, last[0].output)
    return replace(whole, steps=tuple(bypass if step is last[0] else step for step in whole.steps))


def _last_feature_map(logits: Trace) -> Value:
    maps = [
        step
        for step in logits.steps
        if len(getattr(step.output, "shape", ())) == 4 and step.output.shape[1:3] != (1, 1)
    ]
    if not maps:
        raise UsageError("The model has no feature map to explain it by.")
    # Ours name theirs. A convolutional head's map holds class scores, not features.
    return ([step for step in maps if level_marked_by(step.operation)] or maps)[-1].output


def _evidence(logits: Trace, images: tf.Tensor, chosen: int) -> np.ndarray:
    target, seen = _last_feature_map(logits), []
    with tf.GradientTape(watch_accessed_variables=False) as tape:

        def watch(value: Value, tensor: tf.Tensor) -> None:
            if value is target:
                tape.watch(tensor)
                seen.append(tensor)

        outputs = keras.tree.flatten(logits.run(images, watch))[0]
        logit = outputs[:, chosen] if outputs.shape[1] > 1 else outputs * (2 * chosen - 1)
    gradient = tape.gradient(logit, seen[0], unconnected_gradients="zero").numpy()
    return np.maximum(np.einsum("nhwc,nc->nhw", seen[0], gradient.mean(axis=(1, 2))), 0)


def _overlay(pixels: tf.Tensor, heatmap: np.ndarray) -> Image.Image:
    colours = 255 * matplotlib.colormaps["turbo"](heatmap)[..., :3]
    opacity = 0.2 + 0.35 * heatmap[..., None]
    blend = (1 - opacity) * np.clip(pixels, 0, 255) + opacity * colours
    overlay = Image.fromarray(blend.round().astype(np.uint8))
    zoom = -(-_LEAST_OVERLAY_SIDE // max(overlay.size))
    return overlay.resize((overlay.width * zoom, overlay.height * zoom), Image.Resampling.BICUBIC)
