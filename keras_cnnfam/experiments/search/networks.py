"""A search for a network: short children, then the best few in full, then the report."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from keras_cnnfam.experiments.folder import ExperimentFolder, Results
from keras_cnnfam.experiments.search.choices import Choices, Picks
from keras_cnnfam.experiments.search.isolation import Isolated
from keras_cnnfam.experiments.search.problems import Fault, Problem, Vetted, digest
from keras_cnnfam.experiments.search.report import Report
from keras_cnnfam.experiments.search.searching import begin
from keras_cnnfam.experiments.search.spaces import Request
from keras_cnnfam.experiments.search.trials import Bars, Trial, ranked
from keras_cnnfam.experiments.search.worker import Plan, work

Say = Callable[[str], None]


@dataclass(frozen=True)
class _Opener:
    """Makes `Children` in their own process, once `prepare` has started the backend there."""

    request: Request
    prepare: Callable[[], None]

    def __call__(self) -> Any:
        self.prepare()
        from keras_cnnfam.experiments.search.children import Children

        return Children(self.request)


class _Children(Problem):
    most_refused = 100

    def __init__(self, trainer: Isolated, say: Say) -> None:
        self._trainer, self._say = trainer, say

    def vet(self, choices: dict[str, Any], picks: Picks) -> Vetted | None:
        try:
            vetted = self._trainer.call("vet", choices)
        except (MemoryError, ChildProcessError):
            return super().vet(choices, picks)  # to fail as a trial
        if vetted is None:
            self._say("A candidate is past the budget, and is not trained.")
        return vetted

    def attempt(self, trial: Trial, bars: Bars) -> Trial:
        return replace(trial, **self._trainer.call("try_out", trial.choices, bars))


class _Finals(Problem):
    """Its one choice is which child to retrain, so that workers share these as they do trials."""

    def __init__(self, trainer: Isolated, trials: list[Trial], folder: Path, say: Say) -> None:
        self._trainer, self._trials, self._folder, self._say = trainer, trials, folder, say

    def attempt(self, trial: Trial, bars: Bars) -> Trial:
        child = self._trials[trial.choices["trial"]]
        run = Path("finalists", f"trial-{child.number}")
        self._say(f"Retraining trial {child.number} in full, in {self._folder / run}")
        done = self._trainer.call("retrain", child.choices, self._folder / run)
        facts = {"test": done["test"], "run": run.as_posix()}
        return replace(trial, status="done", score=done["reward"], facts=facts)


def search_networks(
    request: Request, out: str, url: str | None, seed: int, prepare: Callable[[], None], say: Say
) -> Results:
    """Do this worker's part, wait for the others', and write the results into `out`."""
    folder = ExperimentFolder(out, "search")
    with contextlib.closing(Isolated(_Opener(request, prepare))) as trainer:
        try:
            return _search(trainer, request, folder, url, seed, say)
        except Fault as fault:
            raise fault.args[0] from None


def _search(
    trainer: Isolated,
    request: Request,
    folder: ExperimentFolder,
    url: str | None,
    seed: int,
    say: Say,
) -> Results:
    space, known = request.space, trainer.call("describe")
    choices, report = Choices(known["choices"]), Report(known["score"], request.budget)
    trainer.call("vet", choices.values((0,) * len(choices.sizes)))  # refuses a misspelt argument
    settings = {"strategy": space.strategy, "strategy seed": seed, "budget": request.budget}
    name = begin(folder, choices, url, known["settings"] | settings)
    say(f"Task: {known['task']}. {space.trials:,} trials by {space.strategy}.")
    say("A child learns from {:,} images, and is scored on {:,} others.".format(*known["images"]))
    plan = Plan(
        choices, space.strategy, space.trials, seed, name, folder.path, url, space.stops_early
    )
    trials = work(plan, _Children(trainer, say), lambda trial: say(report.describe(trial)))

    best, finals = ranked(trials)[: space.finalists], []
    if best:
        numbers = sorted(trial.number for trial in best)
        own: Any = {"name": f"{name}-finals-{digest(numbers)}", "trials": len(best)}
        plan = replace(plan, choices=Choices({"trial": numbers}), strategy="random", **own)
        finals = work(plan, _Finals(trainer, trials, folder.path, say), lambda trial: None)
    winner = trials[ranked(finals)[0].choices["trial"]] if finals else ranked(trials)[0]
    return report.write(folder, trials, finals, winner, trainer.call("recipe", winner.choices))
