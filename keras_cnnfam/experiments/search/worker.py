"""One worker's part in a search: take over a dead worker's trial, or else propose a new one."""

import contextlib
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from keras_cnnfam._support.errors import ExperimentFailed, UsageError
from keras_cnnfam._support.files import NO_ROOM
from keras_cnnfam.experiments.search.choices import Choices, Picks
from keras_cnnfam.experiments.search.claims import Claims
from keras_cnnfam.experiments.search.problems import Fault, Problem, Vetted
from keras_cnnfam.experiments.search.storages import using_optuna
from keras_cnnfam.experiments.search.store import Store
from keras_cnnfam.experiments.search.strategies import STRATEGIES
from keras_cnnfam.experiments.search.trials import Trial, ranked, stopping_bars

_POLL_SECONDS = 1.0
_MUTANTS_AT_A_DISTANCE = 16
_MOST_FAILURES_AT_FIRST = 20


@dataclass(frozen=True)
class Plan:
    """What the workers of a search agree on. `name` tells it from others in the same storage."""

    choices: Choices
    strategy: str
    trials: int
    seed: int
    name: str = "search"
    folder: Path | None = None
    url: str | None = None
    stops_early: bool = True


def work(plan: Plan, problem: Problem, tell: Callable[[Trial], None]) -> list[Trial]:
    """Return the trials, once all have ended. `tell` is given each that this worker ends."""
    with using_optuna():
        return _Worker(plan, problem, tell).run()


class _Worker:
    def __init__(self, plan: Plan, problem: Problem, tell: Callable[[Trial], None]) -> None:
        self._plan, self._problem, self._tell = plan, problem, tell
        self._store = Store(plan.choices, plan.name, plan.folder, plan.url)
        self._claims = Claims(self._store, plan.folder, plan.url is not None)
        self._strategy = STRATEGIES[plan.strategy](plan.choices, plan.seed)
        self._vetted: dict[Picks, Vetted | None] = {}
        self._is_exhausted = False
        self._first_error: Exception | None = None  # of this worker's latest run of failures

    def run(self) -> list[Trial]:
        while True:
            trials = self._store.trials()[: self._plan.trials]
            running = [trial for trial in trials if trial.status == "running"]
            needs_more = len(trials) < self._plan.trials and not self._is_exhausted
            if not (running or needs_more):
                self._require_a_success(trials)
                return trials
            if any(map(self._take_over, running)):
                continue
            if needs_more:
                self._start_another(trials)
            else:
                time.sleep(_POLL_SECONDS)

    def _take_over(self, trial: Trial) -> bool:
        with contextlib.ExitStack() as held:
            if is_taken := self._claims.take_over(trial, held):
                self._carry_out(trial, held)
        return is_taken

    def _start_another(self, trials: list[Trial]) -> None:
        keys, is_contested = {trial.key for trial in trials}, False
        for picks, (key, facts) in self._allowed(trials):
            with contextlib.ExitStack() as held:
                if key in keys:
                    continue
                if not self._claims.lock(key, held):
                    is_contested = True
                    continue
                now = self._store.trials()  # as vetting may have been slow
                if len(now) >= self._plan.trials or any(trial.key == key for trial in now):
                    return
                if self._store.add(picks, key, {"facts": facts, "beat": self._claims.new_beat()}):
                    trial = next(each for each in self._store.trials() if each.key == key)
                    # If two workers added the last at once, one waits for a longer search.
                    if trial.number < self._plan.trials:
                        self._carry_out(trial, held)
                return
        self._is_exhausted = not is_contested

    def _allowed(self, trials: list[Trial]) -> Iterator[tuple[Picks, Vetted]]:
        tried, refused = {trial.picks for trial in trials}, 0
        for picks in self._candidates(trials):
            if picks not in tried and picks not in self._vetted:
                self._vetted[picks] = self._problem.vet(self._plan.choices.values(picks), picks)
                refused += self._vetted[picks] is None
            if picks not in tried and (vetted := self._vetted[picks]):
                yield picks, vetted
            if refused >= self._problem.most_refused:
                warnings.warn(
                    f"{refused} in a row were ruled out, so the search ends.", stacklevel=2
                )
                return

    def _candidates(self, trials: list[Trial]) -> Iterator[Picks]:
        """Yield the strategy's; then, in case none will do, others ever further from its last."""
        # Seeded by the trial's number, so that a resumed search draws as an unbroken one.
        choices, random = self._plan.choices, np.random.default_rng([self._plan.seed, len(trials)])
        finished = [trial for trial in trials if trial.status != "running"]
        for last in self._strategy.propose(finished, random):
            yield last
        for changes in range(1, len(choices.sizes)):
            for _ in range(_MUTANTS_AT_A_DISTANCE):
                yield choices.mutated(last, random, changes)
        yield from choices.shuffled(random)

    def _carry_out(self, trial: Trial, held: contextlib.ExitStack) -> None:
        store, started = self._store, time.monotonic()
        bars = stopping_bars(store.trials()) if self._plan.stops_early else {}
        deaths = store.notes(trial).get("unfinished_starts", 0)
        store.note(trial, "unfinished_starts", deaths + 1)
        try:
            if deaths >= self._problem.most_deaths:
                raise MemoryError(f"Its process died {deaths} times, perhaps for lack of memory.")
            with self._claims.beating(trial):
                trial = self._problem.attempt(trial, bars)
        except BaseException as error:
            is_full = isinstance(error, OSError) and error.errno in NO_ROOM
            if is_full or isinstance(error, Fault) or not isinstance(error, Exception):
                store.note(trial, "unfinished_starts", deaths)
                raise (error.args[0] if isinstance(error, Fault) else error) from None
            cause = " ".join(f"{type(error).__name__}: {error}".split())[:500]
            trial = replace(trial, status="failed", error=cause)
            self._first_error = self._first_error or error
        store.finish(trial := replace(trial, seconds=time.monotonic() - started))
        held.close()
        self._claims.forget(trial)
        self._tell(trial)
        if trial.status == "failed":
            ended = [each for each in store.trials() if each.status != "running"]
            if len(ended) >= _MOST_FAILURES_AT_FIRST:
                self._require_a_success(ended)
        else:
            self._first_error = None

    def _require_a_success(self, trials: list[Trial]) -> None:
        if not trials:
            raise UsageError("Every candidate was ruled out. Loosen the budget.")
        if not ranked(trials):
            message = f"All {len(trials)} trial(s) failed, the first with {trials[0].error}"
            raise ExperimentFailed(message) from self._first_error
