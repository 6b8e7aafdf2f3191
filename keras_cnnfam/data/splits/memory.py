"""Noting a set's images for a model's card, and knowing them again in any data."""

import numpy as np

from keras_cnnfam.data.likeness import digests
from keras_cnnfam.data.split import IndexedSplit, Split
from keras_cnnfam.formats.learnt import Learnt, Role, Seen, encoded


def note(split: Split | None, role: Role) -> Learnt:
    """Return the record of an examined set."""
    if not (isinstance(split, IndexedSplit) and split.ties):
        return ()
    groups = "" if split.groups is None else encoded(np.unique(split.groups[split.rows]))
    split = split.only(np.unique(split.contents(), return_index=True)[1])
    assert split.ties is not None
    bits, rows, is_telling = digests.digests_of(split.sketches(), split.ties.gaps[split.rows])
    # Sorted, so that the order of the files tells nothing.
    patterns, contents = np.unique(rows[is_telling], axis=0), split.contents()[~is_telling]
    return (Seen(role, bits, encoded(patterns), encoded(contents), groups),)


def recall(learnt: Learnt, split: IndexedSplit) -> np.ndarray:
    """Return which of a set's images are on record: themselves, a near copy, or their group."""
    is_known = np.zeros(len(split), bool)
    for seen in learnt:
        if seen.whole and seen.whole == split.fingerprint():
            is_known[:] = True
        is_known |= np.isin(split.contents(), seen.content_digests())
        if split.groups is not None:
            is_known |= np.isin(split.groups[split.rows], seen.group_digests())
        others = np.flatnonzero(~is_known)
        if seen.patterns and len(others):
            is_known[others] = digests.recognised(split.only(others).sketches(), seen.rows())
    return is_known
