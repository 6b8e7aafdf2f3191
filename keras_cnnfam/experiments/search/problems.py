"""What a search needs of the thing that it searches, and how it judges trials."""

import hashlib
import json
import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from keras_cnnfam.experiments.runner import Trial

# The least score that lets a trial go on, by the number of scores that it has given so far.
Bars = Mapping[int, float]

_CHECKED_AFTER = (1 / 3, 2 / 3)  # of a whole trial
_FEWEST_RIVALS = 5


class Vetted(NamedTuple):
    """A candidate that may be tried. `facts` are stored with it.

    Those with the same `key` are equal. One without a key equals no other.
    """

    key: str | None = None
    facts: Mapping[str, Any] = {}


@dataclass(frozen=True)
class Problem:
    """What to try.

    Attributes:
        attempt: Returns the fields of the trial's outcome, such as its status and score.
        vet: Takes a candidate's choices, and returns None to rule it out untried.
        tell: Is given each trial that this worker ends.
        most_refused: The candidates in a row that are ruled out before the search gives up.
        most_deaths: The workers that die on one trial before the trial is blamed.
    """

    attempt: Callable[[Trial, Bars], dict[str, Any]]
    vet: Callable[[dict[str, Any]], Vetted | None] = lambda choices: Vetted()
    tell: Callable[[Trial], None] = lambda trial: None
    most_refused: float = math.inf
    most_deaths: float = math.inf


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


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
