"""What every source of images provides. Arrays must open without TensorFlow, for JAX."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

import numpy as np

from keras_cnnfam._support.errors import UsageError, require_number
from keras_cnnfam.data import dealing
from keras_cnnfam.data.depth import WHITE
from keras_cnnfam.formats.learnt import Learnt

if TYPE_CHECKING:
    import tensorflow as tf

    from keras_cnnfam.data.windows import ChooseWindow

IN_MEMORY = "(the given arrays)"  # as a recipe's source

# What the targets are. "other" is a user's own targets, or none.
Kind = Literal["classes", "identities", "boxes", "masks", "tags", "numbers", "places", "other"]
# The kinds for which an example has a row of numbers, as its "target".
VECTOR_KINDS: tuple[Kind, ...] = ("tags", "numbers", "places")
# The kinds that mark regions of an image. They are read from files, by `readers/regions.py`.
REGION_KINDS: tuple[Kind, ...] = ("boxes", "masks")
# An "image" and its targets, such as "label". In a batch, each has a first axis of images.
Example = dict[str, Any]
# Each call is one pass over a split, in order: each batch's targets, and a model's results for it.
TestPass = Callable[[], Iterator[tuple[Example, Example]]]


@dataclass(frozen=True, eq=False, kw_only=True)
class Split(ABC):
    """Images with targets. Reading is in two stages, so that only the cheap one is shuffled."""

    classes: int
    channels: int
    kind: Kind = "classes"
    white: int = WHITE  # the stored value that becomes 255
    # The targets that move with the pixels, by name: each is a "mask", "boxes" or "points".
    spatial: Mapping[str, str] = field(default_factory=dict)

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
    def relabelled(self, new_labels: np.ndarray, classes: int) -> Self:
        """Return the same examples, with `new_labels[label]` in place of each label."""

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

    def kin(self) -> np.ndarray:
        """Return a number for each example, which its near copies and group-mates share."""
        return np.arange(len(self))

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
            groups = len(np.unique(self.kin()))
            tied = f", in {groups} group(s) of near copies or group-mates," * (groups < len(self))
            raise UsageError(
                f"{len(self)} images{tied} are too few to hold out {fraction:.0%} of them."
            )
        return rest, held_out


class Ties(NamedTuple):
    """How each image of a store is tied to others. Numbers hold across all sets of some data.

    Attributes:
        copies: A number that near copies share.
        kin: A number that near copies and group-mates share.
        gaps: The distance to the nearest image that is no copy.
        is_trained: Whether the model that a run starts from trained on it, or on its kin.
        is_seen: Whether that model trained on it or was chosen by it, or likewise its kin.
        bind: Whether a deal keeps kin together. Runs of earlier releases were dealt without.
    """

    copies: np.ndarray
    kin: np.ndarray
    gaps: np.ndarray
    is_trained: np.ndarray
    is_seen: np.ndarray
    bind: bool = True


@dataclass(frozen=True, eq=False, kw_only=True)
class IndexedSplit(Split):
    """A split that can fetch any example. `rows` picks its members from the whole store."""

    labels: np.ndarray  # all zero, for images without classes
    rows: np.ndarray
    targets: Mapping[str, np.ndarray] = field(default_factory=dict)  # besides the labels
    groups: np.ndarray | None = None  # for each of the store, a hash of the user's name for it
    ties: Ties | None = None  # from `splits.kin.examined`

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """Every target of the whole store, by name."""
        return {"label": self.labels, **self.targets}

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

    @abstractmethod
    def sketches(self) -> np.ndarray:
        """Return a tiny grey copy of each image."""

    @abstractmethod
    def contents(self) -> np.ndarray:
        """Return a hash of each image as it is stored."""

    def kin(self) -> np.ndarray:
        return self.ties.kin[self.rows] if self.ties else self.deck().kin

    def class_counts(self) -> np.ndarray:
        return np.bincount(self.labels[self.rows], minlength=self.classes)

    def _shuffled_originals(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the distinct examples' rows in a fixed random order, and each row's original."""
        # NumPy never changes RandomState's stream, so a resumed run holds out the same images.
        return np.random.RandomState(0).permutation(self.rows), self.rows

    def only(self, chosen: np.ndarray) -> Self:
        """Return the examples at these positions, or where this mask is true."""
        return replace(self, rows=self.rows[chosen])

    def relabelled(self, new_labels: np.ndarray, classes: int) -> Self:
        return replace(self, labels=new_labels[self.labels], classes=classes)

    def deck(self) -> dealing.Deck:
        """Return what decides which side of a split each example is dealt to."""
        shuffled, originals = self._shuffled_originals()
        places = np.zeros(len(self.labels), np.int64)
        places[shuffled] = np.arange(len(shuffled))
        groups = None if self.groups is None else self.groups[self.rows]
        deck = dealing.Deck(self.labels[self.rows], places[originals], groups)
        return deck.binding(self.kin()) if self.ties and self.ties.bind else deck

    def _divide(self, fraction: float) -> tuple[Self, Self]:
        is_held_out = self.deck().held_out(fraction)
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


@dataclass(frozen=True)
class Opened:
    """Data as its owner arranged it, before any image is set aside. A task's `match` takes one.

    Attributes:
        kind: What its targets are: "classes", "identities", "boxes", "masks", "tags", "numbers",
            "places", or "other".
        names: The name of each class, tag or column.
        sets: The images by role: any of "train", "validation" and "test".
        origin: What messages call the data.
        left_out: The files that are not used, by the reason.
        label_files: The tables and annotation files that were read.
        group: The column or pattern that gave the images their groups, if any did.
        learnt: What the model that a run starts from has learnt, once that has been looked for.

    Example:
        opened = cf.data.Opened.of(cf.data.load("quickstart"))
        print(opened.kind, opened.names, list(opened.sets))
    """

    kind: Kind
    names: tuple[str, ...]
    sets: Mapping[str, Split]
    origin: str = IN_MEMORY
    left_out: Mapping[str, list[str]] = field(default_factory=dict)
    group: str | None = None
    learnt: Learnt | None = field(default=None, repr=False)
    label_files: Sequence[str] = field(default=(), repr=False)

    @classmethod
    def of(cls, source: Source) -> Opened:
        """Return the sets that a `Source` was made from."""
        found = {"train": source.train, "validation": source.validation, "test": source.test}
        if source.undivided is not None:
            found = {"train": source.undivided}
        sets = {role: split for role, split in found.items() if split is not None}
        return cls(source.train.kind, source.class_names, sets)

    def with_one_white(self) -> Opened:
        """Return the data with every set's pixels scaled alike."""
        white = max(split.white for split in self.sets.values())
        return self.changed(lambda split: replace(split, white=white), self.names)

    def changed(self, change: Callable[[Any], Split], names: Sequence[str]) -> Opened:
        """Return the data with `change` applied to every set, and these names for its targets."""
        sets = {role: change(split) for role, split in self.sets.items()}
        return replace(self, sets=sets, names=tuple(names))


def unnamed_values(count: int) -> tuple[str, ...]:
    return tuple(f"value_{number + 1}" for number in range(count))
