"""Splits as `tf.data` datasets of examples: dicts of a float32 image and its targets."""

import itertools
import os
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from keras_cnnfam._support.errors import UsageError, require_int, require_number
from keras_cnnfam.data.framing import FILL
from keras_cnnfam.data.mixing import draw_mix, mix
from keras_cnnfam.data.ops import ExampleOp, Op
from keras_cnnfam.data.own_ops import require_targets_can_follow
from keras_cnnfam.data.spatial import follow
from keras_cnnfam.data.split import Example, Split, steps_per_epoch
from keras_cnnfam.data.views import Framing
from keras_cnnfam.data.warping import MovingOp
from keras_cnnfam.data.windows import WindowOp

# An epoch has one stream of random numbers for each op, then these.
_MIX_STREAM, _SHUFFLE_STREAM, _STREAMS = 1022, 1023, 1024
_EPOCHS = 2**20
# Fixed, since TensorFlow's own tuning takes more memory the longer an epoch lasts.
BATCHES_AHEAD = 2

Shard = tuple[int, int]  # a worker's index, and the number of workers
WHOLE = (0, 1)

without_autograph = tf.autograph.experimental.do_not_convert


def augmented_batches(
    split: Split,
    ops: Sequence[Op],
    batch_size: int,
    prepare: Callable[[Example], Example],
    seed: int,
    epoch: int | None,
    first_epoch: int,
    first_step: int,
    shard: Shard,
    mixup: float,
    cutmix: float,
    shuffles: bool = True,
    epochs: int = 1,
) -> tf.data.Dataset:
    """Return one pass in full batches. `training_batches` describes the arguments.

    `prepare` is applied to each batch before any mixing, which blends "image" and "target". With
    `epochs`, so many passes follow one another, each from its `first_step`.
    """
    require_int("batch_size", batch_size)
    require_int("seed", seed, minimum=0)
    require_number("seed", seed, below=2**32)
    require_number("mixup", mixup, at_least=0)
    require_number("cutmix", cutmix, at_least=0)
    steps = steps_per_epoch(split, batch_size)
    require_int("first_step", first_step, minimum=0)
    require_number("first_step", first_step, below=steps)
    (index, workers), split = shard, split.for_many_passes()
    if not 0 <= index < workers or batch_size % workers:
        raise UsageError(f"shard {shard} is not one of equal parts of a batch of {batch_size}.")
    if split.spatial:
        require_targets_can_follow(split, ops, mixes=bool(mixup or cutmix))
    # An image mixes with the one before it, which for a shard's first is another worker's.
    borrowed = int(workers > 1 and bool(mixup or cutmix))
    own = batch_size // workers
    rows = [row % batch_size for row in range(index * own - borrowed, (index + 1) * own)]

    def one_epoch(number: tf.Tensor) -> tf.data.Dataset:
        first_stream = (seed * _EPOCHS + number) * _STREAMS
        shuffle_seed = tf.stack([first_stream + _SHUFFLE_STREAM, 0]) if shuffles else None
        records = split.records(shuffle_seed).take(steps * batch_size).skip(first_step * batch_size)
        if workers > 1:
            batches = records.batch(batch_size, drop_remainder=True)
            records = batches.map(lambda *columns: [tf.gather(c, rows) for c in columns]).unbatch()
        return records.map(lambda index, record: (first_stream, index, record))

    # With AutoGraph, which a user's ops may count on, as keras-cv's layers do.
    def augment(first_stream: tf.Tensor, index: tf.Tensor, record: Any) -> Example:
        seeds = [tf.stack([first_stream + stream, index]) for stream in range(len(ops))]
        example, remaining = _read(split, record, list(zip(ops, seeds, strict=True)))
        moves = []
        for op, op_seed in remaining:
            if isinstance(op, ExampleOp):
                example = op.apply(example, op_seed)
            elif isinstance(op, MovingOp | WindowOp):
                example["image"], made = without_autograph(op.move)(example["image"], op_seed)
                moves += made
            else:
                example["image"] = op(example["image"], op_seed)
        if mixup or cutmix:
            example["mix"] = draw_mix(tf.stack([first_stream + _MIX_STREAM, index]), mixup, cutmix)
        return follow(split, record, example, moves)

    @without_autograph
    def finish(batch: Example) -> Example:
        draws, batch = batch.pop("mix", None), prepare(batch)
        if draws is None:
            return batch
        return {name: column[borrowed:] for name, column in mix(batch, draws).items()}

    return (
        _epoch_numbers(epoch, first_epoch, epochs)
        .flat_map(without_autograph(one_epoch))
        .apply(lambda records: _map_on_every_core(records, augment))
        .apply(lambda examples: in_batches(examples, len(rows)))
        .map(finish, num_parallel_calls=BATCHES_AHEAD)
        .apply(tf.data.experimental.assert_cardinality(epochs * (steps - first_step)))
        .prefetch(BATCHES_AHEAD)
    )


