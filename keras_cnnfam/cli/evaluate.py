"""Score a model or an ensemble on labelled images, and write an HTML report.

Usage: cnnfam evaluate NAME|FILE.keras|RUN_FOLDER... [--data PATH] [--protocol P] [--out DIR]
Example: cnnfam evaluate run --data photos/
"""

import json
from pathlib import Path
from typing import Any

from absl import flags

import keras_cnnfam as cf
from keras_cnnfam._support.errors import UsageError, require_choice
from keras_cnnfam._support.tables import format_table
from keras_cnnfam.cli import model_argument, shared_flags
from keras_cnnfam.cli.startup import start_tensorflow
from keras_cnnfam.cli.terminal import printable
from keras_cnnfam.recipes.schema import PROTOCOLS, Evaluation

_MOST_CLASSES_SHOWN = 20


def define_flags(values: flags.FlagValues) -> None:
    for name, default, meaning in (
        ("data", None, "Class folders, a CSV, a .npz file or TFDS; by default the run's data."),
        ("out", None, "The report's folder; by default RUN_FOLDER/evaluation, or evaluation."),
        ("protocol", "1-crop", "1-crop, 10-crop, 144-crop or dense."),
    ):
        flags.DEFINE_string(name, default, meaning, flag_values=values)
    scales = list(map(str, Evaluation.scales))
    flags.DEFINE_list("scales", scales, "For dense: shorter sides, as 224,256.", flag_values=values)
    flags.DEFINE_bool("mirror", False, "For dense: add the mirrored image.", flag_values=values)
    flags.DEFINE_bool("json", False, "Print the figures as JSON.", flag_values=values)
    shared_flags.define_skip_unreadable(values)
    model_argument.define_weights_flag(values)


def run(arguments: list[str], values: flags.FlagValues) -> None:
    if not arguments:
        raise UsageError("evaluate takes a model or several, such as `run --data photos/`.")
    require_choice("--protocol", values.protocol, PROTOCOLS)
    if not all(scale.isdecimal() for scale in values.scales):
        raise UsageError(f"--scales takes whole numbers, as 224,256; got {values.scales}.")
    saved = [name for name in arguments if model_argument.is_path(name, values.weights)]
    is_one_run = len(arguments) == 1 and saved and Path(saved[0]).is_dir()
    out = Path(values.out or Path(saved[0] if is_one_run else ".", "evaluation"))
    start_tensorflow()
    data, run_skipped = values.data, False
    if not data:
        data, run_skipped = model_argument.data_of_run(arguments[0])
    figures = cf.evaluate(
        [n if n in saved else model_argument.open_trained(n, values.weights) for n in arguments],
        data,
        out=out,
        protocol=values.protocol,
        scales=list(map(int, values.scales)),
        mirror=values.mirror,
        skip_unreadable=values.skip_unreadable or run_skipped,
    )
    print(json.dumps(figures) if values.json else _describe(figures, out))


def _describe(figures: dict[str, Any], out: Path) -> str:
    present = [row for row in figures["classes"] if row["images"]]
    if is_cut := len(present) > _MOST_CLASSES_SHOWN:
        present = sorted(present, key=lambda row: row["f1"])[:_MOST_CLASSES_SHOWN]
    shares = ("precision", "recall", "f1")
    rows = [
        [printable(row["class"]), str(row["images"])]
        + ["-" if row[key] is None else f"{row[key]:.1%}" for key in shares]
        for row in present
    ]
    headers = ("Weakest classes" if is_cut else "Class", "Images", "Precision", "Recall", "F1")
    return (
        f"{format_table(headers, rows, range(1, 5))}\n\n"
        f"{figures['images']:,} images: {printable(figures['data'])}, {figures['protocol']}\n"
        f"Top-1 {figures['top1']:.2%}, top-5 {figures['top5']:.2%}, "
        f"calibration error {figures['calibration_error']:.2%}\n"
        f"Report: {printable(str(out / 'report.html'))}"
    )
