"""The images that a run learns from, chooses its epoch by, and is tested on."""

import functools
import warnings
from dataclasses import dataclass, field, replace

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data import dealing
from keras_cnnfam.data.split import IN_MEMORY, IndexedSplit, Kind, Opened, Source, Split
from keras_cnnfam.data.splits import kin
from keras_cnnfam.formats.learnt import Learnt

TEST_FRACTION = 0.1
MOST_CROSS_VALIDATED = 2000  # Of more images than this, a test set is no loss.


@dataclass(frozen=True)
class Sets(Source):
    """A run's images. Its figures come from `scored`, which may be less than `test`.

    Attributes:
        held_out: The validation set, if it was taken from the training images. The run may learn
            from it in the end, as it never may from a validation set of the user's.
        is_cross_validated: No test set was set aside, and `test` is all of the data. The held-out
            images then give the score, so they must choose nothing.
        group: The column or pattern that gave the groups.
        learnt: What the model had learnt before this run.
    """

    held_out: Split | None = None
    is_cross_validated: bool = False
    group: str | None = None
    learnt: Learnt = field(default=(), repr=False)
    has_identities: bool = False

    @functools.cached_property
    def scored(self) -> Split | None:
        """The test images that nothing ties to what the model learns from, or None."""
        is_spoilt = kin.is_seen(self.test)
        if not self.is_cross_validated:
            is_spoilt |= kin.has_kin_in(self.test, (self.train, self.validation))
        return fit_to_score(self.test, is_spoilt, self.has_identities)


def fit_to_score(split: Split, is_spoilt: np.ndarray, has_identities: bool) -> Split | None:
    """Return the images that are not spoilt. An identity's near copies would find each other."""
    if not has_identities:
        return kin.without(split, is_spoilt)
    kept = kin.without(split, is_spoilt | kin.is_repeat(split))
    has_no_pair = isinstance(kept, IndexedSplit) and kept.class_counts().max() < 2
    return None if has_no_pair else kept


def as_source(opened: Opened) -> Source:
    """Return the data with a test set: the user's own, or else a part that is set aside."""
    sets = with_test_set(opened).sets
    has_own = bool(opened.sets.keys() - {"train"})
    undivided = None if has_own else opened.sets["train"]
    return Source(opened.names, sets["train"], sets["test"], sets.get("validation"), undivided)


def first_dealt(opened: Opened) -> Split:
    """Return the training images as every release deals them, for an experiment to know them by."""
    train = opened.sets["train"]
    if len(opened.sets) > 1:
        return train
    untied = replace(train, ties=None) if isinstance(train, IndexedSplit) else train
    return untied.divide(TEST_FRACTION)[0]


def with_test_set(opened: Opened) -> Opened:
    if "train" not in opened.sets:
        raise UsageError(f"{opened.origin} has no training images.")
    sets = dict(opened.sets)
    if "test" not in sets and "validation" in sets:
        # A lone validation set, like ImageNet's, is the one that results are reported on.
        sets["test"] = sets.pop("validation")
    if "test" in sets:
        return replace(opened, sets=sets)

    opened = kin.examined(opened)
    whole = opened.sets["train"]
    train, test = _set_aside(whole, TEST_FRACTION, opened.kind, kin.is_seen(whole))
    if test is not None and opened.origin != IN_MEMORY:  # A `Source` has said so already.
        warnings.warn(
            f"{opened.origin} has no test set, so {len(test):,} images are set aside as one.",
            stacklevel=3,
        )
    return replace(opened, sets={"train": train, "test": test or whole})


def can_cross_validate(opened: Opened) -> bool:
    """Return whether the data has no test set, and is too small to spare one."""
    whole = opened.sets.get("train")
    is_small = isinstance(whole, IndexedSplit) and len(whole) <= MOST_CROSS_VALIDATED
    return is_small and len(opened.sets) == 1


