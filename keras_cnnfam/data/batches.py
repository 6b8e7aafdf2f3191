"""Splits as batched `tf.data` datasets of float32 images and one-hot labels."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from keras_cnnfam._support.errors import UsageError, require_int, require_number
from keras_cnnfam.data import views
from keras_cnnfam.data.mixing import draw_mix, mix
from keras_cnnfam.data.ops import Op
from keras_cnnfam.data.split import Split, steps_per_epoch
from keras_cnnfam.data.windows import WindowOp
from keras_cnnfam.formats.card import View

# An epoch has one stream of random numbers for each op, then these.
_MIX_STREAM, _SHUFFLE_STREAM, _STREAMS = 1022, 1023, 1024
_EPOCHS = 2**20
# Fixed, since TensorFlow's own tuning takes more memory the longer an epoch lasts.
_BATCHES_AHEAD = 2

Shard = tuple[int, int]  # a worker's index, and the number of workers
WHOLE = (0, 1)

_without_autograph = tf.autograph.experimental.do_not_convert


def training_batches(
    split: Split,
    ops: Sequence[Op],
    batch_size: int,
    *,
    seed: int = 0,
    epoch: int | None = None,
    first_epoch: int = 0,
    first_step: int = 0,
    shard: Shard = WHOLE,
    mixup: float = 0.0,
    cutmix: float = 0.0,
    label_smoothing: float = 0.0,
) -> tf.data.Dataset:
    """One shuffled, augmented pass in full batches, for a categorical cross-entropy loss.

    An image's draws follow from the seed, the epoch and its index alone. The images that do not
    fill a last batch sit the epoch out.

    Args:
        split: Such as `load(...).train`.
        ops: From `augmentation`, or any `(image, seed) -> image` functions that end at one size.
        batch_size: Images in a batch.
        seed: Seeds the order and every draw.
        epoch: The epoch to produce, from 0. By default each pass takes the next, as `fit()` needs.
        first_epoch: Without `epoch`: that of the first pass, for a `fit()` that resumes.
        first_step: Leave out this many batches from the start, without decoding them.
        shard: (index, count): decode and give only that equal part of each batch.
        mixup: Alpha of mixup's Beta distribution; 0 is off.
        cutmix: Likewise for CutMix. With both, each image gets one of the two.
        label_smoothing: Share of each label that is spread over all classes.
    """
    require_int("batch_size", batch_size)
    require_int("seed", seed, minimum=0)
    require_number("seed", seed, below=2**32)
    require_number("mixup", mixup, at_least=0)
    require_number("cutmix", cutmix, at_least=0)
    require_number("label_smoothing", label_smoothing, at_least=0, below=1)
    steps = steps_per_epoch(split, batch_size)
    require_int("first_step", first_step, minimum=0)
    require_number("first_step", first_step, below=steps)
    index, workers = shard
    if not 0 <= index < workers or batch_size % workers:
        raise UsageError(f"shard {shard} is not one of equal parts of a batch of {batch_size}.")
    # An image mixes with the one before it, which for a shard's first is another worker's.
    borrowed = int(workers > 1 and bool(mixup or cutmix))
    own = batch_size // workers
    rows = [row % batch_size for row in range(index * own - borrowed, (index + 1) * own)]

    def one_epoch(number: tf.Tensor) -> tf.data.Dataset:
        first_stream = (seed * _EPOCHS + number) * _STREAMS
        shuffle_seed = tf.stack([first_stream + _SHUFFLE_STREAM, 0])
        records = split.records(shuffle_seed).skip(first_step * batch_size)
        if workers > 1:
            batches = records.batch(batch_size, drop_remainder=True)
            records = batches.map(lambda *columns: [tf.gather(c, rows) for c in columns]).unbatch()
        return records.map(lambda index, record: (first_stream, index, record))

    # With AutoGraph, which a user's ops may count on, as keras-cv's layers do.
    def augment(first_stream: tf.Tensor, index: tf.Tensor, record: Any) -> tuple[tf.Tensor, ...]:
        seeds = [tf.stack([first_stream + stream, index]) for stream in range(len(ops))]
        image, label, remaining = _read(split, record, list(zip(ops, seeds, strict=True)))
        for op, op_seed in remaining:
            image = op(image, op_seed)
        if not (mixup or cutmix):
            return image, label
        return image, label, draw_mix(tf.stack([first_stream + _MIX_STREAM, index]), mixup, cutmix)

    @_without_autograph
    def finish(images: tf.Tensor, labels: tf.Tensor, draws: Any = None) -> tuple[tf.Tensor, ...]:
        targets = tf.one_hot(labels, split.classes)
        targets = targets * (1 - label_smoothing) + label_smoothing / split.classes
        if draws is None:
            return images, targets
        return tuple(each[borrowed:] for each in mix(images, targets, draws))

    return (
        _epoch_number(epoch, first_epoch)
        .flat_map(_without_autograph(one_epoch))
        .map(augment, num_parallel_calls=tf.data.AUTOTUNE)
        .batch(len(rows), drop_remainder=True)
        .map(finish)
        .apply(tf.data.experimental.assert_cardinality(steps - first_step))
        .prefetch(_BATCHES_AHEAD)
    )


def evaluation_batches(split: Split, view: View, batch_size: int = 64) -> tf.data.Dataset:
    """Every image once, in order, as its single test crop.

    The batch size is raised where it would leave a last batch of one image, which oneDNN runs
    hundreds of times more slowly on some processors.
    """
    require_int("batch_size", batch_size)
    while len(split) > batch_size and len(split) % batch_size == 1:
        batch_size += 1
    return (
        framed_examples(split, lambda image: views.one_crop(image, view))
        .batch(batch_size)
        .map(_without_autograph(lambda images, labels: (images, tf.one_hot(labels, split.classes))))
        .prefetch(_BATCHES_AHEAD)
    )


def framed_examples(
    split: Split, frame: Callable[[tf.Tensor], Any], records: tf.data.Dataset | None = None
) -> tf.data.Dataset:
    """(frame(image), label) for each example, unbatched; or for some of the split's `records`."""

    @_without_autograph
    def read(index: tf.Tensor, record: Any) -> tuple[Any, tf.Tensor]:
        image, label = split.decode(record)
        return frame(tf.cast(image, tf.float32)), label

    records = split.records() if records is None else records
    return records.map(read, num_parallel_calls=tf.data.AUTOTUNE)


@_without_autograph
def _read(
    split: Split, record: Any, steps: list[tuple[Op, tf.Tensor]]
) -> tuple[tf.Tensor, tf.Tensor, list[tuple[Op, tf.Tensor]]]:
    """The float image, its label, and the steps left. A first one that crops is part of reading."""
    op, seed = steps[0] if steps else (None, None)
    if isinstance(op, WindowOp):
        part, label = split.decode_window(record, lambda whole: op.window(whole, seed))
        return op.finish(part), label, steps[1:]
    image, label = split.decode(record)
    return tf.cast(image, tf.float32), label, steps


def _epoch_number(epoch: int | None, first_epoch: int) -> tf.data.Dataset:
    if epoch is not None:
        require_int("epoch", epoch, minimum=0)
        return tf.data.Dataset.range(epoch, epoch + 1)
    require_int("first_epoch", first_epoch, minimum=0)
    # Not a tf.Variable, which a distribution scope would mirror onto the accelerators.
    passes = itertools.count(first_epoch)
    return tf.data.Dataset.from_generator(
        lambda: [next(passes)], output_signature=tf.TensorSpec((), tf.int64)
    )
