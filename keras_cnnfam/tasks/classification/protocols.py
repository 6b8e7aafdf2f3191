"""A model's class probabilities for every image of a split, under the papers' test protocols."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_cnnfam._support import onednn
from keras_cnnfam._support.errors import UsageError, require_choice, require_int
from keras_cnnfam.data import views
from keras_cnnfam.data.batches import framed_examples
from keras_cnnfam.data.split import Split
from keras_cnnfam.formats.card import View
from keras_cnnfam.graph.convolutional import dense_to_conv
from keras_cnnfam.graph.wiring import has_fixed_preprocessing, image_shape, replay
from keras_cnnfam.recipes.schema import PROTOCOLS, Evaluation
from keras_cnnfam.tasks.classification.scores import Predictor
from keras_cnnfam.tasks.framed_model import Classifier


def make_predictor(
    model: keras.Model,
    split: Split,
    protocol: str = "1-crop",
    view: View | None = None,
    scales: Sequence[int] = Evaluation.scales,
    batch_size: int = 64,
    mirror: bool = False,
) -> Predictor:
    """Check and wire a protocol once, to be run whenever the weights have changed."""
    require_choice("protocol", protocol, PROTOCOLS)
    require_int("batch_size", batch_size)
    classifier = Classifier.of(model, view)
    if classifier.shape[2] != split.channels and {classifier.shape[2], split.channels} != {1, 3}:
        raise UsageError(
            f"The model takes {classifier.shape[2]} channels; the data has {split.channels}."
        )
    if protocol != "dense":
        return _crop_predictor(classifier, split, protocol, batch_size, model.distribute_strategy)
    require_int("The number of scales", len(scales))
    for scale in scales:
        require_int("Each of scales", scale)
    _resized(classifier.model, (min(scales),) * 2, slides=True)
    return lambda: _predict_densely(classifier, split.for_resizing_to(max(scales)), scales, mirror)


def make_output_reader(classifier: Classifier, split: Split, batch_size: int) -> Predictor:
    """The single crop's outputs as they are, for a model whose outputs are not classes."""
    strategy = classifier.model.distribute_strategy
    return _crop_predictor(classifier, split, "1-crop", batch_size, strategy, is_raw=True)


def _resized(model: keras.Model, size: tuple[Any, ...], slides: bool = False) -> keras.Model:
    shape = image_shape(model)
    if shape[:2] == size and not slides:
        return model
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


def _crop_predictor(
    classifier: Classifier,
    split: Split,
    protocol: str,
    batch_size: int,
    strategy: tf.distribute.Strategy,
    is_raw: bool = False,
) -> Predictor:
    crops, view = int(protocol.removesuffix("-crop")), classifier.view
    shape = classifier.shape if crops == 1 else (view.size, view.size, classifier.shape[2])
    model = _resized(classifier.model, shape[:2])
    replicas = strategy.num_replicas_in_sync
    # Never one image on a device: see `onednn.batch_of_one_is_slow`.
    fewest = 2 if crops == 1 else 1
    images_per_batch = replicas * max(fewest, min(batch_size // crops, len(split)) // replicas)

    def frame(image: tf.Tensor) -> tf.Tensor:
        if crops == 1:
            return classifier.frame(image)[None]
        cut = views.ten_crops if crops == 10 else views.googlenet_crops
        return cut(classifier.with_own_channels(image), view)

    def for_worker(context: tf.distribute.InputContext) -> tf.data.Dataset:
        workers = context.num_input_pipelines
        source = split.for_resizing_to(classifier.resized_side)
        records, own = source.records(), images_per_batch // workers
        if workers > 1:
            records = records.batch(own).shard(workers, context.input_pipeline_id).unbatch()
        # Filled up with unlabelled blanks, so that every batch has the same static shape.
        blank = tf.zeros((crops, *shape)), tf.constant(-1, tf.int64)
        blanks = tf.data.Dataset.from_tensors(blank).repeat()
        examples = framed_examples(source, frame, records).concatenate(blanks)
        return examples.batch(images_per_batch // replicas, drop_remainder=True).prefetch(1)

    distributed = strategy.distribute_datasets_from_function(for_worker)

    def on_replica(images: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        outputs = model(tf.reshape(images, (-1, *shape)), training=False)
        each = tf.cast(outputs, tf.float32) if is_raw else classifier.probabilities(outputs)
        return tf.reduce_mean(tf.reshape(each, (-1, crops, each.shape[-1])), 1), labels

    @tf.function(autograph=False)
    def on_batch(batch: Any) -> list[tf.Tensor]:
        return [strategy.gather(part, axis=0) for part in strategy.run(on_replica, batch)]

    def predict() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for batch in itertools.islice(distributed, math.ceil(len(split) / images_per_batch)):
            probabilities, labels = (part.numpy() for part in on_batch(batch))
            yield probabilities[labels >= 0], labels[labels >= 0]

    return predict


def _predict_densely(
    classifier: Classifier, split: Split, scales: Sequence[int], mirror: bool
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Our heads are linear after global pooling, so the logits are the averaged score map."""
    # Converted at each pass, since the conversion may copy the weights.
    model = _resized(classifier.model, (None, None), slides=True)
    copies = 2 if onednn.batch_of_one_is_slow() else 1

    def frame(image: tf.Tensor) -> tuple[tf.Tensor, ...]:
        image, interpolation = classifier.with_own_channels(image), classifier.view.interpolation
        return tuple(views.resize_shorter_side(image, side, interpolation) for side in scales)

    @tf.function(input_signature=[tf.TensorSpec(image_shape(model))], autograph=False)
    def whole_image(image: tf.Tensor) -> tf.Tensor:
        images = [image, tf.reverse(image, [1])] if mirror else [image] * copies
        each = classifier.probabilities(model(tf.stack(images), training=False))
        return tf.reduce_mean(each, axis=0, keepdims=True)

    for images, label in framed_examples(split, frame):
        yield np.mean([whole_image(image) for image in images], axis=0), label.numpy()[None]
