"""Class probabilities under the papers' test protocols."""

from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from keras_cnnfam._support import onednn
from keras_cnnfam._support.errors import UsageError, require_choice, require_int
from keras_cnnfam.data import views
from keras_cnnfam.data.batches import framed_examples
from keras_cnnfam.data.passes import make_pass
from keras_cnnfam.data.split import Example, Split, TestPass
from keras_cnnfam.formats.card import View
from keras_cnnfam.formats.exported import require_layers
from keras_cnnfam.graph.convolutional import dense_to_conv
from keras_cnnfam.graph.wiring import has_fixed_preprocessing, image_shape, replay
from keras_cnnfam.layers.backends import require_tensorflow
from keras_cnnfam.recipes.schema import PROTOCOLS, Evaluation
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.tasks.framed_model import FramedModel

Batches = Iterator[tuple[Example, Example]]


def predictor(
    task: Task,
    split: Split,
    batch_size: int,
    protocol: str = "1-crop",
    view: View | None = None,
    scales: Sequence[int] = Evaluation.scales,
    mirror: bool = False,
) -> TestPass:
    """Return a function that runs the model's current weights over `split`."""
    require_choice("protocol", protocol, PROTOCOLS)
    require_int("batch_size", batch_size)
    framed = FramedModel.of(task.model, view)
    split = framed.prepared(split)
    if protocol != "dense":
        return _by_crops(task, framed, split, int(protocol.removesuffix("-crop")), batch_size)
    require_tensorflow("The dense protocol")
    require_int("The number of scales", len(scales))
    for scale in scales:
        require_int("Each of scales", scale)
    _resized(framed.model, (min(scales),) * 2, slides=True)
    return lambda: _densely(task, framed, split.for_resizing_to(max(scales)), scales, mirror)


def _resized(model: keras.Model, size: tuple[Any, ...], slides: bool = False) -> keras.Model:
    shape = image_shape(model)
    if shape[:2] == size and not slides:
        return model
    if slides or all(shape[:2]):
        require_layers(model)
    if has_fixed_preprocessing(model):
        raise UsageError(
            f"The model's per-pixel mean or ZCA fixes its input at {shape[0]}x{shape[1]}."
        )
    if slides and any(isinstance(layer, keras.layers.Flatten) for layer in model.layers):
        return dense_to_conv(model, (*size, shape[2]))
    try:
        return replay(model, [(*size, shape[2])])
    except ValueError as error:
        raise UsageError(
            f"The test size {size[0]} is too small for the model, or fixed in it."
        ) from error


def _by_crops(task: Task, framed: FramedModel, split: Split, crops: int, batch: int) -> TestPass:
    view = framed.view
    shape = framed.shape if crops == 1 else (view.size, view.size, framed.shape[2])
    model = _resized(framed.model, shape[:2])

    def frame(image: tf.Tensor) -> tf.Tensor:
        if crops == 1:
            return framed.frame(image)[None]
        cut = views.ten_crops if crops == 10 else views.googlenet_crops
        return cut(framed.read_in_own_channels(image), view)

    def run(batch: Example) -> Example:
        outputs = model(ops.reshape(batch["image"], (-1, *shape)), training=False)
        each = task.answers(outputs)["probabilities"]
        return {"probabilities": ops.mean(ops.reshape(each, (-1, crops, each.shape[-1])), 1)}

    return make_pass(split, frame, run, batch, task.model, crops)


def _densely(
    task: Task, framed: FramedModel, split: Split, scales: Sequence[int], mirror: bool
) -> Batches:
    """Yield each whole image's probabilities, averaged over the scales.

    Our heads are linear after global pooling, so the logits are the averaged score map.
    """
    # Converted at each pass, since the conversion may copy the weights.
    model = _resized(framed.model, (None, None), slides=True)

    def frame(image: tf.Tensor) -> tuple[tf.Tensor, ...]:
        image, interpolation = framed.read_in_own_channels(image), framed.view.interpolation
        return tuple(views.resize_shorter_side(image, side, interpolation) for side in scales)

    @tf.function(input_signature=[tf.TensorSpec(image_shape(model))], autograph=False)
    def whole_image(image: tf.Tensor) -> tf.Tensor:
        images = tf.stack([image, tf.reverse(image, [1])] if mirror else [image])
        outputs = onednn.run_padded(lambda each: model(each, training=False), images)
        return tf.reduce_mean(task.answers(outputs)["probabilities"], axis=0, keepdims=True)

    for example in framed_examples(split, frame):
        mean = np.mean([whole_image(image) for image in example.pop("image")], axis=0)
        yield {name: each.numpy()[None] for name, each in example.items()}, {"probabilities": mean}
