"""Grad-CAM (Selvaraju et al. 2017): where in an image a class's evidence lies."""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import keras
import matplotlib
import numpy as np
import tensorflow as tf
from keras import ops
from PIL import Image

from keras_cnnfam._support import onednn
from keras_cnnfam._support.errors import UsageError, describe_unknown
from keras_cnnfam.data.given_images import list_images
from keras_cnnfam.data.read_ahead import Unreadable
from keras_cnnfam.formats.exported import require_layers
from keras_cnnfam.graph.endings import squashing_of
from keras_cnnfam.graph.features import level_marked_by
from keras_cnnfam.graph.tracing import Step, Trace, Value, trace
from keras_cnnfam.layers.backends import (
    gradient_of,
    keep_tensorflow_off_the_gpu,
    to_arrays,
    to_backend,
)
from keras_cnnfam.layers.casting import in_float32
from keras_cnnfam.serving.opening import OneModel, open_trained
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


def explain(model: OneModel, image: Any, *, label: str | None = None) -> Explanation:
    """Show which parts of an image led to its label, by Grad-CAM at the last feature map.

    Args:
        model: A classifier, or the path of its run folder or file. An export has no layers to use.
        image: One image, of any kind that `predict` takes, which is framed in the same way.
        label: The class or tag to explain. By default the predicted one.

    Returns:
        An object with the `label`, its `score`, a `heatmap` in 0..1 at the model's input size, and
        an `overlay`: a Pillow image of that map on what the model saw.

    Example:
        cf.explain("run", "cat.jpg").overlay.save("why.png")
    """
    keep_tensorflow_off_the_gpu()
    model = open_trained(model)
    require_layers(model)
    task, framed = task_of(model, logits="linear"), FramedModel.of(model)
    if task.presenter().locates:
        raise UsageError(
            f"Grad-CAM is for classifiers. To see {model.name}'s {task.outputs}: predict --draw."
        )
    names = task.class_names
    if not names:
        given = task.outputs or "outputs that are not classes"
        raise UsageError(f"Grad-CAM explains a class, and {model.name} has none: it gives {given}.")
    if label is not None and str(label) not in names:
        raise UsageError(describe_unknown("label", label, names))
    listed = list_images(image, framed.shape[2] or 3)
    if len(listed) != 1:
        raise UsageError(f"explain takes one image; got {len(listed)}.")
    try:
        pixels, _ = framed.read(listed[0])
    except Unreadable as error:
        name = listed[0] if isinstance(listed[0], Path) else "the image"
        raise UsageError(f"Cannot read {name}: {error}.") from error

    images = to_backend(pixels[None])
    outputs = onednn.run_padded(lambda x: framed.model(x, training=False), images)
    (scores,) = to_arrays(task.answers(outputs)["probabilities"])
    if len(scores) == 1:
        scores = np.concatenate([1 - scores, scores])
    first = len(scores) - len(names)  # 1 for a lone tag, which comes after its own absence
    chosen = int(scores[first:].argmax()) if label is None else names.index(str(label))
    logits = _up_to_logits(trace(framed.model, is_deep=True))
    (evidence,) = onednn.run_padded(lambda x: _evidence(logits, x, first + chosen), images)
    heatmap = tf.image.resize(evidence[..., None], pixels.shape[:2]).numpy()[..., 0]
    if heatmap.max() > 0:
        heatmap /= heatmap.max()
    else:
        warnings.warn(f"No part of the image speaks for {names[chosen]!r}.", stacklevel=2)
    return Explanation(
        names[chosen], float(scores[first + chosen]), heatmap, _overlay(pixels, heatmap)
    )


def _up_to_logits(whole: Trace) -> Trace:
    """Drop the last softmax or sigmoid, whose gradient vanishes when the model is sure."""
    last = [step for step in whole.steps if squashing_of(step.operation)][-1:]
    # A sigmoid with weights after it is a gate, as in squeeze-and-excitation.
    later = whole.steps[whole.steps.index(last[0]) + 1 :] if last else ()
    if not last or any(getattr(step.operation, "weights", None) for step in later):
        return whole
    layer: Any = last[0].operation

    def without_activation(inputs: Any) -> Any:
        if not getattr(layer, "weights", None):
            return inputs
        squashing, layer.activation = layer.activation, keras.activations.linear
        try:
            return layer(inputs)
        finally:
            layer.activation = squashing

    bypass = Step(without_activation, (last[0].inputs()[0],), {}, last[0].output)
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


def _evidence(logits: Trace, images: Any, chosen: int) -> np.ndarray:
    target, seen = _last_feature_map(logits), dict[Value, Any]()
    logits.run(images, seen.__setitem__)
    after = 1 + [step.output for step in logits.steps].index(target)

    def logit(features: Any) -> Any:
        rest = replace(logits, steps=logits.steps[after:])
        outputs = keras.tree.flatten(rest.run(images, known=seen | {target: features}))[0]
        return ops.sum(outputs[:, chosen] if outputs.shape[1] > 1 else outputs * (2 * chosen - 1))

    features, gradient = to_arrays(in_float32((seen[target], gradient_of(logit, seen[target]))))
    return np.maximum(np.einsum("nhwc,nc->nhw", features, gradient.mean(axis=(1, 2))), 0)


def _overlay(pixels: np.ndarray, heatmap: np.ndarray) -> Image.Image:
    colours = 255 * matplotlib.colormaps["turbo"](heatmap)[..., :3]
    opacity = 0.2 + 0.35 * heatmap[..., None]
    blend = (1 - opacity) * np.clip(
        pixels[..., :3] if pixels.shape[-1] > 2 else pixels[..., :1], 0, 255
    ) + opacity * colours
    overlay = Image.fromarray(blend.round().astype(np.uint8))
    zoom = -(-_LEAST_OVERLAY_SIDE // max(overlay.size))
    return overlay.resize((overlay.width * zoom, overlay.height * zoom), Image.Resampling.BICUBIC)
