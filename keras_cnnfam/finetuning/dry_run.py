"""What a fine-tuning read and what it would do, for a run that does neither."""

from typing import Any

from keras_cnnfam._support.tables import format_table, printable
from keras_cnnfam.data.account import count_and_list
from keras_cnnfam.data.split import Opened
from keras_cnnfam.data.splits.training import Sets
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.training.messages import describe_sets


def report_plan(
    opened: Opened, sets: Sets, recipe: Recipe, is_timed: bool, verbose: bool
) -> dict[str, Any]:
    """Print the plan, and return it. With `is_timed`, the epochs are yet to be fitted to a time."""
    settings, reasons = recipe.settings(), dict(recipe.open_choices)
    if is_timed:
        reasons["epochs"] = "The run times a few steps, and changes this to fit the minutes given."
    read = {role: len(split) for role, split in opened.sets.items()}
    counts = ", ".join(f"{count:,} in {role}" for role, count in read.items())
    lines = [f"Read {sum(read.values()):,} images from {opened.origin}: {counts}"]
    if opened.names:
        noun = {
            "boxes": "classes of box",
            "masks": "classes of pixel",
            "places": "coordinates",
        }.get(opened.kind, opened.kind)
        lines.append(f"Targets: {count_and_list(list(opened.names), noun)}")
    if opened.label_files:
        lines.append(f"Labels from {count_and_list(list(opened.label_files))}")
    for cause, items in opened.left_out.items():
        lines.append(f"Left out: {cause}, {count_and_list(items, 'in all')}")
    if not opened.left_out:
        lines.append("Left out: nothing")
    weights = recipe.model_args.get("weights")
    lines.append(f"Task: {recipe.task}")
    lines.append(f"Model: {recipe.model}" + (f", from the weights {weights}" if weights else ""))
    lines += describe_sets(sets)
    rows = [
        (key, printable(str(settings[key])), reasons[key]) for key in settings if key in reasons
    ]
    if verbose:
        print(*map(printable, lines), sep="\n", end="\n\n")
        print(format_table(("Setting", "Value", "Why"), rows, range(0)))
        print("\nNothing was trained or written.")
    return {
        "read": read,
        "label_files": list(opened.label_files),
        "left_out": dict(opened.left_out),
        "settings": settings,
        "reasons": reasons,
    }
