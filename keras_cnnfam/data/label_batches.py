"""Batches of images and their targets, for the user's own `fit()`."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from keras_cnnfam._support import onednn
from keras_cnnfam._support.errors import UsageError, require_int, require_number
from keras_cnnfam.data import batches, box_ops, views
from keras_cnnfam.data.ops import Op
from keras_cnnfam.data.split import Example, Split
from keras_cnnfam.formats.card import View


def training_batches(
    split: Split,
    ops: Sequence[Op],
    batch_size: int,
    *,
    seed: int = 0,
    epoch: int | None = None,
    first_epoch: int = 0,
    first_step: int = 0,
    shard: batches.Shard = batches.WHOLE,
    mixup: float = 0.0,
    cutmix: float = 0.0,
    label_smoothing: float = 0.0,
) -> tf.data.Dataset:
    """Return shuffled, augmented batches for `fit()`.

    An image's random draws follow from the seed, the epoch and its index alone. Every batch is
    full: the images that would not fill a last one are left out of that epoch.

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
        cutmix: Alpha of CutMix's; 0 is off. With both, each image gets one of the two.
        label_smoothing: Share of each label that is spread over all classes.

    Returns:
        A `tf.data.Dataset` of float32 pixels in 0..255 and one-hot labels, masks or a detector's
        targets. For `from_arrays` with masks, boxes or points, those are a dict by name.

    Example:
        ops = cf.data.augmentation("pad_crop", 28, padding=2)
        train = cf.data.training_batches(cf.data.load("quickstart").train, ops, batch_size=64)
    """
    require_number("label_smoothing", label_smoothing, at_least=0, below=1)

    if split.kind != "boxes" and any(isinstance(op, box_ops.BoxOp) for op in ops):
        raise UsageError("This augmentation is a detector's, and the images have no boxes.")

    def prepare(batch: Example) -> Example:
        if split.kind == "boxes" and ("seed" not in batch or mixup or cutmix or label_smoothing):
            raise UsageError(
                "Images with boxes need an augmentation that moves them, such as 'ssd' or "
                "'boxes_flip', and no mixing or smoothing."
            )
        return batch | {"target": _targets(split, batch, label_smoothing)}

    place = (seed, epoch, first_epoch, first_step, shard)
    mixed = batches.augmented_batches(split, ops, batch_size, prepare, *place, mixup, cutmix)
    return mixed.map(batches.without_autograph(lambda batch: (batch["image"], batch["target"])))


def evaluation_batches(split: Split, view: View, batch_size: int = 64) -> tf.data.Dataset:
    """Return batches of every image once, in order and without augmentation.

    Args:
        split: Such as `load(...).test`.
        view: How to resize and crop each image, as from `view_for`.
        batch_size: Images in a batch. It is raised where it would leave a last batch of one image,
            which is very slow on some processors.

    Returns:
        A `tf.data.Dataset` of float32 pixels in 0..255 and targets, as from `training_batches`.

    Example:
        test = cf.data.evaluation_batches(cf.data.load("quickstart").test, cf.data.View(28))
    """
    require_int("batch_size", batch_size)
    size = onednn.batch_size_without_lone_image(len(split), batch_size)
    examples = batches.framed_examples(split, views.Framing(view))
    if split.kind == "boxes":
        whole = batches.framed_examples(split, lambda image: views.whole(image, view))
        examples = whole.map(lambda x: box_ops.in_pixels().apply(x, tf.zeros(2, tf.int64)))
    pair = batches.without_autograph(lambda batch: (batch["image"], _targets(split, batch)))
    return batches.in_batches(examples, size, False).map(pair).prefetch(batches.BATCHES_AHEAD)


def _targets(split: Split, batch: Example, label_smoothing: float = 0.0) -> Any:
    if split.kind == "boxes":
        return {name: batch[name] for name in ("boxes", "labels", "crowd", "seed")}
    if split.kind == "masks":
        (name,) = split.spatial
        return batch[name]
    if split.spatial:
        return {name: batch[name] for name in getattr(split, "targets", None) or split.spatial}
    one_hot = tf.one_hot(batch["label"], split.classes)
    return one_hot * (1 - label_smoothing) + label_smoothing / split.classes
