"""Accuracy under the papers' test protocols."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_cnnfam import hardware
from keras_cnnfam.analysis.convolutional import dense_to_conv
from keras_cnnfam.card import View, card_of
from keras_cnnfam.data import views
from keras_cnnfam.data.batches import framed_examples
from keras_cnnfam.data.split import Split
from keras_cnnfam.errors import UsageError, require_choice, require_int
from keras_cnnfam.graphs import (
    has_fixed_preprocessing,
    image_shape,
    logits_model,
    replay,
    without_auxiliary_heads,
)
from keras_cnnfam.recipes.schema import PROTOCOLS, Evaluation

Scores = dict[str, float]
Scorer = Callable[[], Scores]


def evaluate(
    model: keras.Model,
    split: Split,
    protocol: str = "1-crop",
    *,
    view: View | None = None,
    scales: Sequence[int] = Evaluation.scales,
    mirror: bool = False,
    batch_size: int = 64,
) -> Scores:
    """`{"loss", "top1", "top5"}` of one of our classifiers, with accuracies as fractions.

    Args:
        model: From `applications`, `load` or `train`.
        split: Such as `data.load(...).test`.
        protocol: "1-crop"; "10-crop", the mean softmax over the corners, the centre and their
            mirrors; GoogLeNet's "144-crop"; or "dense", the mean softmax over whole images at
            several scales.
        view: How to frame the crops. By default as the model was trained for.
        scales: The shorter sides for "dense".
        mirror: For "dense": also average over the mirrored image, as VGG does.
        batch_size: About how many crops run at once.
    """
    return make_scorer(model, split, protocol, view, scales, batch_size, mirror)()


def make_scorer(
    model: keras.Model,
    split: Split,
    protocol: str = "1-crop",
    view: View | None = None,
    scales: Sequence[int] = Evaluation.scales,
    batch_size: int = 64,
    mirror: bool = False,
) -> Scorer:
    """Check and wire an evaluation once, to be run whenever the weights have changed."""
    require_choice("protocol", protocol, PROTOCOLS)
    require_int("batch_size", batch_size)
    height, _, channels = image_shape(model)
    logits = logits_model(without_auxiliary_heads(model))
    if logits is None:
        raise UsageError(f"{model.name} does not end in an Activation layer, as a classifier does.")
    if (channels, logits.output.shape[-1]) != (split.channels, split.classes):
        raise UsageError(
            f"The model has {channels} channels and {logits.output.shape[-1]} classes; the data "
            f"has {split.channels} and {split.classes}."
        )
    if view is None:
        card = card_of(model)
        if card is None and height is None:
            raise UsageError("The model does not say what size it takes. Pass a view.")
        view = card.view if card else View(height or 0)

    if protocol == "dense":
        require_int("The number of scales", len(scales))
        for scale in scales:
            require_int("Each of scales", scale)
        _resized(logits, min(scales), slides=True)
        # Converted when it is run, since the conversion may copy the weights.
        return lambda: _dense_scores(
            _resized(logits, None, slides=True), split, scales, view.interpolation, mirror
        )
    strategy = model.distribute_strategy
    return _crop_scorer(_resized(logits, view.size), split, protocol, view, batch_size, strategy)


def _resized(logits: keras.Model, size: int | None, slides: bool = False) -> keras.Model:
    shape = image_shape(logits)
    if shape[:2] == (size, size) and not slides:
        return logits
    if has_fixed_preprocessing(logits):
        raise UsageError(
            f"The model's per-pixel mean or ZCA fixes its input at {shape[0]}x{shape[1]}."
        )
    if slides and any(isinstance(layer, keras.layers.Flatten) for layer in logits.layers):
        return dense_to_conv(logits, (size, size, shape[2]))
    try:
        return replay(logits, [(size, size, shape[2])])
    except ValueError as error:
        raise UsageError(
            f"The test size {size} is too small for the model, or fixed in it."
        ) from error


def _crop_scorer(
    logits: keras.Model,
    split: Split,
    protocol: str,
    view: View,
    batch_size: int,
    strategy: tf.distribute.Strategy,
) -> Scorer:
    crops = int(protocol.removesuffix("-crop"))
    replicas = strategy.num_replicas_in_sync
    # Never one image on a device: see `hardware.batch_of_one_is_slow`.
    fewest = 2 if crops == 1 else 1
    images_per_batch = replicas * max(fewest, min(batch_size // crops, len(split)) // replicas)

    def frame(image: tf.Tensor) -> tf.Tensor:
        if crops == 1:
            return views.one_crop(image, view)[None]
        return (views.ten_crops if crops == 10 else views.googlenet_crops)(image, view)

    # Filled up with unlabelled blanks, so that every batch has the same static shape.
    blank = tf.zeros((crops, view.size, view.size, split.channels)), tf.constant(-1, tf.int64)
    blanks = tf.data.Dataset.from_tensors(blank).repeat(-len(split) % images_per_batch)
    batches = framed_examples(split, frame).concatenate(blanks).batch(images_per_batch, True)
    distributed = strategy.experimental_distribute_dataset(batches.prefetch(2))

    def replica_sums(images: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        flat = tf.reshape(images, (-1, view.size, view.size, split.channels))
        probabilities = _probabilities(logits, flat)
        return _sums(
            tf.reduce_mean(tf.reshape(probabilities, (-1, crops, split.classes)), 1), labels
        )

    @tf.function(autograph=False)
    def batch_sums(batch: Any) -> tf.Tensor:
        return strategy.reduce("SUM", strategy.run(replica_sums, batch), axis=None)

    return lambda: _average(map(batch_sums, distributed), len(split))


def _dense_scores(
    logits: keras.Model, split: Split, scales: Sequence[int], interpolation: str, mirror: bool
) -> Scores:
    """Our heads are linear after global pooling, so the logits are the averaged score map."""
    copies = 2 if hardware.batch_of_one_is_slow() else 1

    def frame(image: tf.Tensor) -> tuple[tf.Tensor, ...]:
        return tuple(views.resize_shorter_side(image, side, interpolation) for side in scales)

    @tf.function(input_signature=[tf.TensorSpec((None, None, split.channels))], autograph=False)
    def whole_image(image: tf.Tensor) -> tf.Tensor:
        images = [image, tf.reverse(image, [1])] if mirror else [image] * copies
        return tf.reduce_mean(_probabilities(logits, tf.stack(images)), axis=0, keepdims=True)

    def example_sums(example: Any) -> tf.Tensor:
        images, label = example
        return _sums(tf.reduce_mean([whole_image(image) for image in images], axis=0), label[None])

    return _average(map(example_sums, framed_examples(split, frame)), len(split))


def _probabilities(logits: keras.Model, images: tf.Tensor) -> tf.Tensor:
    return tf.nn.softmax(tf.cast(logits(images, training=False), tf.float32))


def _sums(probabilities: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    """Summed loss, top-1 hits and top-5 hits. The label -1 adds to none of them."""
    classes = probabilities.shape[-1]
    losses = -tf.one_hot(labels, classes) * tf.math.log(tf.maximum(probabilities, 1e-30))
    # Not in_top_k, which calls every tie a hit: a dead network would score 100%.
    best = tf.math.top_k(probabilities, min(5, classes)).indices
    hits = tf.cast(tf.cast(best, tf.int64) == labels[:, None], tf.float32)
    return tf.stack([tf.reduce_sum(losses), tf.reduce_sum(hits[:, 0]), tf.reduce_sum(hits)])


def _average(sums: Any, count: int) -> Scores:
    totals = np.array([each.numpy() for each in sums], np.float64).sum(axis=0)
    return dict(zip(("loss", "top1", "top5"), (totals / count).tolist(), strict=True))
