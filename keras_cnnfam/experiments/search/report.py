"""What a search for a network prints, and the table, plots and settings that it leaves."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from keras_cnnfam._support.files import replacing, write_json
from keras_cnnfam._support.quantities import AXES, Budget
from keras_cnnfam.experiments.folder import ExperimentFolder, Results, describe
from keras_cnnfam.experiments.runner import Trial
from keras_cnnfam.experiments.search.cell_drawing import draw_cells
from keras_cnnfam.experiments.sweeps.frontier import pareto_front
from keras_cnnfam.recipes.reading import show
from keras_cnnfam.recipes.schema import Recipe

RECIPE_FILE, ARGUMENTS_FILE = "best_recipe.txt", "best_arguments.json"
GENOTYPE_FILE, CELLS_FILE = "genotype.json", "cells.png"

_MOST_CHOICES_SAID = 8
_MARKERS = {"done": ("o", "C0", "trained"), "stopped": ("x", "grey", "stopped early")}


class Report:
    """`score` has the fields and title of the task's `Score`."""

    def __init__(self, score: Mapping[str, Any], budget: Budget | None) -> None:
        self._score, self._budget = score, budget
        self._sign = 1 if score["higher_is_better"] else -1
        self._held_out = f"val_{score['name']}"

    def describe(self, trial: Trial) -> str:
        lead = f"Trial {trial.number}"
        if len(trial.choices) <= _MOST_CHOICES_SAID:
            lead += f" ({describe(trial.choices)})"
        if trial.score is None:
            return f"{lead} failed: {trial.error}"
        style = ".2%" if self._score["is_fraction"] else ".4g"
        line = f"{lead}: held-out {self._score['title']} {self._signed(trial):{style}}"
        if trial.status == "stopped":
            line += f", stopped after epoch {len(trial.curve)}"
        if trial.facts:
            line += f", {trial.facts['macs'] / 1e6:,.1f}M multiply-adds"
        return f"{line}, {trial.seconds:.0f} s"

    def write(
        self,
        folder: ExperimentFolder,
        trials: Sequence[Trial],
        finals: Sequence[Trial],
        winner: Trial,
        recipe: Recipe,
    ) -> Results:
        with replacing(folder.path / RECIPE_FILE) as draft:
            draft.write_text(show(recipe) + "\n", "utf-8")
        write_json(folder.path / ARGUMENTS_FILE, recipe.model_args)
        if genotype := recipe.model_args.get("backbone_args", recipe.model_args).get("genotype"):
            write_json(folder.path / GENOTYPE_FILE, genotype)
            with replacing(folder.path / CELLS_FILE) as draft:
                draw_cells(genotype).savefig(draft, dpi=110)
        ordered = sorted(finals, key=lambda final: -final.reward)
        finalists = [self._final_row(trials[each.choices["trial"]], each) for each in ordered]
        results = {
            "score": dict(self._score),
            "best": {"trial": winner.number, "model": recipe.model, "choices": winner.choices},
            "finalists": finalists,
            "rows": list(map(self._row, trials)),
        }
        return folder.finish(results, self._plot(trials, winner))

    def _row(self, trial: Trial) -> dict[str, Any]:
        row = {"trial": trial.number, "status": trial.status, self._held_out: self._signed(trial)}
        spent = {"epochs_run": len(trial.curve), "seconds": round(trial.seconds, 1)}
        return row | {**trial.facts, **spent, **trial.choices, "error": trial.error}

    def _final_row(self, child: Trial, final: Trial) -> dict[str, Any]:
        row: Results = {"trial": child.number, f"child_{self._held_out}": self._signed(child)}
        row |= {self._held_out: self._signed(final), self._score["name"]: final.facts.get("test")}
        row |= {**child.facts, "run": final.facts.get("run")}
        return row | ({"error": final.error} if final.error else {})

    def _signed(self, trial: Trial) -> float | None:
        return None if trial.score is None else self._sign * trial.score

    def _plot(self, trials: Sequence[Trial], winner: Trial) -> Figure:
        figure = Figure(figsize=(11, 4.2), layout="constrained")
        progress, costs = figure.subplots(1, 2, sharey=True)
        cost = self._budget.measure if self._budget else "macs"
        (name, unit), scale = AXES[cost], self._sign * (100 if self._score["is_fraction"] else 1)

        def against_cost(chosen: Sequence[Trial]) -> tuple[list[float], list[float]]:
            known = [trial for trial in chosen if cost in trial.facts]
            return [x.facts[cost] / unit for x in known], [scale * x.reward for x in known]

        for status, (marker, colour, label) in _MARKERS.items():
            if own := [trial for trial in trials if trial.status == status]:
                places = [x.number for x in own], [scale * x.reward for x in own]
                progress.plot(*places, marker, color=colour, label=label)
                costs.plot(*against_cost(own), marker, color=colour)
        done = [trial for trial in trials if trial.status == "done"]
        bests = [scale * x for x in itertools.accumulate((x.reward for x in done), max)]
        numbers = [trial.number for trial in (*done, trials[-1])]
        progress.step(numbers, bests + bests[-1:], "C1", where="post", label="best so far")
        done = [trial for trial in done if cost in trial.facts]
        front = [done[at] for at in pareto_front([(x.facts[cost], x.reward) for x in done])]
        costs.plot(*against_cost(front), "C1", label="Pareto front")
        costs.plot(*against_cost([winner]), "o", ms=14, mfc="none", c="firebrick", label="winner")
        if self._budget:
            costs.axvline(self._budget.limit / unit, linestyle=":", color="black", label="budget")
        title = f"child's held-out {self._score['title']}" + ", %" * self._score["is_fraction"]
        progress.set(xlabel="trial", ylabel=title)
        progress.xaxis.set_major_locator(MaxNLocator(integer=True))
        costs.set(xlabel=f"{name}, of the full network")
        for axes in (progress, costs):
            axes.grid(alpha=0.3)
            axes.legend(fontsize=8)
        return figure
