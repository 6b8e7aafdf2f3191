"""Each image's likeliest matches among some patterns, and how far it is from each."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from keras_cnnfam.data.likeness import sketches

# Past so many images, only copies that keep their framing are sought, as the time would show.
MOST_SEARCHED_THOROUGHLY = 5000

_CANDIDATES, _FEW_CANDIDATES = 24, 6
_IMAGES_AT_ONCE = 16
_LARGEST_BUCKET, _BUCKETINGS = 2000, 3
# The few moves that look for candidates.
_SCOUTS = [
    at
    for at, (down, across, zoom, tilt) in enumerate(sketches.MOVES)
    if {abs(down), abs(across)} <= ({0, 0.06, 0.13} if (zoom, tilt) == (1, 0) else {0})
]


class Matches(NamedTuple):
    """Pairs of positions. A distance is 1 less the correlation of the best-aligned patterns."""

    own: np.ndarray
    other: np.ndarray
    distances: np.ndarray
    is_turned: np.ndarray  # whether that took a mirror or a quarter turn

    @classmethod
    def joined(cls, parts: list["Matches"]) -> "Matches":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def only(self, chosen: np.ndarray) -> "Matches":
        return Matches(*(column[chosen] for column in self))


def within(images: np.ndarray, labels: np.ndarray) -> Matches:
    """Return the matches among some sketches.

    Each is also tried against the next of its class. That follows a burst of any length, and
    shows a crowd of look-alikes to be one.
    """
    order = np.argsort(labels, kind="stable")
    following = np.roll(order, -1)[np.argsort(order)]
    patterns = patterns_of(images)
    if len(images) <= MOST_SEARCHED_THOROUGHLY:
        found = among(images, patterns, following)
    else:
        found = _as_framed(patterns, following)
    return found.only(found.own != found.other)


def patterns_of(images: np.ndarray) -> np.ndarray:
    parts = np.array_split(images, -(-len(images) // _LARGEST_BUCKET))
    return np.concatenate([sketches.patterns(sketches.details(part)) for part in parts])


def among(images: np.ndarray, patterns: np.ndarray, hints: np.ndarray | None = None) -> Matches:
    """Match sketches to patterns: a few by their outlines, and then those under every move.

    `hints` has one more pattern to try for each sketch.
    """
    turned = sketches.turned(patterns)
    outlines = sketches.outlines(turned).reshape(-1, sketches.PATTERN_LENGTH // 4)
    count, parts = min(_CANDIDATES, len(outlines)), []
    for own in np.array_split(np.arange(len(images)), -(-len(images) // _IMAGES_AT_ONCE)):
        moved = sketches.moved_patterns(sketches.details(images[own]))
        rough = np.stack(
            [(each @ outlines.T).max(0) for each in sketches.outlines(moved[:, _SCOUTS])]
        )
        candidates = np.argpartition(-rough, count - 1)[:, :count]
        if hints is not None:
            hinted = hints[own, None] + len(patterns) * np.arange(len(turned))
            candidates = np.hstack([candidates, hinted])
        turns, others = np.divmod(candidates, len(patterns))
        best = (turned[turns, others] @ moved.swapaxes(1, 2)).max(-1)
        owners = np.repeat(own, candidates.shape[1])
        parts.append(Matches(owners, others.ravel(), 1 - best.ravel(), turns.ravel() > 0))
    return Matches.joined(parts)


def _as_framed(patterns: np.ndarray, hints: np.ndarray) -> Matches:
    """Match patterns as they are: to their hints, and to the nearest in some buckets."""
    everything = np.arange(len(patterns))
    to_hints = 1 - np.einsum("ij,ij->i", patterns, patterns[hints])
    parts = [Matches(everything, hints, to_hints, np.zeros(len(hints), bool))]
    random, outlines = np.random.RandomState(0), sketches.outlines(patterns)
    for _ in range(_BUCKETINGS):
        for bucket in _buckets(outlines, everything, random):
            alike, rows = patterns[bucket] @ patterns[bucket].T, np.arange(len(bucket))
            alike[rows, rows] = -1
            for _ in range(_FEW_CANDIDATES):
                nearest = alike.argmax(1)
                distances = 1 - alike[rows, nearest]
                parts.append(Matches(bucket, bucket[nearest], distances, np.zeros_like(rows, bool)))
                alike[rows, nearest] = -1
    return Matches.joined(parts)


def _buckets(
    outlines: np.ndarray, members: np.ndarray, random: np.random.RandomState
) -> Iterator[np.ndarray]:
    """Halve the members along random directions, which seldom parts two that are alike."""
    if len(members) <= _LARGEST_BUCKET:
        yield members
        return
    along = outlines[members] @ random.standard_normal(outlines.shape[1:]).astype(np.float32)
    for half in np.array_split(members[np.argsort(along, kind="stable")], 2):
        yield from _buckets(outlines, half, random)
