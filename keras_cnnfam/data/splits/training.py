"""The images that a run learns from, chooses its epoch by, and is tested on."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data import dealing
from keras_cnnfam.data.split import IN_MEMORY, IndexedSplit, Kind, Opened, Source, Split

TEST_FRACTION = 0.1
MOST_CROSS_VALIDATED = 2000  # Of more images than this, a test set is no loss.


@dataclass(frozen=True)
class Sets(Source):
    """A run's images.

    Attributes:
        held_out: The validation set, if it was taken from the training images. The run may learn
            from it in the end, as it never may from a validation set of the user's.
        is_cross_validated: No test set was set aside, and `test` is all of the data.
    """

    held_out: Split | None = None
    is_cross_validated: bool = False


def as_source(opened: Opened) -> Source:
    """Return the data with a test set: the user's own, or else a part that is set aside."""
    sets = with_test_set(opened).sets
    has_own = bool(opened.sets.keys() - {"train"})
    undivided = None if has_own else opened.sets["train"]
    return Source(opened.names, sets["train"], sets["test"], sets.get("validation"), undivided)


def with_test_set(opened: Opened) -> Opened:
    sets = dict(opened.sets)
    if "train" not in sets:
        raise UsageError(f"{opened.origin} has no training images.")
    if "test" not in sets and "validation" in sets:
        # A lone validation set, like ImageNet's, is the one that results are reported on.
        sets["test"] = sets.pop("validation")
    if "test" not in sets:
        sets["train"], sets["test"] = divide(sets["train"], TEST_FRACTION, opened.kind)
        if opened.origin != IN_MEMORY:  # A `Source` has said so already.
            warnings.warn(
                f"{opened.origin} has no test set, so {len(sets['test']):,} images are set aside "
                "as one.",
                stacklevel=3,
            )
    return replace(opened, sets=sets)


def for_training(opened: Opened, holdout: float, may_cross_validate: bool = False) -> Sets:
    """Return a run's sets. A validation set of the user's comes before the `holdout` share.

    With `may_cross_validate`, a small set that has no test set is all learnt from.
    """
    whole = opened.sets.get("train")
    is_small = isinstance(whole, IndexedSplit) and len(whole) <= MOST_CROSS_VALIDATED
    is_cross_validated = bool(may_cross_validate and holdout and is_small and len(opened.sets) == 1)
    if is_cross_validated:
        sets = {"train": opened.sets["train"], "test": opened.sets["train"]}
    else:
        sets = dict(with_test_set(opened).sets)
    train, validation, held_out = sets["train"], sets.get("validation"), None
    if validation is None and holdout:
        train, held_out = divide(train, holdout, opened.kind)
        validation = held_out
    return Sets(opened.names, train, sets["test"], validation, None, held_out, is_cross_validated)


def divide(split: Split, fraction: float, kind: Kind) -> tuple[Split, Split]:
    """Hold out about `fraction`, always the same: (rest, held out). Identities go whole."""
    if kind == "identities":
        if isinstance(split, IndexedSplit):
            is_held_out = split.deck().held_out_classes(fraction)
            if is_held_out is not None:
                return split.only(~is_held_out), split.only(is_held_out)
        if split.classes > 1:
            warnings.warn(
                "Whole identities cannot be held out of this data, so images are. The scores will "
                "flatter the model on identities that it has not seen.",
                stacklevel=3,
            )
    return split.divide(fraction)


def without_groups(opened: Opened) -> Opened:
    def ungrouped(split: Split) -> Split:
        return replace(split, groups=None) if isinstance(split, IndexedSplit) else split

    return opened.changed(ungrouped, opened.names)


def in_folds(opened: Opened, count: int) -> list[Opened]:
    """Return the data once for each fold of its training images, with that fold as the test set."""
    whole = opened.sets["train"]
    if not isinstance(whole, IndexedSplit):
        raise UsageError("Folds need image files or arrays, and TFDS data is neither.")
    deck = whole.deck()
    if opened.kind == "identities":
        deck = dealing.Deck(np.zeros_like(deck.labels), deck.places, groups=deck.labels)
    folds = deck.folds(count)
    found = len(np.unique(folds))
    if found < count:
        raise UsageError(f"The data has only {found} group(s) or image(s), for {count} folds.")
    # A lone validation set is the run's test set, so it must choose nothing.
    kept = opened.sets if "test" in opened.sets else {}
    parts = (
        {"train": whole.only(folds != n), "test": whole.only(folds == n)} for n in range(count)
    )
    return [replace(opened, sets={**kept, **part}) for part in parts]


def folds_of(
    parts: Sequence[Split], labels: np.ndarray, copies: Sequence[Sequence[int]], count: int
) -> np.ndarray:
    """Return a fold for each image of these sets in turn. `copies` are pairs of their positions.

    Groups and near copies stay together, or they would test each other.
    """
    each = [
        part.deck().kin if isinstance(part, IndexedSplit) else np.arange(len(part))
        for part in parts
    ]
    kin = np.concatenate([len(parts) * numbers + at for at, numbers in enumerate(each)])
    folds = dealing.fold_numbers(labels, dealing.joined(kin, copies), count)
    are_all_alike = not np.ptp(folds)
    return dealing.fold_numbers(labels, kin, count) if are_all_alike else folds
