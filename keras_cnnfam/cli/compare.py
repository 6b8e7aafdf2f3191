"""Show finished runs side by side: scores, cost, and the settings that differ.

Usage: cnnfam compare RUN_FOLDER...
Example: cnnfam compare run other_run
"""

import warnings
from typing import Any

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import locate
from keras_cnnfam._support.tables import describe_score, format_table, printable
from keras_cnnfam.cli import flags
from keras_cnnfam.formats.records import read_record
from keras_cnnfam.recipes.schema import flatten_settings

_SHARES = ("top1", "ap", "mean_ap", "mean_r2", "recall_at_1", "mean_within")


def run(arguments: list[str], values: flags.Values) -> None:
    if not arguments:
        raise UsageError("compare takes run folders, such as `run other_run`.")
    records, columns = [], []
    for folder in map(locate, arguments):
        if not (folder / "recipe.json").is_file():
            raise UsageError(f"{folder} is not a run folder.")
        if not (folder / "metrics.json").is_file():
            raise UsageError(f"{folder} has not finished. The command that began it resumes it.")
        records.append(read_record(folder / "recipe.json"))
        columns.append(_figures(read_record(folder / "metrics.json")))
    settings = [flatten_settings(record["recipe"]) for record in records]
    for key in dict.fromkeys(key for each in settings for key in each):
        if len({str(each[key]) for each in settings if key in each}) > 1 or _is_own(key, settings):
            for column, each in zip(columns, settings, strict=True):
                column[key] = str(each.get(key, "-"))
    names = dict.fromkeys(name for column in columns for name in column)
    rows = [[name, *(printable(column.get(name, "-")) for column in columns)] for name in names]
    table = [["", *map(printable, arguments)], *rows]  # as a row, so that no name is read as markup
    print(format_table([""] * len(table[0]), table, range(1, len(table[0]))).lstrip("\n"))
    if len({record["data"]["test"]["fingerprint"] for record in records}) > 1:
        warnings.warn("These runs were scored on different images.", stacklevel=1)


def _is_own(key: str, settings: list[dict[str, Any]]) -> bool:
    return "_args." in key and not all(key in each for each in settings)


def _figures(metrics: dict[str, Any]) -> dict[str, str]:
    if "unscored" in metrics:
        return {"scored on": "no images"}
    score = next((name for name in _SHARES if name in metrics), "loss")
    show = "{:.2%}".format if score in _SHARES else "{:.4g}".format
    figures = {describe_score(score): show(metrics[score])}
    if interval := metrics.get("interval"):
        figures["95% interval"] = f"{show(interval['low'])} to {show(interval['high'])}"
    if "mean" in (folds := metrics.get("folds") or {}):
        figures["folds"] = f"{show(folds['mean'])} ± {show(folds['std'])}"
    if f"head_{score}" in metrics:
        figures["the head alone" + ", cross-validated" * (metrics["kept_epoch"] > 1)] = show(
            metrics[f"head_{score}"]
        )
    kind = "unseen" if metrics.get("cross_validated") else "test"
    return figures | {
        "loss": f"{metrics['loss']:.4g}",
        "scored on": f"{metrics.get('test_images', 0):,} {kind} images",
        "kept epoch": f"{metrics['kept_epoch']} of {metrics.get('epochs', '?')}",
        "training minutes": f"{metrics.get('training_seconds', 0) / 60:.1f}",
    }
