"""A search space. Strategies see only picks: the position of each value in its list."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from keras_cnnfam._support.errors import UsageError

Picks = tuple[int, ...]

_MOST_VALUES = 10_000  # of one choice
_MOST_LISTED, _DRAWS_OF_A_LARGER = 100_000, 10_000


class Choices:
    """Named lists of values. `labels` has their text, which is what gets stored."""

    def __init__(self, space: Mapping[str, Sequence[Any]]) -> None:
        if not isinstance(space, Mapping) or not space or not all(type(k) is str for k in space):
            raise UsageError(f"A space is a dictionary of names to lists of values; got {space!r}.")
        labelled = {name: _by_label(name, values) for name, values in space.items()}
        self.labels = {name: list(each) for name, each in labelled.items()}
        self._values = {name: list(each.values()) for name, each in labelled.items()}
        self.sizes = tuple(map(len, labelled.values()))

    def values(self, picks: Picks) -> dict[str, Any]:
        return _picked(self._values, picks)

    def labels_of(self, picks: Picks) -> dict[str, str]:
        return _picked(self.labels, picks)

    def picks_of(self, labels: Mapping[str, str]) -> Picks:
        return tuple(each.index(labels[name]) for name, each in self.labels.items())

    def shuffled(self, random: np.random.Generator) -> Iterator[Picks]:
        """Yield every combination in a random order; or of a large space, many random ones."""
        if (count := math.prod(self.sizes)) > _MOST_LISTED:
            for _ in range(_DRAWS_OF_A_LARGER):
                yield tuple(random.integers(self.sizes).tolist())
            return
        for index in random.permutation(count):
            yield tuple(
                int(index) // math.prod(self.sizes[:at]) % size
                for at, size in enumerate(self.sizes)
            )

    def mutated(self, picks: Picks, random: np.random.Generator, changes: int = 1) -> Picks:
        """Return the picks, with so many of them changed to another value."""
        changed, free = list(picks), np.flatnonzero(np.array(self.sizes) > 1)
        for at in random.permutation(free)[:changes]:
            changed[at] = (changed[at] + int(random.integers(1, self.sizes[at]))) % self.sizes[at]
        return tuple(changed)


def _picked(lists: Mapping[str, list[Any]], picks: Picks) -> dict[str, Any]:
    return {name: each[pick] for (name, each), pick in zip(lists.items(), picks, strict=True)}


def _by_label(name: str, values: Any) -> dict[str, Any]:
    """Return a choice's values by the labels that are stored for them.

    A set is refused, since its order may differ in the next process.
    """
    values = values.tolist() if isinstance(values, np.ndarray) else values
    if isinstance(values, str | bytes) or not isinstance(values, Sequence) or not values:
        raise UsageError(f"{name} needs a list of values to choose from; got {values!r}.")
    if len(values) > _MOST_VALUES:
        raise UsageError(f"{name} has {len(values):,} values, past the limit of {_MOST_VALUES:,}.")
    return {_label(value, at): value for at, value in enumerate(values)}


def _label(value: Any, position: int) -> str:
    try:
        return json.dumps(value.item() if isinstance(value, np.generic) else value)
    except (TypeError, ValueError):  # an object, whose text may hold its address
        return f"{getattr(value, '__name__', type(value).__name__)} #{position}"
