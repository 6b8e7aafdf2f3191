"""Noting a set's images for a model's card, and knowing them again in any data."""

import numpy as np

from keras_cnnfam.data.likeness import digests
from keras_cnnfam.data.split import IndexedSplit, Split
from keras_cnnfam.formats.learnt import Learnt, Role, Seen, encoded


def note(split: Split | None, role: Role, scored: Split | None) -> Learnt:
    """Return the record of an examined set. A run has found that `scored` has none of its kin."""
    if not (isinstance(split, IndexedSplit) and split.ties):
        return ()
    gaps, contents = split.ties.gaps[split.rows], split.contents()
    bits, rows, is_telling = digests.digests_of(split.sketches(), gaps)
    # Sorted, so that the order of the files tells nothing.
    patterns, exact = np.unique(rows[is_telling], axis=0), np.unique(contents[~is_telling])
    groups = "" if split.groups is None else encoded(np.unique(split.groups[split.rows]))
    others = ""
    if isinstance(scored, IndexedSplit) and len(patterns):
        others = encoded(scored.contents()[digests.recognised(scored.sketches(), patterns)])
    return (Seen(role, bits, encoded(patterns), encoded(exact), groups, others),)


def note_left_out(test: Split, scored: Split | None) -> Learnt:
    """Return the record of the test images that a run left out, which a digest might let pass."""
    if not isinstance(test, IndexedSplit) or scored is test:
        return ()
    kept = scored.contents() if isinstance(scored, IndexedSplit) else ()
    return (Seen("chose", contents=encoded(np.setdiff1d(test.contents(), kept))),)


def recall(learnt: Learnt, split: IndexedSplit) -> np.ndarray:
    """Return which of a set's images are on record: themselves, a near copy, or their group."""
    is_known = np.zeros(len(split), bool)
    for seen in learnt:
        if seen.whole and seen.whole == split.fingerprint():
            is_known[:] = True
        is_known |= np.isin(split.contents(), seen.content_digests())
        if split.groups is not None:
            is_known |= np.isin(split.groups[split.rows], seen.group_digests())
        others = np.flatnonzero(~is_known & ~np.isin(split.contents(), seen.other_digests()))
        if seen.patterns and len(others):
            is_known[others] = digests.recognised(split.only(others).sketches(), seen.rows())
    return is_known
