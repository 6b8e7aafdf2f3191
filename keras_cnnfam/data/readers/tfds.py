"""Datasets that TensorFlow Datasets has prepared, streamed from their TFRecord files."""

import hashlib
import itertools
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds

from keras_cnnfam._support.errors import UsageError, describe_unknown
from keras_cnnfam._support.files import Location
from keras_cnnfam.data.box_split import box_targets
from keras_cnnfam.data.readers.roles import ROLE_OF
from keras_cnnfam.data.split import Example, Kind, Opened, Split, shuffle_together
from keras_cnnfam.data.windows import ChooseWindow, cut

_SHUFFLE_BYTES = 2**28
_SHARDS_READ_AT_ONCE = 16
_MOST_BOXES = 128
_IMAGES_MEASURED = 1000


class _Run(NamedTuple):
    """Consecutive examples of one file."""

    filename: str
    skip: int
    take: int
    first_index: int


@dataclass(frozen=True, eq=False, kw_only=True)
class RecordSplit(Split):
    """Reads the files itself, because TFDS's reader cannot shuffle from a seed in the graph."""

    runs: tuple[_Run, ...]
    features: Any
    keys: tuple[str, str]
    bytes_per_example: int
    new_labels: np.ndarray | None = None  # by the stored ones

    def __len__(self) -> int:
        return sum(run.take for run in self.runs)

    def records(self, shuffle_seed: tf.Tensor | None = None) -> tf.data.Dataset:
        def read(filename: tf.Tensor, numbers: tf.Tensor) -> tf.data.Dataset:
            skip, take, first_index = tf.unstack(numbers)
            # Not `enumerate`, which crashes TensorFlow 2.22 inside `interleave`.
            indices = tf.data.Dataset.range(first_index, first_index + take)
            return tf.data.Dataset.zip(indices, tf.data.TFRecordDataset(filename).skip(skip))

        def shuffle_block(indices: tf.Tensor, records: tf.Tensor) -> tuple[tf.Tensor, ...]:
            return shuffle_together((indices, records), tf.random.fold_in(shuffle_seed, indices[0]))

        filenames = tf.constant([run.filename for run in self.runs])
        numbers = tf.constant([run[1:] for run in self.runs], tf.int64)
        runs = filenames, numbers
        if shuffle_seed is None:
            records = tf.data.Dataset.from_tensor_slices(runs).flat_map(read)
        else:
            # In blocks, because `Dataset.shuffle` takes no tensor seed and heeds the global one.
            block_size = min(len(self), _SHUFFLE_BYTES // self.bytes_per_example + 1)
            records = (
                tf.data.Dataset.from_tensor_slices(shuffle_together(runs, shuffle_seed))
                .interleave(read, cycle_length=_SHARDS_READ_AT_ONCE)
                .batch(block_size)
                .map(shuffle_block)
                .prefetch(1)
                .unbatch()
            )
        return records.apply(tf.data.experimental.assert_cardinality(len(self)))

    def example(self, record: tf.Tensor, choose: ChooseWindow | None = None) -> Example:
        stored = self.features.deserialize_example(record)
        image, label = (stored[key] for key in self.keys)
        return {"image": cut(image, choose), "label": self._renumbered(label)}

    def fingerprint(self) -> str:
        runs = [(Path(run.filename).name, run.skip, run.take) for run in self.runs]
        return hashlib.sha256(repr((runs, self.bytes_per_example)).encode()).hexdigest()

    def relabelled(self, new_labels: np.ndarray, classes: int) -> Self:
        return replace(self, new_labels=new_labels, classes=classes)

    def _renumbered(self, labels: tf.Tensor) -> tf.Tensor:
        if self.new_labels is not None:
            labels = tf.gather(self.new_labels, labels)
        return tf.cast(labels, tf.int64)

    def _divide(self, fraction: float) -> tuple[Self, Self]:
        # From the end of every file, since some datasets are stored class by class.
        rest, held_out, seen, taken = [], [], 0, 0
        for run in self.runs:
            seen += run.take
            count = round(fraction * seen) - taken
            taken += count
            kept = run.take - count
            rest.append(run._replace(take=kept))
            held_out.append(_Run(run.filename, run.skip + kept, count, run.first_index + kept))
        return replace(self, runs=tuple(rest)), replace(self, runs=tuple(held_out))


@dataclass(frozen=True, eq=False, kw_only=True)
class BoxRecordSplit(RecordSplit):
    """Images with "objects", as TFDS's VOC and COCO have them."""

    kind: Kind = "boxes"

    def example(self, record: tf.Tensor, choose: ChooseWindow | None = None) -> Example:
        image, objects = self._image_and_objects(record)
        limit = f"An image has over {_MOST_BOXES} boxes, the limit for TFDS. Use COCO JSON."
        with tf.control_dependencies([tf.Assert(tf.shape(objects)[0] <= _MOST_BOXES, [limit])]):
            targets = box_targets(tf.identity(objects), _MOST_BOXES)
        size = tf.shape(image, tf.int64)[:2]
        return {"image": image, "label": tf.zeros((), tf.int64), "size": size, **targets}

    def sizes_and_objects(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the sizes and objects of the first images only, since each must be decoded."""
        read = self.records().take(_IMAGES_MEASURED).map(lambda _, x: self._image_and_objects(x))
        return ((np.array(x.shape[:2]), objects) for x, objects in read.as_numpy_iterator())

    def _image_and_objects(self, record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        stored = self.features.deserialize_example(record)
        image, objects = stored["image"], stored["objects"]
        top, left, bottom, right = tf.unstack(tf.clip_by_value(objects["bbox"], 0, 1), 4, axis=1)
        pixels = tf.cast(tf.reduce_prod(tf.shape(image)[:2]), tf.float32)
        flags = (objects.get(key, 0 * top) for key in ("is_crowd", "is_difficult"))
        area = objects.get("area", (right - left) * (bottom - top) * pixels)
        columns = (left, top, right, bottom, self._renumbered(objects["label"]), *flags, area)
        return image, tf.stack([tf.cast(each, tf.float32) for each in columns], 1)


@dataclass(frozen=True, eq=False, kw_only=True)
class AttributeRecordSplit(RecordSplit):
    """Images with yes-or-no "attributes", as TFDS's CelebA has them."""

    kind: Kind = "tags"

    def example(self, record: tf.Tensor, choose: ChooseWindow | None = None) -> Example:
        stored = self.features.deserialize_example(record)
        image, attributes = cut(stored["image"], choose), stored["attributes"]
        target = tf.cast([attributes[name] for name in sorted(attributes)], tf.float32)
        return {"image": image, "label": tf.zeros((), tf.int64), "target": target}


def load_by_name(name: str, train_split: str, has_attributes: bool = False) -> Opened:
    """Load a TFDS dataset, or several joined by +.

    Of "voc/2007+voc/2012", both give their training images, and the first its test set.
    """
    first, *others = (_load_one(each, train_split, has_attributes) for each in name.split("+"))
    train: Any = first.sets["train"]
    for other in others:
        added: Any = other.sets["train"]
        if (other.names, repr(added.features)) != (first.names, repr(train.features)):
            raise UsageError(f"The datasets of tfds:{name} differ in their classes or features.")
        start = max(run.first_index + run.take for run in train.runs)
        runs = (run._replace(first_index=start + run.first_index) for run in added.runs)
        train = replace(train, runs=(*train.runs, *runs))
    return replace(first, sets={**first.sets, "train": train})


def _load_one(name: str, train_split: str, has_attributes: bool) -> Opened:
    try:
        # TFDS itself reads the variable only when it is first imported.
        builder = tfds.builder(name, data_dir=os.environ.get("TFDS_DATA_DIR"))
    except (tfds.core.DatasetNotFoundError, ValueError) as error:
        known = tfds.list_builders(with_community_datasets=False)
        if name.split("/")[0].split(":")[0] in known:
            raise UsageError(f"Cannot open tfds:{name}: {error}") from error
        raise UsageError(describe_unknown("TFDS dataset", name, known)) from error
    if not builder.is_prepared():
        _image_and_label_keys(builder, has_attributes)
        print(f"Downloading {name} to {builder.data_dir}", file=sys.stderr)
        try:
            builder.download_and_prepare()
        # TFDS reports a failed or manual download with many unrelated exception types.
        except Exception as error:
            raise UsageError(
                f"TFDS could not prepare {name} ({error}). To work offline, give a .npz file, "
                "class folders or a prepared TFDS folder as the data."
            ) from error
    return _read(builder, train_split, has_attributes)


def load_prepared(folder: Location, train_split: str, has_attributes: bool = False) -> Opened:
    return _read(tfds.builder_from_directory(str(folder)), train_split, has_attributes)


def _image_and_label_keys(builder: Any, has_attributes: bool) -> tuple[str, str]:
    if has_attributes:
        attributes = dict(builder.info.features.items()).get("attributes")
        if not isinstance(attributes, tfds.features.FeaturesDict):
            raise UsageError(f"The TFDS dataset {builder.name} has no attributes to be tags.")
        return "image", "attributes"
    image, label = (builder.info.supervised_keys or ("image", "label"))[:2]
    kinds = {image: tfds.features.Image, label: tfds.features.ClassLabel}
    features = builder.info.features
    if all(key in features and isinstance(features[key], kind) for key, kind in kinds.items()):
        return image, label
    if "objects" in features and {"bbox", "label"} <= {*features["objects"].keys()}:
        return "image", "objects"
    raise UsageError(
        f"The TFDS dataset {builder.name} is not images with one class each, or boxes."
    )


def _read(builder: Any, train_split: str, has_attributes: bool) -> Opened:
    info, keys = builder.info, _image_and_label_keys(builder, has_attributes)
    image, label = (info.features[key] for key in keys)
    kind, label = (BoxRecordSplit, label["label"]) if keys[1] == "objects" else (RecordSplit, label)
    kind = AttributeRecordSplit if has_attributes else kind
    names = sorted(label.keys()) if has_attributes else list(label.names)
    is_tfrecord = info.file_format in (None, tfds.core.FileFormat.TFRECORD)
    if not is_tfrecord or image.tf_dtype != tf.uint8:
        raise UsageError(f"{builder.data_dir} must hold 8-bit images in the TFRecord format.")

    def open_split(expression: str) -> RecordSplit:
        try:
            instructions = info.splits[expression].file_instructions
        except (AssertionError, KeyError, ValueError) as error:
            raise UsageError(
                f"{builder.name} has no split {expression!r}, only {', '.join(info.splits)}. "
                "Set data.tfds_train_split."
            ) from error
        runs, count = [], 0
        for each in instructions:
            if not tf.io.gfile.exists(each.filename):
                raise UsageError(f"{each.filename} is missing. Prepare {builder.name} again.")
            take = each.take if each.take >= 0 else each.examples_in_shard - each.skip
            runs.append(_Run(each.filename, each.skip, take, count))
            count += take
        return kind(
            classes=len(names),
            channels=image.shape[-1] or 3,
            runs=tuple(runs),
            features=info.features,
            keys=keys,
            bytes_per_example=max(1, info.dataset_size // info.splits.total_num_examples),
        )

    splits: dict[str, Split] = {"train": open_split(train_split)}
    for name in info.splits:
        role = ROLE_OF.get(name, "train")
        is_learnt = name in train_split.split("+") and kind is BoxRecordSplit
        if role != "train" and not is_learnt and _is_labelled(split := open_split(name)):
            splits[role] = split
    return Opened(splits["train"].kind, tuple(names), splits)


def _is_labelled(split: RecordSplit) -> bool:
    """Return whether a split has labels.

    TFDS gives the label -1 throughout a split whose labels are secret, as ImageNet's test is.
    """
    if split.kind == "boxes":  # and no objects where the boxes are
        return any(len(each) for _, each in itertools.islice(split.sizes_and_objects(), 20))
    return any(split.decode(record)[1] >= 0 for _, record in split.records().take(1))
