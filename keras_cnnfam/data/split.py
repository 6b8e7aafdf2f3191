"""What every source of images provides. Arrays must open without TensorFlow, for JAX."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from keras_cnnfam._support.errors import UsageError, require_number
from keras_cnnfam.data.folds import fold_numbers

if TYPE_CHECKING:
    import tensorflow as tf

    from keras_cnnfam.data.windows import ChooseWindow

TEST_FRACTION = 0.1
MOST_CROSS_VALIDATED = 2000  # images; of more, a test set is no loss
WHITE = 255
IN_MEMORY = "(the given arrays)"  # as a recipe's source

# An "image" and its targets, such as "label". In a batch, each has a first axis of images.
Example = dict[str, Any]
# Each call is one pass over a split, in order: each batch's targets, and a model's results for it.
Predictor = Callable[[], Iterator[tuple[Example, Example]]]


@dataclass(frozen=True, eq=False, kw_only=True)
class Split(ABC):
    """Images with targets. Reading is in two stages, so that only the cheap one is shuffled."""

    classes: int
    channels: int
    has_boxes: bool = False
    white: int = WHITE  # the stored value that becomes 255
    # The targets that move with the pixels, by name: each is a "mask", "boxes" or "points".
    spatial: Mapping[str, str] = field(default_factory=dict)

    @property
    def has_target(self) -> bool:
        """Whether examples have a "target" of tags, numbers or a place."""
        return False

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def records(self, shuffle_seed: tf.Tensor | None = None) -> tf.data.Dataset:
        """Return (index, record) once for each example. The index is the same in any order."""

    @abstractmethod
    def example(self, record: Any, choose: ChooseWindow | None = None) -> Example:
        """Read a record's image, in 0..255, and its targets. `choose` picks a part of the image."""

    def decode(self, record: Any) -> tuple[tf.Tensor, tf.Tensor]:
        """Read a record's image and label."""
        example = self.example(record)
        return example["image"], example["label"]

    @abstractmethod
    def fingerprint(self) -> str:
        """Return a digest that tells these examples from others, wherever they are stored."""

    @abstractmethod
    def _divide(self, fraction: float) -> tuple[Self, Self]: ...

    def for_resizing_to(self, side: int) -> Self:
        """Return the same examples, for a reader that shrinks them to `side`.

        Large ones decode faster.
        """
        return self

    def for_many_passes(self) -> Self:
        """Return the same examples, for a reader that comes back to them. Photos are kept."""
        return self

    def describe(self, position: int) -> str:
        """Name the example at `position` of the unshuffled records."""
        return f"#{position}"

    def some_sides(self, count: int) -> list[tuple[int, int]]:
        """Return the height and width of up to `count` images, where that is cheap."""
        return []

    def sizes_and_objects(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each image's height and width, and its rows of objects. It needs boxes."""
        raise NotImplementedError

    def class_counts(self) -> np.ndarray:
        labels = self.records().map(lambda _, record: self.decode(record)[1])
        return np.bincount(list(labels.as_numpy_iterator()), minlength=self.classes)

    def divide(self, fraction: float) -> tuple[Self, Self]:
        """Hold out about `fraction` of the examples, always the same ones: (rest, held out)."""
        require_number("fraction", fraction, above=0, below=1)
        rest, held_out = self._divide(fraction)
        if not len(rest) or not len(held_out):
            raise UsageError(f"{len(self)} images are too few to hold out {fraction:.0%} of them.")
        return rest, held_out


@dataclass(frozen=True, eq=False, kw_only=True)
class IndexedSplit(Split):
    """A split that can fetch any example. `rows` picks its members from the whole store."""

    labels: np.ndarray  # all zero, for images without classes
    rows: np.ndarray
    targets: Mapping[str, np.ndarray] = field(default_factory=dict)  # besides the labels
    groups: np.ndarray | None = None  # a number for each of the store; a group is never divided

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """Every target of the whole store, by name."""
        return {"label": self.labels, **self.targets}

    @property
    def has_target(self) -> bool:
        return "target" in self.targets

    def __len__(self) -> int:
        return len(self.rows)

    def records(self, shuffle_seed: tf.Tensor | None = None) -> tf.data.Dataset:
        import tensorflow as tf

        rows = tf.constant(self.rows, tf.int64)
        if shuffle_seed is not None:
            (rows,) = shuffle_together((rows,), shuffle_seed)
        return tf.data.Dataset.from_tensor_slices((rows, rows))

    def example(self, record: tf.Tensor, choose: ChooseWindow | None = None) -> Example:
        import tensorflow as tf

        targets = {name: tf.gather(column, record) for name, column in self.columns.items()}
        return {"image": self._image(record, choose), **targets}

    @abstractmethod
    def _image(self, row: tf.Tensor, choose: ChooseWindow | None) -> tf.Tensor: ...

    def class_counts(self) -> np.ndarray:
        return np.bincount(self.labels[self.rows], minlength=self.classes)

    def _shuffled_originals(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the distinct examples' rows in a fixed random order, and each row's original."""
        # NumPy never changes RandomState's stream, so a resumed run holds out the same images.
        return np.random.RandomState(0).permutation(self.rows), self.rows

    def divide_by_class(self, fraction: float) -> tuple[Self, Self] | None:
        """Hold out whole classes: (rest, held out). None if there are too few for two in each."""
        labels = self.labels[self.rows]
        counts = np.bincount(labels)
        # A class of one image has no match to be found.
        classes = np.random.RandomState(0).permutation(np.flatnonzero(counts > 1))
        if len(classes) - (count := max(2, round(fraction * len(classes)))) < 2:
            return None
        is_held_out = np.isin(labels, classes[:count])
        return self.only(~is_held_out), self.only(is_held_out)

    def only(self, is_kept: np.ndarray) -> Self:
        return replace(self, rows=self.rows[is_kept])

    def kin(self) -> np.ndarray:
        """Return a number for each example, which is shared by copies and within a group."""
        return self._shuffled_originals()[1] if self.groups is None else self.groups[self.rows]

    def fold_numbers(self, folds: int, kin: np.ndarray | None = None) -> np.ndarray:
        """Return each example's fold, always the same. Those of one `kin` share theirs."""
        shuffled, originals = self._shuffled_originals()
        place = np.zeros(len(self.labels), np.int64)
        place[shuffled] = np.arange(len(shuffled))
        order, kin = np.argsort(place[originals], kind="stable"), self.kin() if kin is None else kin
        return fold_numbers(self.labels[self.rows][order], kin[order], folds)[np.argsort(order)]

    def _divide_groups(self, fraction: float) -> tuple[Self, Self]:
        count = max(2, round(1 / min(fraction, 1 - fraction)))
        folds, labels = self.fold_numbers(count), self.labels[self.rows]
        choices = [(folds == fold) ^ (fraction > 0.5) for fold in np.unique(folds)]
        if not (choices := [x for x in choices if set(labels[~x]) == set(labels)]):
            raise UsageError(
                "No group can be set aside without taking a whole class with it. Add photos of "
                "more groups, or rename the column of groups."
            )
        is_held_out = min(choices, key=lambda x: (-len(set(labels[x])), abs(x.mean() - fraction)))
        return self.only(~is_held_out), self.only(is_held_out)

    def _divide(self, fraction: float) -> tuple[Self, Self]:
        if self.groups is not None:
            return self._divide_groups(fraction)
        shuffled, originals = self._shuffled_originals()
        labels = self.labels[shuffled]
        held_out: list[int] = []
        for label in np.unique(labels):
            members = shuffled[labels == label]
            count = min(max(1, round(fraction * len(members))), len(members) - 1)
            held_out.extend(members[:count])
        is_held_out = np.isin(originals, held_out)
        return self.only(~is_held_out), self.only(is_held_out)


def steps_per_epoch(split: Split, batch_size: int) -> int:
    if len(split) < batch_size:
        raise UsageError(
            f"{len(split)} training images do not fill one batch of {batch_size}. "
            "Set a smaller batch_size."
        )
    return len(split) // batch_size


def shuffle_together(columns: tuple[tf.Tensor, ...], seed: tf.Tensor) -> tuple[tf.Tensor, ...]:
    import tensorflow as tf

    keys = tf.random.stateless_uniform(tf.shape(columns[0])[:1], seed, dtype=tf.float64)
    order = tf.argsort(keys, stable=True)
    return tuple(tf.gather(column, order) for column in columns)


@dataclass(frozen=True)
class Source:
    """A dataset that has been opened and checked. `load` and `from_arrays` return one.

    Attributes:
        class_names: The name of each class, in the order of the labels.
        train: The training images and their targets.
        test: The test images.
        validation: None, unless the data has a validation set besides its test set.
        undivided: For data that had no test set: all of it, before a part was set aside.

    Example:
        source: cf.data.Source = cf.data.load("quickstart")
        print(source.class_names, len(source.train), len(source.test))
    """

    class_names: tuple[str, ...]
    train: Split
    test: Split
    validation: Split | None = None
    undivided: Split | None = None

    def __str__(self) -> str:
        return IN_MEMORY

    @property
    def as_found(self) -> dict[str, Split]:
        """The splits by role, before any test set was set aside."""
        if self.undivided is not None:
            return {"train": self.undivided}
        splits = {"train": self.train, "validation": self.validation, "test": self.test}
        return {role: split for role, split in splits.items() if split is not None}


def without_groups(source: Source) -> Source:
    """Return the source as it is divided when groups are not heeded."""
    if getattr(source.train, "groups", None) is None:
        return source
    plain: dict[str, Any] = source.as_found
    plain = {role: replace(split, groups=None) for role, split in plain.items()}
    return replace(assemble_source([], plain, source), class_names=source.class_names)


def hold_out(source: Source, fraction: float) -> tuple[Split, Split | None]:
    """Return the training and validation sets. The source's own validation set comes first."""
    if source.validation is None and fraction:
        return source.train.divide(fraction)
    return source.train, source.validation


def assemble_source(class_names: list[str], splits: dict[str, Split], origin: object) -> Source:
    """Give found splits their roles. `splits` has "train", and maybe "validation" and "test"."""
    if len(class_names) == 1 and not splits["train"].has_boxes:
        raise UsageError(f"{origin} has 1 class; classifying needs at least 2.")
    white = max(split.white for split in splits.values())
    splits = {k: x if x.white == white else replace(x, white=white) for k, x in splits.items()}
    train, validation, test = splits["train"], splits.get("validation"), splits.get("test")
    if test is None:
        # A lone validation set, like ImageNet's, is the one that results are reported on.
        test, validation = validation, None
    if test is None:
        return Source(tuple(class_names), *train.divide(TEST_FRACTION), undivided=train)
    return Source(tuple(class_names), train, test, validation)


SPLIT_NAMES = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
    "testing": "test",
}


def tested_role(roles: Collection[str]) -> str:
    """Return the set that a trained model is scored on."""
    return next((role for role in ("test", "validation") if role in roles), "train")