def in_batches(examples: tf.data.Dataset, size: int, is_full: bool = True) -> tf.data.Dataset:
    """Batch the examples.

    Images with boxes may differ in size, and are then padded at the bottom and right.
    """
    specs = examples.element_spec
    if "boxes" not in specs or specs["image"].shape.is_fully_defined():
        return examples.batch(size, drop_remainder=is_full)
    fills = {name: tf.cast(FILL * (name == "image"), spec.dtype) for name, spec in specs.items()}
    return examples.padded_batch(size, padding_values=fills, drop_remainder=is_full)


def framed_examples(
    split: Split, frame: Callable[[tf.Tensor], Any], records: tf.data.Dataset | None = None
) -> tf.data.Dataset:
    """Return each example with its image framed, unbatched; or some of the split's `records`.

    Spatial targets follow a `Framing`. Any other function gives examples without them.
    """

    @without_autograph
    def read(index: tf.Tensor, record: Any) -> Example:
        example = split.example(record)
        if not isinstance(frame, Framing):
            example["image"] = tf.cast(example["image"], tf.float32)
        if split.spatial and isinstance(frame, Framing):
            example["image"], moves = frame.move(example["image"])
            return follow(split, record, example, moves)
        kept = {name: each for name, each in example.items() if name not in split.spatial}
        return kept | {"image": frame(example["image"])}

    return _map_on_every_core(split.records() if records is None else records, read)


def _map_on_every_core(records: tf.data.Dataset, function: Callable[..., Any]) -> tf.data.Dataset:
    return without_tuner(records.map(function, num_parallel_calls=os.cpu_count()))


def without_tuner(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """TensorFlow's tuner often sleeps through the end of a pass, which waits up to a minute."""
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)


@without_autograph
def _read(
    split: Split, record: Any, steps: list[tuple[Op, tf.Tensor]]
) -> tuple[Example, list[tuple[Op, tf.Tensor]]]:
    """Return the example and the steps left. A first one that crops is part of reading."""
    op, seed = steps[0] if steps else (None, None)
    # The decoder does not tell which window it read, and spatial targets need to know.
    if isinstance(op, WindowOp) and not split.spatial:
        example = split.example(record, lambda whole: op.window(whole, seed))
        return example | {"image": op.finish(example["image"])}, steps[1:]
    example = split.example(record)
    return example | {"image": tf.cast(example["image"], tf.float32)}, steps


def _epoch_numbers(epoch: int | None, first_epoch: int, count: int) -> tf.data.Dataset:
    if epoch is not None:
        require_int("epoch", epoch, minimum=0)
        return tf.data.Dataset.range(epoch, epoch + count)
    require_int("first_epoch", first_epoch, minimum=0)
    # Not a tf.Variable, which a distribution scope would mirror onto the accelerators.
    passes = itertools.count(first_epoch)
    return tf.data.Dataset.from_generator(
        lambda: [next(passes)], output_signature=tf.TensorSpec((), tf.int64)
    )
