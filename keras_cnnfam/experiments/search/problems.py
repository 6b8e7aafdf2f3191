"""What a worker needs of the thing that it searches."""

import hashlib
import json
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.experiments.search.choices import Picks
from keras_cnnfam.experiments.search.trials import Bars, Trial

Objective = Callable[[dict[str, Any]], Any]


class Vetted(NamedTuple):
    """A candidate that may be tried. Those with one `key` are equal. `facts` are stored with it."""

    key: str
    facts: dict[str, Any]


class Fault(Exception):
    """Holds an error that any trial would meet, and that so ends the search."""


class Problem(ABC):
    most_refused = math.inf  # candidates in a row, before the search gives up
    most_deaths = math.inf  # of workers on one trial, before the trial is blamed

    def vet(self, choices: dict[str, Any], picks: Picks) -> Vetted | None:
        """Return None to rule a candidate out untried."""
        return Vetted(digest(picks), {})

    @abstractmethod
    def attempt(self, trial: Trial, bars: Bars) -> Trial:
        """Return the trial with its status and score. An exception is recorded as its failure."""


class UsersObjective(Problem):
    most_deaths = 3  # as it runs in the worker's own process

    def __init__(self, objective: Objective, allows: Objective | None) -> None:
        if not callable(objective) or not (allows is None or callable(allows)):
            raise UsageError("objective and allows must be functions of a dictionary of choices.")
        self._objective, self._allows = objective, allows

    def vet(self, choices: dict[str, Any], picks: Picks) -> Vetted | None:
        return super().vet(choices, picks) if not self._allows or self._allows(choices) else None

    def attempt(self, trial: Trial, bars: Bars) -> Trial:
        given, curve = self._objective(dict(trial.choices)), []
        for value in given if isinstance(given, Iterator) else [given]:
            curve.append(score := _as_score(value))
            if score < bars.get(len(curve), -math.inf):
                return replace(trial, status="stopped", score=score, curve=curve)
        return replace(
            trial, status="done", score=_as_score(curve[-1] if curve else None), curve=curve
        )


def _as_score(value: Any) -> float:
    if not hasattr(value, "__float__"):
        raise Fault(UsageError(f"The objective must return or yield a number; got {value!r:.60}."))
    if not math.isfinite(score := float(value)):
        raise ArithmeticError(f"The objective gave {score}.")
    return score


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
