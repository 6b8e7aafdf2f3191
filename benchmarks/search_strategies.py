"""Each search strategy's regret on NAS-Bench-Macro (Su et al. 2021), a table of trained networks.

python benchmarks/search_strategies.py nas_bench_macro.csv [--capped]

The file has the columns arch, acc1, acc2, acc3 and flops. Regret is the mean accuracy of the best
network, less that of the one that the search chose. With --capped, networks past 50M multiply-adds
are ruled out, and the reward is one of the three trainings, drawn at random.
"""

import csv
import statistics
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags

import keras_cnnfam as cf
from keras_cnnfam._support.tables import format_table

CAPPED = flags.DEFINE_bool("capped", False, "Cap the cost, and make the rewards noisy.")
SEEDS = flags.DEFINE_integer("seeds", 100, "Searches with each strategy.")
FIRST_SEED = flags.DEFINE_integer(
    "first_seed", 0, "To try settings on other seeds than the reported ones."
)
STRATEGIES = flags.DEFINE_list(
    "strategies", "random,evolution,tpe,controller,controller_paper", "Which to run."
)

_SPACE = {f"layer{number}": ["0", "1", "2"] for number in range(1, 9)}
_TRIALS, _CAP = (100, 300), 50e6


def regrets(table: dict[str, list[float]], strategy: str, seed: int) -> list[float]:
    """`table` has the three accuracies of each network that is allowed."""
    random = np.random.default_rng(seed)

    def runs(choices: dict[str, Any]) -> list[float]:
        return table.get("".join(choices.values()), [])

    def reward(choices: dict[str, Any]) -> float:
        return random.choice(runs(choices)) if CAPPED.value else statistics.fmean(runs(choices))

    found = cf.search(_SPACE, reward, strategy=strategy, trials=_TRIALS[-1], seed=seed, allows=runs)
    chosen = (max(found.trials[:count], key=lambda x: x.reward).choices for count in _TRIALS)
    best = max(map(statistics.fmean, table.values()))
    return [best - statistics.fmean(runs(choices)) for choices in chosen]


def main(arguments: list[str]) -> None:
    with Path(arguments[1]).open(newline="") as file:
        allowed = [x for x in csv.DictReader(file) if not CAPPED.value or float(x["flops"]) <= _CAP]
    table = {row["arch"]: [float(row[f"acc{run}"]) for run in "123"] for row in allowed}
    seeds, rows = range(FIRST_SEED.value, FIRST_SEED.value + SEEDS.value), []
    for strategy in STRATEGIES.value:
        each = np.array([regrets(table, strategy, seed) for seed in seeds]).T
        errors = each.std(1, ddof=1) / len(seeds) ** 0.5
        rows.append([strategy, *map("{:.3f} ({:.3f})".format, each.mean(1), errors)])
    print(format_table(["", *(f"Regret at {count}" for count in _TRIALS)], rows, range(1, 3)))


if __name__ == "__main__":
    app.run(main)
