"""A search for a network: short children, then the best few in full, then the report."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from keras_cnnfam.experiments.folder import ExperimentFolder, Results
from keras_cnnfam.experiments.runner import Fault, Trial
from keras_cnnfam.experiments.search.choices import Choices
from keras_cnnfam.experiments.search.isolation import Isolated
from keras_cnnfam.experiments.search.problems import Bars, Problem, Vetted, digest, ranked
from keras_cnnfam.experiments.search.report import Report
from keras_cnnfam.experiments.search.searching import begin
from keras_cnnfam.experiments.search.spaces import Request
from keras_cnnfam.experiments.search.worker import Plan, work

_MOST_REFUSED = 100


class NetworkSearch:
    """`prepare` starts the backend, in the process that trains. `say` prints a line."""

    def __init__(
        self, request: Request, out: str, prepare: Callable[[], None], say: Callable[[str], None]
    ) -> None:
        self._request, self._say = request, say
        self._folder = ExperimentFolder(out, "search")
        self._children = Isolated(partial(_open_children, request, prepare))

    def run(self, url: str | None, seed: int) -> Results:
        """Do this worker's part, wait for the others', and write the results."""
        with contextlib.closing(self._children):
            try:
                return self._search(url, seed)
            except Fault as fault:
                raise fault.args[0] from None

    def _search(self, url: str | None, seed: int) -> Results:
        space, budget, folder = self._request.space, self._request.budget, self._folder
        known = self._children.call("describe")
        choices, report = Choices(known["choices"]), Report(known["score"], budget)
        # This refuses a misspelt argument before anything is written.
        self._children.call("vet", choices.values((0,) * len(choices.sizes)))
        settings = {"strategy": space.strategy, "strategy seed": seed, "budget": budget}
        name = begin(folder, choices, url, known["settings"] | settings)
        learnt, held_out = known["images"]
        self._say(f"Task: {known['task']}. {space.trials:,} trials by {space.strategy}.")
        self._say(f"A child learns from {learnt:,} images, and is scored on {held_out:,} others.")
        plan = Plan(
            choices, space.strategy, space.trials, seed, name, folder.path, url, space.stops_early
        )
        problem = Problem(
            attempt=lambda trial, bars: self._children.call("try_out", trial.choices, bars),
            vet=self._vet,
            tell=lambda trial: self._say(report.describe(trial)),
            most_refused=_MOST_REFUSED,
        )
        trials = work(plan, problem)
        finals = self._retrain_best(trials, plan) if space.finalists else []
        winner = trials[ranked(finals)[0].choices["trial"]] if finals else ranked(trials)[0]
        recipe = self._children.call("recipe", winner.choices)
        return report.write(folder, trials, finals, winner, recipe)

    def _vet(self, choices: dict[str, Any]) -> Vetted | None:
        try:
            vetted = self._children.call("vet", choices)
        except (MemoryError, ChildProcessError):
            return Vetted()  # It goes on to fail as a trial.
        if vetted is None:
            self._say("A candidate is past the budget, and is not trained.")
        return vetted

    def _retrain_best(self, trials: list[Trial], plan: Plan) -> list[Trial]:
        """Run a second search, whose one choice is the child, so that workers share these too."""

        def retrain(final: Trial, bars: Bars) -> dict[str, Any]:
            child = trials[final.choices["trial"]]
            run = Path("finalists", f"trial-{child.number}")
            self._say(f"Retraining trial {child.number} in full, in {self._folder.path / run}")
            score, test = self._children.call("retrain", child.choices, self._folder.path / run)
            facts = {"test": test, "run": run.as_posix()}
            return {"status": "done", "score": score, "facts": facts}

        best = sorted(trial.number for trial in ranked(trials)[: self._request.space.finalists])
        name, choices = f"{plan.name}-finals-{digest(best)}", Choices({"trial": best})
        plan = replace(plan, name=name, choices=choices, strategy="random", trials=len(best))
        return work(plan, Problem(retrain))


def _open_children(request: Request, prepare: Callable[[], None]) -> Any:
    prepare()
    from keras_cnnfam.experiments.search.children import Children

    return Children(request)
