"""Datasets that TensorFlow Datasets has prepared, streamed from their TFRecord files."""

import hashlib
import os
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import tensorflow as tf
import tensorflow_datasets as tfds

from keras_cnnfam._support.errors import UsageError, describe_unknown
from keras_cnnfam._support.files import Location
from keras_cnnfam.data.split import (
    SPLIT_NAMES,
    Example,
    Source,
    Split,
    assemble_source,
    shuffle_together,
)
from keras_cnnfam.data.windows import ChooseWindow, cut

_SHUFFLE_BYTES = 2**28
_SHARDS_READ_AT_ONCE = 16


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
        return {"image": cut(image, choose), "label": tf.cast(label, tf.int64)}

    def fingerprint(self) -> str:
        runs = [(Path(run.filename).name, run.skip, run.take) for run in self.runs]
        return hashlib.sha256(repr((runs, self.bytes_per_example)).encode()).hexdigest()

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


def load_by_name(name: str, train_split: str) -> Source:
    try:
        # TFDS itself reads the variable only when it is first imported.
        builder = tfds.builder(name, data_dir=os.environ.get("TFDS_DATA_DIR"))
    except (tfds.core.DatasetNotFoundError, ValueError) as error:
        known = tfds.list_builders(with_community_datasets=False)
        if name.split("/")[0].split(":")[0] in known:
            raise UsageError(f"Cannot open tfds:{name}: {error}") from error
        raise UsageError(describe_unknown("TFDS dataset", name, known)) from error
    if not builder.is_prepared():
        _image_and_label_keys(builder)
        print(f"Downloading {name} to {builder.data_dir}", file=sys.stderr)
        try:
            builder.download_and_prepare()
        # TFDS reports a failed or manual download with many unrelated exception types.
        except Exception as error:
            raise UsageError(
                f"TFDS could not prepare {name} ({error}). To work offline, give a .npz file, "
                "class folders or a prepared TFDS folder as the data."
            ) from error
    return _read(builder, train_split)


def load_prepared(folder: Location, train_split: str) -> Source:
    return _read(tfds.builder_from_directory(str(folder)), train_split)


def _image_and_label_keys(builder: Any) -> tuple[str, str]:
    image, label = (builder.info.supervised_keys or ("image", "label"))[:2]
    kinds = {image: tfds.features.Image, label: tfds.features.ClassLabel}
    features = builder.info.features
    if not all(key in features and isinstance(features[key], kind) for key, kind in kinds.items()):
        raise UsageError(f"The TFDS dataset {builder.name} is not images with one class each.")
    return image, label


def _read(builder: Any, train_split: str) -> Source:
    info, keys = builder.info, _image_and_label_keys(builder)
    image, label = (info.features[key] for key in keys)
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
        return RecordSplit(
            classes=label.num_classes,
            channels=image.shape[-1] or 3,
            runs=tuple(runs),
            features=info.features,
            keys=keys,
            bytes_per_example=max(1, info.dataset_size // info.splits.total_num_examples),
        )

    splits: dict[str, Split] = {"train": open_split(train_split)}
    for name in info.splits:
        role = SPLIT_NAMES.get(name, "train")
        if role != "train" and _is_labelled(split := open_split(name)):
            splits[role] = split
    return assemble_source(list(label.names), splits, builder.name)


def _is_labelled(split: RecordSplit) -> bool:
    """TFDS gives the label -1 throughout a split whose labels are secret, as ImageNet's test is."""
    return any(split.decode(record)[1] >= 0 for _, record in split.records().take(1))
