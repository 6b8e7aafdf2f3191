"""The images that a trained model may be scored on."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.readers.roles import tested_role
from keras_cnnfam.data.split import IndexedSplit, Opened, Split
from keras_cnnfam.data.splits.training import TEST_FRACTION, with_test_set
from keras_cnnfam.formats.card import Card
from keras_cnnfam.formats.unseen_results import UnseenResults


@dataclass(frozen=True)
class TestSet:
    """Images to score a model on, with their targets in the model's terms.

    Attributes:
        training: The data's training images, or the same images where it has no others.
        outputs: For images that the model has learnt from: what a head that had not seen each
            one gave for it. These must be scored in place of the model's own outputs.
    """

    split: Split
    description: str
    training: Split
    outputs: np.ndarray | None = None


def for_scoring(
    opened: Opened,
    match: Callable[[Opened], Opened],
    card: Card | None,
    unseen: Callable[[], UnseenResults | None] = lambda: None,
) -> TestSet:
    """Return the data's test or validation set, or else all of it that the model has not learnt.

    Args:
        opened: The data.
        match: Puts its targets in the model's terms.
        card: The model's, which knows the images that its run set aside.
        unseen: Returns what the model's run kept of its folds, if those can stand for the model.
    """
    role, origin = tested_role(opened.sets), opened.origin
    matched = match(opened).sets
    split = matched[role]
    if role != "train":
        return TestSet(split, f"the {role} set of {origin}", matched.get("train", split))
    if card and card.test_set:
        for rest, part in _divisions(opened.sets[role], split):
            if part.fingerprint() == card.test_set:
                return TestSet(part, f"the part of {origin} kept from training", rest)
    if card and isinstance(split, IndexedSplit) and card.cross_validated == split.fingerprint():
        kept = unseen()
        if kept and kept.fingerprint == card.cross_validated:
            how = "cross-validated" if len(kept.positions) == len(split) else "the part held out"
            return TestSet(split.only(kept.positions), f"{origin}, {how}", split, kept.outputs)
        _warn_of_learnt_images()
    return TestSet(split, f"all of {origin}", split)


def for_retraining(opened: Opened, match: Callable[[Opened], Opened], card: Card | None) -> Opened:
    """Return data to train a model further on, with the test set that its own run would have."""
    learnt, train = card and card.cross_validated, opened.sets.get("train")
    if learnt and train and learnt == train.fingerprint():
        _warn_of_learnt_images()
    return match(with_test_set(opened))


def _warn_of_learnt_images() -> None:
    warnings.warn(
        "The model learnt from these images, so the figures flatter it. Evaluate its run folder "
        "for cross-validated ones, or give other images.",
        stacklevel=4,
    )


def _divisions(found: Split, matched: Split) -> Iterator[tuple[Split, Split]]:
    """Yield `matched` as (rest, part), in each way that a run may have set a test set aside.

    A run divides the images as they were found, before it matches their targets to a model.
    """
    if not (isinstance(found, IndexedSplit) and isinstance(matched, IndexedSplit)):
        with contextlib.suppress(UsageError):  # There are too few images to divide.
            yield matched.divide(TEST_FRACTION)
        return
    deck = found.deck()
    masks: list[np.ndarray | None] = []
    if deck.groups is not None:
        with contextlib.suppress(UsageError):  # There are too few groups to divide.
            masks.append(deck.held_out(TEST_FRACTION))
    masks.append(deck._replace(groups=None).held_out(TEST_FRACTION))
    masks.append(deck.held_out_classes(TEST_FRACTION))
    for mask in masks:
        if mask is not None:
            yield matched.only(~mask), matched.only(mask)
