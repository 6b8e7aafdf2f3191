"""List the models, the detectors, the pretrained weights or the recipes.

Usage: cnnfam list [models|detectors|weights|recipes] [--budget LIMIT] [--min_top1 PERCENT]
Example: cnnfam list weights --budget 50ms --min_top1 75 --sort top1

ImageNet accuracies are the publishers'. Milliseconds are for one image on our machine, not yours.
"""

from collections.abc import Iterable

from keras_cnnfam._support.errors import (
    UsageError,
    describe_unknown,
    require_choice,
    require_number,
)
from keras_cnnfam._support.quantities import MEASURES, parse_budget
from keras_cnnfam._support.tables import format_table
from keras_cnnfam.cli import flags
from keras_cnnfam.recipes import get_recipe, list_recipes
from keras_cnnfam.zoo.catalogue import records
from keras_cnnfam.zoo.detector_weights import DETECTOR_RECORDS
from keras_cnnfam.zoo.listing import Entry, of_model, of_weights
from keras_cnnfam.zoo.reproduced import LICENCE, shipped
from keras_cnnfam.zoo.variants import DETECTORS, VARIANTS

FLAGS = (
    flags.text("match TEXT", "Keep the names that contain this, such as resnet.", ""),
    flags.several(
        "budget LIMIT", "Keep what fits 5Mparams, 20MB, 600Mmacs or 50ms. Give it once a limit.", []
    ),
    flags.number("min_top1 PERCENT", "Keep what has weights of at least this ImageNet accuracy."),
    flags.text("sort NAME", "Put the best first, by top1, params, macs or milliseconds."),
)
_COSTS = ("Input", "Parameters", "MMAC")


def run(arguments: list[str], values: flags.Values) -> None:
    tables = {"models": _models, "detectors": _detectors, "weights": _weights, "recipes": _recipes}
    subject = " ".join(arguments) or "models"
    if subject not in tables:
        raise UsageError(describe_unknown("list", subject, tables))
    table = tables[subject](values)
    print(table if "\n" in table else f"No {subject} are known to fit.")


def _chosen(entries: Iterable[Entry], values: flags.Values) -> list[Entry]:
    """Return the entries that pass the flags. One that lacks a figure fails a limit on it."""
    kept = [each for each in entries if values.match.lower() in each.name]
    for measure, limit in map(parse_budget, values.budget):
        kept = [each for each in kept if (cost := getattr(each, measure)) and cost <= limit]
    if values.min_top1 is not None:
        require_number("--min_top1, a percentage,", values.min_top1, at_least=1, at_most=100)
        kept = [each for each in kept if each.top1 and each.top1 >= values.min_top1]
    if values.sort is not None:
        require_choice("--sort", values.sort, ("top1", *MEASURES))
        sign = -1 if values.sort == "top1" else 1
        kept.sort(key=lambda each: sign * (getattr(each, values.sort) or 0) or float("inf"))
    return kept


def _costs(entry: Entry) -> tuple[str, ...]:
    counts = (f"{entry.params:,}", f"{entry.macs / 1e6:,.1f}") if entry.macs else ("", "")
    return entry.name, str(entry.size), *counts


def _figure(value: float | None, unit: str = "") -> str:
    return "" if value is None else f"{value:.1f}{unit}"


def _models(values: flags.Values) -> str:
    rows = [
        (
            *_costs(x),
            _figure(x.milliseconds),
            _figure(x.top1, "%"),
            VARIANTS[x.name].describe_error(),
        )
        for x in _chosen(map(of_model, VARIANTS.values()), values)
    ]
    headers = ("Model", *_COSTS, "ms", "Best weights' top-1", "Paper's top-1 error")
    return format_table(headers, rows, numeric=range(1, 6))


def _detectors(values: flags.Values) -> str:
    weights = {
        each.model: f"{each.name}: AP {each.published_ap:g}, licence {each.licence}"
        for each in DETECTOR_RECORDS.values()
    }
    entries = _chosen(map(of_model, DETECTORS.values()), values)
    rows = [(*_costs(each), weights.get(each.name, "")) for each in entries]
    headers = ("Detector, of 20 classes", *_COSTS, "Weights, as published")
    return format_table(headers, rows, numeric=range(1, 4))


def _weights(values: flags.Values) -> str:
    known = records()
    rows = [
        (
            *_costs(x),
            _figure(x.milliseconds),
            known[x.name].describe_published(),
            known[x.name].licence,
        )
        for x in _chosen(map(of_weights, known.values()), values)
    ]
    headers = ("Weights", *_COSTS, "ms", "Published ImageNet top-1", "Licence")
    tables = [format_table(headers, rows, numeric=range(1, 5)), _shipped_weights(values)]
    return "\n\n".join(table for table in tables if "\n" in table)


def _shipped_weights(values: flags.Values) -> str:
    known = shipped()
    entries = [of_model(VARIANTS[run.model])._replace(name=name) for name, run in known.items()]
    rows = [
        (*_costs(x), _figure(100 - known[x.name].error, "%"), LICENCE)
        for x in _chosen(entries, values)
    ]
    headers = ("In the package", *_COSTS, "Our CIFAR-10 top-1", "Licence")
    return format_table(headers, rows, numeric=range(1, 5))


def _recipes(values: flags.Values) -> str:
    if values.budget or values.min_top1 is not None or values.sort:
        raise UsageError("Recipes have no cost or accuracy to choose by. Use --match.")
    rows = [
        (
            recipe.name,
            f"{recipe.epochs} epochs" if recipe.epochs else f"{recipe.steps:,} steps",
            str(recipe.batch_size),
            recipe.source,
        )
        for recipe in map(get_recipe, list_recipes())
        if values.match.lower() in recipe.name
    ]
    return format_table(("Recipe", "Length", "Batch", "Source"), rows, numeric=range(1, 3))
