"""The images that a trained model may be scored on."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import shown_path
from keras_cnnfam.data.readers.roles import tested_role
from keras_cnnfam.data.split import IndexedSplit, Opened, Split
from keras_cnnfam.data.splits import kin
from keras_cnnfam.data.splits.memory import recall
from keras_cnnfam.data.splits.training import TEST_FRACTION, Sets, fit_to_score
from keras_cnnfam.formats.card import Card
from keras_cnnfam.formats.learnt import merged
from keras_cnnfam.formats.unseen_results import UnseenResults


class NothingToScore(UsageError):
    """The model has learnt from every image that could score it."""


@dataclass(frozen=True)
class TestSet:
    """Images to score a model on, with their targets in the model's terms.

    Attributes:
        left_out: How many others there were, which the model has learnt from or from their kin.
        stored: By position, for images that the model has learnt from: what a head that had not
            seen each one gave for it. These must be scored in place of the model's own outputs.
    """

    split: Split
    description: str
    left_out: int = 0
    stored: Mapping[int, np.ndarray] = field(default_factory=dict)


def for_scoring(
    opened: Opened,
    match: Callable[[Opened], Opened],
    cards: Sequence[Card],
    unseen: UnseenResults | None = None,
) -> TestSet:
    """Return the data's test or validation set, or else all of it, less what a model has learnt.

    Args:
        opened: The data.
        match: Puts its targets in the model's terms.
        cards: Those of the model, or of an ensemble's members.
        unseen: What the model's run kept of its folds, if those can stand for the model.
    """
    role, origin = tested_role(opened.sets), shown_path(opened.origin)
    found, matched = opened.sets[role], match(opened)
    split = matched.sets[role]
    description = f"all of {origin}" if role == "train" else f"the {role} set of {origin}"
    if role == "train":
        part = _set_aside_by_a_run(found, split, cards)
        if part is not None:
            split, description = part, f"the part of {origin} kept from training"

    learnt = merged(*(card.learnt for card in cards))
    split = kin.examined(replace(matched, sets={role: split}, learnt=None), learnt).sets[role]
    is_spoilt = kin.is_seen(split)
    if is_spoilt.any() and isinstance(split, IndexedSplit):
        tested = {card.test_set for card in cards if card.learnt}
        if tested == {split.fingerprint()}:
            # Its run has judged these very images, and beside its own, which tells kin better.
            is_spoilt = recall(learnt, split)
    stored = _stored_outputs(split, unseen)
    is_spoilt[list(stored)] = False
    kept = fit_to_score(split, is_spoilt, matched.kind == "identities")
    if kept is None:
        raise NothingToScore(
            f"There is no score for {description}: {why_unscored(matched.kind == 'identities')} "
            "Give other labelled images with --data."
            + (
                " If its groups only share names with the model's, give --group none."
                * bool(opened.group)
            )
        )
    if stored:
        places = np.cumsum(~is_spoilt) - 1
        stored = {int(places[at]): outputs for at, outputs in stored.items()}
        description = f"{origin}, {'the part held out' if is_spoilt.any() else 'cross-validated'}"
        new = len(kept) - len(stored)
        description += f", with {new:,} new" * bool(new)
    elif role == "train" and is_spoilt.any():
        description = f"the part of {origin} kept from training"
    return TestSet(kept, description, len(split) - len(kept), stored)


def require_scored(sets: Sets) -> None:
    """Refuse an experiment that could give no figure, before it trains."""
    if sets.scored is None:
        cause = why_unscored(sets.has_identities)
        raise NothingToScore(f"The test set could give no score: {cause} Give other images.")


def why_unscored(has_identities: bool) -> str:
    cause = "the model has learnt from every image, or from a near copy or group-mate of it"
    return cause + (", or else no identity has two that differ." if has_identities else ".")


def _stored_outputs(split: Split, unseen: UnseenResults | None) -> dict[int, np.ndarray]:
    if unseen is None or not isinstance(split, IndexedSplit):
        return {}
    contents = split.contents()
    outputs = unseen.by_content(contents, split.fingerprint)
    return {at: outputs[key] for at, key in enumerate(contents.tolist()) if key in outputs}


def _set_aside_by_a_run(found: Split, matched: Split, cards: Sequence[Card]) -> Split | None:
    """Return a run's test set, for a model that has no record of single images."""
    if any(seen.bits for card in cards for seen in card.learnt):
        return None
    tested = {card.test_set for card in cards if card.test_set}
    parts = _divisions(found, matched) if tested else ()
    return next((part for part in parts if part.fingerprint() in tested), None)


def _divisions(found: Split, matched: Split) -> Iterator[Split]:
    """Yield each part of `matched` that a run may have set aside.

    A run divides the images as they were found, before it matches their targets to a model.
    """
    if not (isinstance(found, IndexedSplit) and isinstance(matched, IndexedSplit)):
        with contextlib.suppress(UsageError):  # There are too few images to divide.
            yield matched.divide(TEST_FRACTION)[1]
        return
    deck = replace(found, ties=None).deck()
    masks: list[np.ndarray | None] = []
    if deck.groups is not None:
        with contextlib.suppress(UsageError):  # There are too few groups to divide.
            masks.append(deck.held_out(TEST_FRACTION))
    masks.append(deck._replace(groups=None).held_out(TEST_FRACTION))
    masks.append(deck.held_out_classes(TEST_FRACTION))
    for mask in masks:
        if mask is not None:
            yield matched.only(mask)
