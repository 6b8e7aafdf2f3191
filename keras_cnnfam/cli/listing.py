"""List the models or the recipes.

Usage: cnnfam list [models|recipes]
Example: cnnfam list recipes
"""

from absl import flags

from keras_cnnfam.errors import UsageError, describe_unknown
from keras_cnnfam.recipes import get_recipe, list_recipes
from keras_cnnfam.registry import VARIANTS
from keras_cnnfam.tables import format_table


def define_flags(values: flags.FlagValues) -> None:
    pass


def run(arguments: list[str], values: flags.FlagValues) -> None:
    tables = {"models": _models, "recipes": _recipes}
    subject = " ".join(arguments) or "models"
    if subject == "weights":
        raise UsageError("This release has no pretrained weights.")
    if subject not in tables:
        raise UsageError(describe_unknown("list", subject, tables))
    print(tables[subject]())


def _models() -> str:
    rows = [
        (
            variant.name,
            str(variant.input_size),
            f"{variant.params:,}",
            f"{variant.mmacs:,.1f}",
            f"{variant.published_error:g}% ({variant.protocol})" if variant.published_error else "",
        )
        for variant in VARIANTS.values()
    ]
    headers = ("Model", "Input", "Parameters", "MMAC", "Published top-1 error")
    return format_table(headers, rows, numeric=range(1, 4))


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
