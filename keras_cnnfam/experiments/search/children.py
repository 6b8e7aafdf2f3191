"""Building, training and retraining a search's candidates. It runs in a process of its own."""

import math
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import keras

from keras_cnnfam._support.errors import UnknownArgumentError, UsageError
from keras_cnnfam.data.splits.scoring import require_scored
from keras_cnnfam.experiments.runner import Fault
from keras_cnnfam.experiments.search.candidates import Candidates
from keras_cnnfam.experiments.search.problems import Bars, Vetted, digest
from keras_cnnfam.experiments.search.spaces import Request
from keras_cnnfam.formats.familiar import checksum
from keras_cnnfam.graph.measuring import measure
from keras_cnnfam.graph.outline import outline
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.tasks.registry import make_task
from keras_cnnfam.tasks.scoring import Score
from keras_cnnfam.training import seeding
from keras_cnnfam.training.job import Job
from keras_cnnfam.training.options import Options
from keras_cnnfam.training.run import Run, make_engine
from keras_cnnfam.training.run_data import sets_for
from keras_cnnfam.training.selection import merit

Chosen = Mapping[str, Any]


class Children:
    """A reward is the task's score on held-out images, negated where lower is better."""

    def __init__(self, request: Request) -> None:
        self._budget, self._engine = request.budget, make_engine(Options(**request.devices))
        if self._engine.workers > 1:
            raise UsageError("A search's workers each train alone. Unset TF_CONFIG.")
        self._candidates = Candidates(request)
        self._score = make_task(self._candidates.task).score

    def describe(self) -> dict[str, Any]:
        """Return the choices, the score, and what must not change when the search resumes."""
        candidates = self._candidates
        first = {name: values[0] for name, values in candidates.choices.items()}
        recipes = {"": candidates.full(first), "child ": candidates.child(first)}
        job = self._job(candidates.child(first, self._engine.replicas))  # or refuses its settings
        self._engine.check(job.recipe)
        require_scored(job.task.data)
        shared = {x + k: v for x, each in recipes.items() for k, v in each.settings().items()}
        return {
            "choices": candidates.choices,
            "score": asdict(self._score) | {"title": self._score.title},
            "task": candidates.task,
            "images": (len(job.train), len(job.validation or ())),
            "settings": {key: x for key, x in shared.items() if not key.endswith("data.source")}
            | {"task": candidates.task, "data": candidates.fingerprint},
        }

    def vet(self, chosen: Chosen) -> Vetted | None:
        """Measure the full network's costs. One that cannot be built goes on to fail as a trial."""
        try:
            recipe = self._candidates.full(chosen)
            seeding.seed(0)
            model, budget = self._job(recipe).build_model(), self._budget
            costs = measure(model, times=bool(budget and budget.measure == "milliseconds"))
        except UnknownArgumentError as error:
            raise Fault(UsageError(str(error))) from None
        except Exception:
            return Vetted(digest(chosen))
        if budget and costs[budget.measure] > budget.limit:
            return None
        training = {k: x for k, x in recipe.settings().items() if not k.startswith("model")}
        training["data.source"] = None
        return Vetted(digest([outline(model), checksum(model), training]), costs)

    def try_out(self, chosen: Chosen, bars: Bars) -> dict[str, Any]:
        """Train a child, and return its trial's outcome. Nothing is written, and nothing tested."""
        recipe = self._candidates.child(chosen, self._engine.replicas)
        stopper = _StopIfWeak(self._score, bars)
        with self._engine.explaining_failures(recipe):
            trainer = Run(self._engine, verbose=False).trainer(self._job(recipe), None)
            trainer.begin(False)
            kept = trainer.fit([stopper])
        if not math.isfinite(score := merit(kept, self._score)):
            raise ArithmeticError(f"Its {self._score.title} is {score}.")
        curve = [merit(row, self._score) for row in trainer.state.history]
        return {"status": stopper.status, "score": score, "curve": curve}

    def retrain(self, chosen: Chosen, out: Path) -> tuple[float, float]:
        """Run the full recipe into a run folder. Return its reward, and its score on the test."""
        run, score = Run(self._engine, True, exports=False, keeps_checkpoints=False), self._score
        task = make_task(self._candidates.task)
        metrics = run.carry_out(self.recipe(chosen), task, self._candidates.opened, out)
        kept = {f"val_{score.history_name}": metrics[f"val_{score.name}"]}
        return merit(kept, score), score.read(metrics)

    def recipe(self, chosen: Chosen) -> Recipe:
        return replace(
            self._candidates.full(chosen, self._engine.replicas), task=self._candidates.task
        )

    def _job(self, recipe: Recipe) -> Job:
        task = make_task(self._candidates.task)
        sets = sets_for(recipe, task, self._candidates.opened)
        return _ChildsJob(recipe, task, sets, self._engine.sample)


class _ChildsJob(Job):
    def note_images(self) -> None:
        """Skip this slow step, since a child is neither saved nor tested."""


class _StopIfWeak(keras.callbacks.Callback):
    def __init__(self, score: Score, bars: Bars) -> None:
        super().__init__()
        self._score, self._bars, self.status = score, bars, "done"

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        is_weak = merit(logs, self._score) < self._bars.get(epoch + 1, -math.inf)
        if is_weak and epoch + 1 < self.params["epochs"]:
            self.status, self.model.stop_training = "stopped", True
