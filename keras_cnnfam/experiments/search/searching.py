"""`search`: the best of a space of choices, by any objective."""

import importlib.util
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from keras_cnnfam._support.errors import UsageError, require_choice, require_int
from keras_cnnfam._support.files import PathLike
from keras_cnnfam.experiments.folder import ExperimentFolder
from keras_cnnfam.experiments.runner import Fault, Trial
from keras_cnnfam.experiments.search.choices import Choices
from keras_cnnfam.experiments.search.problems import Bars, Problem, Vetted, digest, ranked
from keras_cnnfam.experiments.search.strategies import DEFAULT_STRATEGY, STRATEGIES

Objective = Callable[[dict[str, Any]], Any]

# The objective runs in the worker's own process, so it may be what kills the worker.
_MOST_DEATHS = 3


@dataclass(frozen=True)
class Found:
    """The result of `search`.

    Attributes:
        best: The choices with the highest score.
        score: That score.
        trials: Every trial in order, each with its `choices`, `score`, `status` and any `error`.
    """

    best: dict[str, Any]
    score: float
    trials: list[Trial] = field(repr=False)


def search(
    space: Mapping[str, Sequence[Any]],
    objective: Objective,
    *,
    strategy: str = DEFAULT_STRATEGY,
    trials: int = 100,
    seed: int = 0,
    allows: Objective | None = None,
    out: PathLike | None = None,
    storage: str | None = None,
    verbose: bool = False,
) -> Found:
    """Find the choices for which `objective` is highest. It needs the extra `search`.

    No choices are tried twice, so a small space ends before `trials`. A trial that raises an
    error, or gives NaN, is recorded as failed, and the search goes on.

    Args:
        space: A list of values for each name.
        objective: Takes a dictionary of one value a name, and returns a score. It may instead yield
            scores as it goes, such as one an epoch. Weak trials are then stopped early.
        strategy: "tpe", "evolution", "controller" (NASNet's LSTM) or "random"; or for thousands of
            trials, "evolution_paper" or "controller_paper".
        trials: How many to have in all. It may grow between calls.
        seed: Seeds the strategy.
        allows: Takes such a dictionary, and returns False to rule it out. That costs no trial.
        out: A folder to keep the trials in. The same call then resumes, or joins in from another
            process.
        storage: A database's URL, to share the trials among machines. Give all the same `out`.
        verbose: Print a line for each trial.

    Returns:
        An object with the `best` choices, their `score`, and all `trials`.

    Raises:
        ExperimentFailed: If every trial fails, or the first twenty do.

    Example:
        space = {"kernel": [3, 5, 7], "width": [16, 32]}
        found = cf.search(space, lambda x: -abs(x["kernel"] * x["width"] - 100), trials=4)
        print(found.best, found.score)
    """
    check_request(strategy, trials, seed)
    from keras_cnnfam.experiments.search.worker import Plan, work

    choices = Choices(space)
    if not callable(objective) or not (allows is None or callable(allows)):
        raise UsageError("objective and allows must be functions of a dictionary of choices.")
    if storage is not None and out is None:
        raise UsageError("storage needs out too, whose name tells one search from another.")
    folder = None if out is None else ExperimentFolder(out, "search")
    name = begin(folder, choices, storage, {"strategy": strategy, "seed": seed})

    def vet(chosen: dict[str, Any]) -> Vetted | None:
        return Vetted() if allows is None or allows(chosen) else None

    def tell(trial: Trial) -> None:
        if verbose:
            outcome = trial.error or trial.score
            print(f"Trial {trial.number}, {trial.choices}: {outcome}", flush=True)

    plan = Plan(choices, strategy, trials, seed, name, folder.path if folder else None, storage)
    ended = work(plan, Problem(partial(_attempt, objective), vet, tell, most_deaths=_MOST_DEATHS))
    failed = [trial.error for trial in ended if trial.status == "failed"]
    if failed:
        message = f"{len(failed)} of {len(ended)} trials failed, the first with {failed[0]}"
        warnings.warn(message, stacklevel=2)
    best = ranked(ended)[0]
    return Found(best.choices, best.reward, ended)


def check_request(strategy: str, trials: int, seed: int) -> None:
    require_choice("strategy", strategy, STRATEGIES)
    require_int("trials", trials)
    require_int("seed", seed, minimum=0)
    if importlib.util.find_spec("optuna") is None:
        raise UsageError("A search needs Optuna: pip install 'keras-cnnfam[search]'")


def begin(
    folder: ExperimentFolder | None, choices: Choices, url: str | None, settings: Mapping[str, Any]
) -> str:
    """Record the settings, or refuse other ones. Return the search's name in its storage."""
    # As pairs, since the order of the choices matters to a strategy.
    settings = {"choices": list(choices.labels.items()), "in a database": bool(url), **settings}
    if folder:
        folder.begin(settings)
    return f"{folder.path.name}-{digest(settings)}" if folder and url else "search"


def _attempt(objective: Objective, trial: Trial, bars: Bars) -> dict[str, Any]:
    given, curve = objective(dict(trial.choices)), []
    for value in given if isinstance(given, Iterator) else [given]:
        curve.append(_as_score(value))
        if curve[-1] < bars.get(len(curve), -math.inf):
            return {"status": "stopped", "score": curve[-1], "curve": curve}
    return {"status": "done", "score": _as_score(curve[-1] if curve else None), "curve": curve}


def _as_score(value: Any) -> float:
    if not hasattr(value, "__float__"):
        message = f"The objective must return or yield a number; got {value!r:.60}."
        raise Fault(UsageError(message))
    if not math.isfinite(value):
        raise ArithmeticError(f"The objective gave {float(value)}.")
    return float(value)
