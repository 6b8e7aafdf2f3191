"""One worker's part in a search: take over a dead worker's trial, or else propose a new one."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from keras_cnnfam._support.errors import ExperimentFailed, UsageError
from keras_cnnfam.experiments.runner import Runner, Trial
from keras_cnnfam.experiments.search.choices import Choices, Picks
from keras_cnnfam.experiments.search.problems import Problem, Vetted, digest, ranked, stopping_bars
from keras_cnnfam.experiments.search.storages import using_optuna
from keras_cnnfam.experiments.search.store import Store
from keras_cnnfam.experiments.search.strategies import STRATEGIES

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


def work(plan: Plan, problem: Problem) -> list[Trial]:
    """Do this worker's part, and return the trials once all have ended."""
    with using_optuna():
        return _Worker(plan, problem).run()


class _Worker(Runner):
    def __init__(self, plan: Plan, problem: Problem) -> None:
        super().__init__(plan.folder)
        self._plan, self._problem = plan, problem
        self._store = Store(plan.choices, plan.name, plan.folder, plan.url)
        self._strategy = STRATEGIES[plan.strategy](plan.choices, plan.seed)
        self._vetted: dict[Picks, Vetted | None] = {}
        self._trials: list[Trial] = []
        self._is_exhausted = False
        self._deaths = 0  # Of earlier workers, on the trial in hand.

    def run(self) -> list[Trial]:
        self._work()
        self._require_a_success(self._trials)
        return self._trials

    def _has_work(self) -> bool:
        self._trials = self._store.refresh()[: self._plan.trials]
        return self._needs_more() or any(trial.status == "running" for trial in self._trials)

    def _needs_more(self) -> bool:
        return len(self._trials) < self._plan.trials and not self._is_exhausted

    def _claim_next(self, held: ExitStack) -> Trial | None:
        trial = self._take_over(held)
        if trial is None and self._needs_more():
            trial = self._start_another(held)
        if trial is not None:
            # The count is put back on leaving, which only a killed worker fails to do.
            self._deaths = self._store.notes(trial).get("unfinished_starts", 0)
            self._store.note(trial, "unfinished_starts", self._deaths + 1)
            held.callback(self._store.note, trial, "unfinished_starts", self._deaths)
            if self._plan.url:
                self._store.lease(trial).keep(held)
        return trial

    def _take_over(self, held: ExitStack) -> Trial | None:
        """Claim a running trial whose worker has died, if there is one."""
        store = self._store
        for trial in self._trials:
            is_loose = trial.status == "running" and store.may_be_abandoned(trial)
            if is_loose and self._lock(trial.key, held):
                is_ours = not self._plan.url or store.lease(trial).take()
                if is_ours and store.refresh()[trial.number].status == "running":
                    return trial
                held.close()
        return None

    def _start_another(self, held: ExitStack) -> Trial | None:
        keys, is_contested = {trial.key for trial in self._trials}, False
        for picks, vetted in self._allowed():
            key = vetted.key or digest(picks)
            if key in keys:
                continue
            if not self._lock(key, held):
                is_contested = True
                continue
            # Vetting may have been slow, and other workers busy meanwhile.
            if len(self._store.refresh()) >= self._plan.trials or key in self._store.trials:
                return None
            trial = self._store.add(picks, key, vetted.facts)
            # If two workers added the last at once, one waits for a longer search.
            return trial if trial and trial.number < self._plan.trials else None
        self._is_exhausted = not is_contested
        return None

    def _allowed(self) -> Iterator[tuple[Picks, Vetted]]:
        tried, refused = {trial.picks for trial in self._trials}, 0
        for picks in self._candidates():
            if picks in tried:
                continue
            is_new = picks not in self._vetted
            if is_new:
                self._vetted[picks] = self._problem.vet(self._plan.choices.values(picks))
            vetted = self._vetted[picks]
            if vetted is not None:
                yield picks, vetted
            elif is_new:
                refused += 1
            if refused >= self._problem.most_refused:
                message = f"{refused} in a row were ruled out, so the search ends."
                warnings.warn(message, stacklevel=2)
                return

    def _candidates(self) -> Iterator[Picks]:
        """Yield the strategy's; then, in case none will do, others ever further from its last."""
        # Seeded by the trial's number, so that a resumed search draws as an unbroken one.
        random = np.random.default_rng([self._plan.seed, len(self._trials)])
        finished = [trial for trial in self._trials if trial.status != "running"]
        for last in self._strategy.propose(finished, random):
            yield last
        for changes in range(1, len(self._plan.choices.sizes)):
            for _ in range(_MUTANTS_AT_A_DISTANCE):
                yield self._plan.choices.mutated(last, random, changes)
        yield from self._plan.choices.shuffled(random)

    def _attempt(self, trial: Trial) -> Trial:
        if self._deaths >= self._problem.most_deaths:
            raise MemoryError(f"Its process died {self._deaths} times, perhaps for lack of memory.")
        bars = stopping_bars(list(self._store.trials.values())) if self._plan.stops_early else {}
        return replace(trial, **self._problem.attempt(trial, bars))

    def _record(self, trial: Trial) -> None:
        self._store.finish(trial)
        ended = [each for each in self._store.refresh() if each.status != "running"]
        self._problem.tell(trial)
        if trial.status == "failed" and len(ended) >= _MOST_FAILURES_AT_FIRST:
            self._require_a_success(ended)

    def _require_a_success(self, trials: list[Trial]) -> None:
        if not trials:
            raise UsageError("Every candidate was ruled out. Loosen the budget.")
        if not ranked(trials):
            message = f"All {len(trials)} trial(s) failed, the first with {trials[0].error}"
            raise ExperimentFailed(message) from self._first_error
