"""List the models, the detectors, the pretrained weights or the recipes.

Usage: cnnfam list [models|detectors|weights|recipes]
Example: cnnfam list recipes
"""

from keras_cnnfam._support.errors import UsageError, describe_unknown
from keras_cnnfam._support.tables import format_table
from keras_cnnfam.cli import flags
from keras_cnnfam.recipes import get_recipe, list_recipes
from keras_cnnfam.zoo.catalogue import records
from keras_cnnfam.zoo.detector_weights import DETECTOR_RECORDS
from keras_cnnfam.zoo.variants import DETECTORS, VARIANTS


def run(arguments: list[str], values: flags.Values) -> None:
    tables = {"models": _models, "detectors": _detectors, "weights": _weights, "recipes": _recipes}
    subject = " ".join(arguments) or "models"
    if subject not in tables:
        raise UsageError(describe_unknown("list", subject, tables))
    print(tables[subject]())


def _models() -> str:
    rows = [
        (
            variant.name,
            str(variant.input_size),
            "" if variant.builder else f"{variant.params:,}",
            "" if variant.builder else f"{variant.mmacs:,.1f}",
            f"{variant.published_error:g}% ({variant.protocol})" if variant.published_error else "",
        )
        for variant in VARIANTS.values()
    ]
    headers = ("Model", "Input", "Parameters", "MMAC", "Published top-1 error")
    return format_table(headers, rows, numeric=range(1, 4))


def _detectors() -> str:
    weights = {
        each.model: f"{each.name}: AP {each.published_ap:g}, licence {each.licence}"
        for each in DETECTOR_RECORDS.values()
    }
    rows = [
        (x.name, str(x.input_size), f"{x.params:,}", f"{x.mmacs:,.1f}", weights.get(x.name, ""))
        for x in DETECTORS.values()
    ]
    headers = ("Detector, of 20 classes", "Input", "Parameters", "MMAC", "Weights, as published")
    return format_table(headers, rows, numeric=range(1, 4))


def _weights() -> str:
    rows = [
        (record.name, str(record.peer.view.size), record.describe_published(), record.licence)
        for record in records().values()
    ]
    headers = ("Weights", "Input", "Published ImageNet top-1", "Licence")
    return format_table(headers, rows, numeric=range(1, 2))


def _recipes() -> str:
    rows = [
        (
            recipe.name,
            f"{recipe.epochs} epochs" if recipe.epochs else f"{recipe.steps:,} steps",
            str(recipe.batch_size),
            recipe.source,
        )
        for recipe in map(get_recipe, list_recipes())
    ]
    return format_table(("Recipe", "Length", "Batch", "Source"), rows, numeric=range(1, 3))
