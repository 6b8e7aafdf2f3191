"""Running a function over every image of a split, on the devices that hold a model."""

import itertools
import math
from collections.abc import Callable, Collection, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_cnnfam._support import onednn
from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.batches import framed_examples, without_autograph
from keras_cnnfam.data.split import Example, Split, TestPass
from keras_cnnfam.data.views import Framing
from keras_cnnfam.layers.backends import (
    is_tensorflow,
    keep_tensorflow_off_the_gpu,
    on_arrays,
    to_arrays,
)
from keras_cnnfam.layers.cpu_elementwise import fast_at_test_time

_BLANK_SIDE = 128


def make_pass(
    split: Split,
    frame: Callable[[tf.Tensor], tf.Tensor],
    run: Callable[[Example], Example],
    batch_size: int,
    model: keras.Model,
    crops: int = 1,
    keeps_images: bool = False,
    is_ragged: bool = False,
) -> TestPass:
    """Return a function that yields each batch's targets, and what `run` makes of the batch.

    `frame` makes `crops` inputs of one image, and `batch_size` counts inputs. With `is_ragged` they
    differ in size, so each device takes one at a time.
    """
    if split.spatial and not isinstance(frame, Framing):
        raise UsageError(f"{', '.join(split.spatial)} can follow only the model's own 1-crop view.")
    keep_tensorflow_off_the_gpu()
    strategy = model.distribute_strategy if is_tensorflow() else tf.distribute.get_strategy()
    run = run if is_tensorflow() else on_arrays(run, [model])
    replicas, fewest = strategy.num_replicas_in_sync, math.ceil(onednn.fewest_images() / crops)
    images_per_batch = replicas * max(fewest, min(batch_size // crops, len(split)) // replicas)
    images_per_batch = replicas if is_ragged else images_per_batch

    def for_worker(context: tf.distribute.InputContext) -> tf.data.Dataset:
        workers, records = context.num_input_pipelines, split.records()
        if workers > 1:
            shards = records.batch(images_per_batch // workers)
            records = shards.shard(workers, context.input_pipeline_id).unbatch()
        real = framed_examples(split, frame, records).map(without_autograph(lambda x: (x, True)))
        # Filled up with blanks, so that every batch has the same static shape.
        blank = tf.nest.map_structure(_blank, real.element_spec)
        examples = real.concatenate(tf.data.Dataset.from_tensors(blank).repeat())
        return examples.batch(images_per_batch // replicas, drop_remainder=True).prefetch(1)

    distributed = strategy.distribute_datasets_from_function(for_worker)

    def on_replica(batch: Example, is_real: tf.Tensor) -> Any:
        targets = {name: each for name, each in batch.items() if keeps_images or name != "image"}
        with fast_at_test_time():
            results = run(batch)
        return targets, results, tf.cast(is_real, tf.int64)

    # Or each new shape of photo would be traced, which takes far longer than running it.
    signature = [distributed.element_spec] if is_ragged else None

    @tf.function(input_signature=signature, autograph=False)
    def on_replicas(batch: Any) -> Any:
        return tf.nest.map_structure(
            lambda x: strategy.gather(x, 0), strategy.run(on_replica, batch)
        )

    def real_rows(batch: Any) -> Any:
        found = on_replicas(batch) if is_tensorflow() else on_replica(*batch)
        targets, results, is_real = to_arrays(found)
        return tf.nest.map_structure(lambda x: x[is_real > 0], (targets, results))

    def predict() -> Iterator[tuple[Example, Example]]:
        for batch in itertools.islice(distributed, math.ceil(len(split) / images_per_batch)):
            yield real_rows(batch)

    return predict


def images_at(split: Split, positions: Collection[int]) -> dict[int, np.ndarray]:
    """Return the pixels of the examples at these positions."""
    numbered = tf.data.Dataset.zip(tf.data.Dataset.range(len(split)), split.records())
    wanted = tf.constant(list(positions), tf.int64)
    chosen = numbered.take(max(positions, default=-1) + 1).filter(
        lambda at, _: tf.reduce_any(at == wanted)
    )
    return {
        int(at): np.asarray(split.decode(record)[0]).astype(np.uint8) for at, (_, record) in chosen
    }


def _blank(spec: tf.TensorSpec) -> tf.Tensor:
    return tf.zeros([_BLANK_SIDE if side is None else side for side in spec.shape], spec.dtype)
