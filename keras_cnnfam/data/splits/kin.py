"""Which images are kin: near copies, frames of a burst, or of one of the user's groups."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from zlib import crc32

import numpy as np

from keras_cnnfam.data.likeness.clusters import find_copies, joined
from keras_cnnfam.data.split import IndexedSplit, Opened, Split, Ties
from keras_cnnfam.data.splits.memory import recall
from keras_cnnfam.formats.learnt import Learnt, Role, merged

_ALIKE = 0.15  # a gap
_ABUNDANT = 0.25  # of the images


def examined(opened: Opened, learnt: Learnt = ()) -> Opened:
    """Return the data with its kin found, and with what a model has `learnt` marked.

    Each is done once. TFDS data is streamed, so it has neither.
    """
    known = merged(opened.learnt or (), learnt)
    sets = {role: x for role, x in opened.sets.items() if isinstance(x, IndexedSplit)}
    if sets and opened.learnt is None:
        sets = _with_kin(sets)
    everything = {**opened.sets, **sets}
    if known != (opened.learnt or ()):
        everything = marked(everything, known)
    return replace(opened, sets=everything, learnt=known)


def marked(sets: Mapping[str, Split], learnt: Learnt) -> dict[str, Split]:
    """Return sets whose kin are found, with the images marked that are on this record."""
    known = {role: x for role, x in sets.items() if isinstance(x, IndexedSplit) and x.ties}

    def kin_of(role: Role) -> list[int]:
        record = tuple(seen for seen in learnt if seen.role == role)
        return [each for x in known.values() for each in x.kin()[recall(record, x)].tolist()]

    trained, chose, changed = kin_of("trained"), kin_of("chose"), dict(sets)
    for role, split in known.items():
        assert split.ties is not None
        is_trained = _in_store(split, np.isin(split.kin(), trained))
        has_chosen = _in_store(split, np.isin(split.kin(), chose))
        ties = split.ties._replace(is_trained=is_trained, is_seen=is_trained | has_chosen)
        changed[role] = replace(split, ties=ties)
    return changed


def unbound(opened: Opened) -> Opened:
    """Return examined data that is dealt as earlier releases dealt it, heedless of near copies."""

    def loosened(split: Split) -> Split:
        if not (isinstance(split, IndexedSplit) and split.ties):
            return split
        return replace(split, ties=split.ties._replace(bind=False))

    return opened.changed(loosened, opened.names)


def is_seen(split: Split, only_if_trained: bool = False) -> np.ndarray:
    """Return which images the model that a run starts from has learnt from, or from their kin."""
    if not (isinstance(split, IndexedSplit) and split.ties):
        return np.zeros(len(split), bool)
    return (split.ties.is_trained if only_if_trained else split.ties.is_seen)[split.rows]


def has_kin_in(split: Split, others: Iterable[Split | None]) -> np.ndarray:
    """Return which images have kin in any of the other sets."""
    found = np.zeros(len(split), bool)
    for other in others:
        if other is not None and getattr(other, "ties", None):
            found |= np.isin(split.kin(), other.kin())
    return found


def originals(split: Split, other: Split) -> dict[int, int]:
    """Return the position in `other` of a near copy, for each position of `split` that has one."""
    if not (isinstance(split, IndexedSplit) and isinstance(other, IndexedSplit)):
        return {}
    assert split.ties is not None and other.ties is not None
    places = {number: at for at, number in enumerate(other.ties.copies[other.rows].tolist())}
    own = split.ties.copies[split.rows].tolist()
    return {at: places[number] for at, number in enumerate(own) if number in places}


def is_repeat(split: Split) -> np.ndarray:
    """Return which images are near copies of an earlier one of the set."""
    repeats = np.zeros(len(split), bool)
    if isinstance(split, IndexedSplit) and split.ties:
        repeats[:] = True
        repeats[np.unique(split.ties.copies[split.rows], return_index=True)[1]] = False
    return repeats


def without(split: Split, is_left_out: np.ndarray) -> Split | None:
    """Return the rest of the images, or None if there are none."""
    if not is_left_out.any():
        return split
    assert isinstance(split, IndexedSplit)
    return None if is_left_out.all() else split.only(~is_left_out)


def look_alikes_abound(split: Split) -> bool:
    """Return whether many images resemble others, and the user has named no groups."""
    if not (isinstance(split, IndexedSplit) and split.ties) or split.groups is not None:
        return False
    _, which, sizes = np.unique(split.kin(), return_inverse=True, return_counts=True)
    return bool(np.mean((sizes[which] > 1) | (split.ties.gaps[split.rows] < _ALIKE)) > _ABUNDANT)


def _with_kin(sets: Mapping[str, IndexedSplit]) -> dict[str, IndexedSplit]:
    splits = list(sets.values())
    labels = np.concatenate([split.labels[split.rows] for split in splits])
    targets = np.concatenate([_target_hashes(split) for split in splits])
    found = find_copies(np.concatenate([split.sketches() for split in splits]), labels, targets)
    kin = copies = joined(found.numbers, np.concatenate([split.contents() for split in splits]))
    groups = [split.groups[split.rows] for split in splits if split.groups is not None]
    if len(groups) == len(splits):
        kin = joined(copies, np.concatenate(groups))

    ends, tied = np.cumsum([len(split) for split in splits]), {}
    for (role, split), end in zip(sets.items(), ends, strict=True):
        own = (_in_store(split, x[end - len(split) : end]) for x in (copies, kin, found.gaps))
        unseen = np.zeros(len(split.labels), bool)
        tied[role] = replace(split, ties=Ties(next(own), next(own), next(own), unseen, unseen))
    return tied


def _target_hashes(split: IndexedSplit) -> np.ndarray:
    """Return a number for each image's targets, leaving out those that turn with the pixels."""
    if split.kind == "boxes":
        return split.labels[split.rows]
    columns = [column for name, column in split.columns.items() if name not in split.spatial]
    return np.array([crc32(b"".join(x[row].tobytes() for x in columns)) for row in split.rows])


def _in_store(split: IndexedSplit, values: np.ndarray) -> np.ndarray:
    """Return a value for each image of the split's store, from those of its own images."""
    stored = np.zeros(len(split.labels), values.dtype)
    stored[split.rows] = values
    return stored
