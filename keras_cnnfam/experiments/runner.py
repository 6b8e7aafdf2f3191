"""The runner of trials under every sweep, search and study. Any number of workers may share one."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import NO_ROOM, remove
from keras_cnnfam._support.locking import try_lock

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.01, 1.0  # in seconds
_LONGEST_ERROR = 500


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
    picks: tuple[int, ...] = field(default=(), repr=False)
    key: str = field(default="", repr=False)  # Equal trials share it.
    facts: Mapping[str, Any] = field(default_factory=dict, repr=False)

    @property
    def reward(self) -> float:
        return -math.inf if self.score is None else self.score


class Fault(Exception):
    """Holds an error that any trial would meet, and that so ends the experiment."""


class Runner(ABC):
    """One worker. A subclass says which trial comes next, what it does and where it is recorded."""

    def __init__(self, folder: Path | None) -> None:
        self._locks = folder / ".locks" if folder else None
        self._first_error: Exception | None = None  # Of the failures since the last success.

    @abstractmethod
    def _has_work(self) -> bool:
        """Say whether any trial is still to end, here or in another worker."""

    @abstractmethod
    def _claim_next(self, held: ExitStack) -> Trial | None:
        """Return a trial that is ours for as long as `held` lasts, or None if others have all."""

    @abstractmethod
    def _attempt(self, trial: Trial) -> Trial:
        """Return the trial with its status and score. An exception is recorded as its failure."""

    @abstractmethod
    def _record(self, trial: Trial) -> None:
        """Store a trial that has ended."""

    def _work(self) -> None:
        pause = _SHORTEST_PAUSE
        while self._has_work():
            with ExitStack() as held:
                trial = self._claim_next(held)
                if trial is not None:
                    self._record(self._outcome(trial))
            if trial is None:
                time.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)
                continue
            pause = _SHORTEST_PAUSE
            if self._locks:
                remove(self._locks / trial.key)

    def _lock(self, key: str, held: ExitStack) -> bool:
        """Keep the folder's other workers from a trial. Without a folder there are none."""
        return self._locks is None or try_lock(self._locks / key, held)

    def _outcome(self, trial: Trial) -> Trial:
        started = time.monotonic()
        try:
            trial = self._attempt(trial)
            self._first_error = None
        except Fault as fault:
            raise fault.args[0] from None
        except Exception as error:
            if isinstance(error, OSError) and error.errno in NO_ROOM:
                raise  # A full disk would fail the other trials too.
            cause = error if isinstance(error, UsageError) else f"{type(error).__name__}: {error}"
            one_line = " ".join(str(cause).split())
            trial = replace(trial, status="failed", error=one_line[:_LONGEST_ERROR])
            self._first_error = self._first_error or error
        return replace(trial, seconds=time.monotonic() - started)
