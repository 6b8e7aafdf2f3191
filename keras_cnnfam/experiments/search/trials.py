"""What a search records of each thing that it tries."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from keras_cnnfam.experiments.search.choices import Picks

# The least score that lets a trial go on, by the number of scores that it has given so far.
Bars = Mapping[int, float]

_CHECKED_AFTER = (1 / 3, 2 / 3)  # of a whole trial
_FEWEST_RIVALS = 5


@dataclass(frozen=True)
class Trial:
    """One set of choices, and what came of it.

    Attributes:
        number: Its place in the search, from 0.
        choices: The value of each name in the space.
        status: "done"; "stopped", if it was too weak to finish; "failed"; or "running".
        score: What the objective gave, or None if it failed.
        curve: The scores on the way, from an objective that yields them.
        error: Why it failed.
        seconds: How long it took.
    """

    number: int
    choices: dict[str, Any]
    status: str = "running"
    score: float | None = None
    curve: Sequence[float] = field(default=(), repr=False)
    error: str | None = None
    seconds: float = field(default=0.0, compare=False, repr=False)
    picks: Picks = field(default=(), repr=False)
    key: str = field(default="", repr=False)  # which equal trials share
    facts: Mapping[str, Any] = field(default_factory=dict, repr=False)

    @property
    def reward(self) -> float:
        return -math.inf if self.score is None else self.score


def ranked(trials: Sequence[Trial]) -> list[Trial]:
    """Return those that are done, best first. Of a tie, the earlier leads."""
    return sorted((each for each in trials if each.status == "done"), key=lambda x: -x.reward)


def stopping_bars(trials: Sequence[Trial]) -> Bars:
    """Return the scores below which a trial stops early.

    A third and two thirds of the way, a trial must equal the median of those that got there.
    """
    lengths = [len(each.curve) for each in trials if each.status == "done"]
    length, bars = statistics.median_low(lengths or [0]), {}
    for step in {math.ceil(share * length) for share in _CHECKED_AFTER} - {length}:
        rivals = [each.curve[step - 1] for each in trials if len(each.curve) >= step]
        if len(rivals) >= _FEWEST_RIVALS:
            bars[step] = statistics.median(rivals)
    return bars
