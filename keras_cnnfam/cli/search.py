"""Search for the best network or settings on your data, and retrain the best few.

Usage: cnnfam search SPACE --data PATH [--out DIR] [--strategy NAME] [--trials N]
Example: cnnfam search mobilenet --data photos/ --budget 100Mmacs --out found

SPACE is nasnet, nasnet_paper, squeezenet, mobilenet, resnext, densenet, resnet or recipe; or any
model's name, with --choose. Each trial trains a network briefly: that is a child.
The same command resumes the search, or joins it from another terminal or machine.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from keras_cnnfam._support.errors import UsageError, require_int
from keras_cnnfam._support.quantities import parse_budget
from keras_cnnfam._support.tables import printable
from keras_cnnfam.cli import flags, results
from keras_cnnfam.cli.startup import import_users_module, start_tensorflow

# A worker uses every GPU that it sees. Here, --strategy is the search's.
_DEVICES = tuple(flag for flag in flags.DEVICES if flag.name in ("precision", "tpu", "xla"))

FLAGS = (
    flags.text("data PATH", "Anything that finetune takes."),
    flags.text("out DIR", "The folder for the trials and results. Default: runs/search_SPACE."),
    flags.text("task NAME", "What to learn. Default: the task that fits the data."),
    flags.text("strategy NAME", "tpe (the default), evolution, controller or random."),
    flags.whole("trials N", "How many children in all. Default: 40. You can raise it later."),
    flags.whole("finalists N", "How many of the best to retrain in full and test. Default: 3."),
    flags.text("budget LIMIT", "Rule out networks past 1.5Mparams, 2MB, 300Mmacs or 20ms."),
    flags.several(
        "choose KEY=A,B", "Search these values of an argument or setting. Give it once a key.", []
    ),
    flags.text("recipe NAME", "The recipe for the best few. Default: 30 epochs of AdamW."),
    flags.several("child KEY=VALUE", "Like --set, for children alone. Give it once a key.", []),
    flags.switch("stop_early", "Stop weak children (the default). --nostop_early does not."),
    flags.text("storage URL", "A database that shares the trials among machines."),
    flags.whole("seed N", "Seeds the strategy. Default: 0.", 0),
    flags.SET,
    flags.SKIP,
    flags.EXCLUDE,
    *_DEVICES,
)


def run(arguments: list[str], values: flags.Values) -> None:
    from keras_cnnfam.experiments.search.searching import check_request
    from keras_cnnfam.experiments.search.spaces import Request, space_named

    names, fixed = flags.names_and_overrides(arguments, values)
    if len(names) != 1:
        raise UsageError("search takes one space, such as nasnet. See `cnnfam search --help`.")
    if len(fixed) > len(values.set) and (values.choose or values.child or not values.set):
        raise UsageError("Put --choose, --child or --set before each KEY=VALUE.")
    asked = flags.picked(values, "strategy trials finalists") | {"stops_early": values.stop_early}
    space = replace(space_named(names[0]), **{k: x for k, x in asked.items() if x is not None})
    check_request(space.strategy, space.trials, values.seed)
    require_int("--finalists", space.finalists, minimum=0)
    from keras_cnnfam.experiments.search.networks import NetworkSearch  # It needs Optuna.

    request = Request(
        space,
        **flags.picked(values, "data task recipe"),
        choices=flags.parse_lists("--choose", values.choose),
        fixed=fixed | flags.reading(values),
        for_children=flags.parse_assignments(values.child),
        budget=None if values.budget is None else parse_budget(values.budget),
        devices={flag.name: values[flag.name].value for flag in _DEVICES},
    )
    out, prepare = values.out or f"runs/search_{names[0]}", partial(_prepare, list(values.module))
    _print_results(NetworkSearch(request, out, prepare, _say).run(values.storage, values.seed), out)


def _prepare(modules: list[str]) -> None:
    start_tensorflow()
    for module in modules:
        import_users_module(module)


def _say(line: str) -> None:
    print(printable(line), flush=True)


def _print_results(done: dict[str, Any], out: str) -> None:
    from keras_cnnfam.experiments.search.report import CELLS_FILE, GENOTYPE_FILE, RECIPE_FILE

    best, name = done["best"], done["score"]["name"]
    if done["finalists"]:
        print(f"\nRetrained in full. val_{name} chose the winner; {name} is the test set's.")
        shares = (f"child_val_{name}", f"val_{name}", name) * done["score"]["is_fraction"]
        results.print_rows(done["finalists"], shares)
    if Path(out, GENOTYPE_FILE).exists():
        _say(f"Winner: trial {best['trial']}. {Path(out, GENOTYPE_FILE)}, {Path(out, CELLS_FILE)}")
    else:
        said = ", ".join(f"{key}={value}" for key, value in best["choices"].items())
        _say(f"Winner: trial {best['trial']}, with {said}.")
    results.print_files(out)
    _say(f"To train it again: cnnfam train {Path(out, RECIPE_FILE)}")