def for_training(opened: Opened, holdout: float, may_cross_validate: bool = False) -> Sets:
    """Return a run's sets. A validation set of the user's comes before the `holdout` share.

    With `may_cross_validate`, a small set that has no test set is all learnt from.
    """
    opened = kin.examined(opened)
    is_cross_validated = bool(may_cross_validate and holdout and can_cross_validate(opened))
    if is_cross_validated:
        sets = {"train": opened.sets["train"], "test": opened.sets["train"]}
    else:
        sets = dict(with_test_set(opened).sets)

    train, validation, held_out = sets["train"], sets.get("validation"), None
    if isinstance(validation, IndexedSplit) and validation.ties and validation.ties.bind:
        is_learnt = kin.is_seen(validation, only_if_trained=True)
        validation = kin.without(validation, is_learnt | kin.has_kin_in(validation, [train]))
    if validation is None and holdout:
        # What chose an earlier model may choose again, but may not give a score.
        is_spoilt = kin.is_seen(train, only_if_trained=not is_cross_validated)
        train, held_out = _set_aside(train, holdout, opened.kind, is_spoilt)
        validation = held_out
    return Sets(
        opened.names,
        train,
        sets["test"],
        validation,
        held_out=held_out,
        is_cross_validated=is_cross_validated,
        group=opened.group,
        learnt=opened.learnt or (),
        has_identities=opened.kind == "identities",
    )


def _set_aside(
    split: Split, fraction: float, kind: Kind, is_spoilt: np.ndarray
) -> tuple[Split, Split | None]:
    """Divide as ever, but leave the spoilt images with the rest. None may remain to set aside."""
    if isinstance(split, IndexedSplit) and split.ties and not split.ties.bind:
        return divide(split, fraction, kind)
    if is_spoilt.all() or _has_nothing_to_spare(split):
        return split, None
    rest, part = divide(split, fraction, kind)
    if not is_spoilt.any():
        return rest, part
    assert isinstance(split, IndexedSplit) and isinstance(part, IndexedSplit)
    is_aside = np.isin(split.rows, part.rows) & ~is_spoilt
    return split.only(~is_aside), kin.without(split, ~is_aside)


def _has_nothing_to_spare(split: Split) -> bool:
    """Return whether the images of every class are all near copies of each other."""
    if not isinstance(split, IndexedSplit) or split.groups is not None:
        return False
    labels = split.labels[split.rows]
    kinds = len(np.unique(np.column_stack([labels, split.kin()]), axis=0))
    return kinds == len(np.unique(labels)) < len(split)


def divide(split: Split, fraction: float, kind: Kind) -> tuple[Split, Split]:
    """Hold out about `fraction`, always the same: (rest, held out). Identities go whole."""
    if kind == "identities":
        if isinstance(split, IndexedSplit):
            is_held_out = split.deck().held_out_classes(fraction)
            if is_held_out is not None:
                return split.only(~is_held_out), split.only(is_held_out)
        if split.classes > 1:
            warnings.warn(
                "Whole identities cannot be held out of this data, so images are. The scores are "
                "for new images of known identities, and say nothing of new identities.",
                stacklevel=3,
            )
    return split.divide(fraction)


def without_groups(opened: Opened) -> Opened:
    def ungrouped(split: Split) -> Split:
        return replace(split, groups=None) if isinstance(split, IndexedSplit) else split

    if all(getattr(split, "groups", None) is None for split in opened.sets.values()):
        return opened
    plain = replace(opened.changed(ungrouped, opened.names), group=None, learnt=None)
    return kin.examined(plain, opened.learnt or ())


def in_folds(opened: Opened, count: int) -> list[Opened]:
    """Return the data once for each fold of its training images, with that fold as the test set."""
    opened = kin.examined(opened)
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
    if any(kin.is_seen(whole)[folds == n].all() for n in range(count)):
        raise UsageError("The model has learnt from all the images of a fold. Add new ones.")
    # A lone validation set is the run's test set, so it must choose nothing.
    kept = opened.sets if "test" in opened.sets else {}
    parts = (
        {"train": whole.only(folds != n), "test": whole.only(folds == n)} for n in range(count)
    )
    return [replace(opened, sets={**kept, **part}) for part in parts]
