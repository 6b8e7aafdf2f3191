"""Score a model or an ensemble on labelled images, and write an HTML report.

Usage: cnnfam evaluate NAME|FILE|RUN_FOLDER|EXPORT... [--data PATH] [--protocol P] [--out DIR]
Example: cnnfam evaluate run --data photos/
"""

import json
from typing import Any

import keras_cnnfam as cf
from keras_cnnfam._support.errors import UsageError, require_choice
from keras_cnnfam._support.files import Location, locate
from keras_cnnfam._support.tables import describe_score, format_table
from keras_cnnfam.cli import flags, model_argument
from keras_cnnfam.cli.startup import start_tensorflow
from keras_cnnfam.cli.terminal import printable
from keras_cnnfam.recipes.schema import BOX_PROTOCOLS, PROTOCOLS, Evaluation

_MOST_CLASSES_SHOWN = 20

FLAGS = (
    flags.text("data", "Anything that finetune takes; by default the run's data."),
    flags.text("out", "The report's folder; by default RUN_FOLDER/evaluation, or evaluation."),
    flags.text("protocol", f"One of: {', '.join(PROTOCOLS + BOX_PROTOCOLS)}.", "1-crop"),
    flags.listed(
        "scales", "For dense and multi-scale: shorter sides.", [*map(str, Evaluation.scales)]
    ),
    flags.switch("mirror", "For dense: add the mirrored image.", False),
    flags.switch("json", "Print the figures as JSON.", False),
    flags.SKIP,
    flags.WEIGHTS,
)


def run(arguments: list[str], values: flags.Values) -> None:
    if not arguments:
        raise UsageError("evaluate takes a model or several, such as `run --data photos/`.")
    require_choice("--protocol", values.protocol, PROTOCOLS + BOX_PROTOCOLS)
    if not all(scale.isdecimal() for scale in values.scales):
        raise UsageError(f"--scales takes whole numbers, as 224,256; got {values.scales}.")
    saved = [name for name in arguments if model_argument.is_path(name, values.weights)]
    is_one_run = len(arguments) == 1 and saved and (locate(saved[0]) / "recipe.json").is_file()
    out = locate(values.out or locate(saved[0] if is_one_run else ".") / "evaluation")
    start_tensorflow()
    data, skips = model_argument.data_for(arguments[0], values)
    figures = cf.evaluate(
        [n if n in saved else model_argument.open_trained(n, values.weights) for n in arguments],
        data,
        out=out,
        protocol=values.protocol,
        scales=list(map(int, values.scales)),
        mirror=values.mirror,
        skip_unreadable=skips,
    )
    print(json.dumps(figures) if values.json else _describe(figures, out))


def _describe(figures: dict[str, Any], out: Location) -> str:
    images = printable(f"{figures['images']:,} images: {figures['data']}, {figures['protocol']}")
    report = printable(f"Report: {out / 'report.html'}")
    if "ap50" in figures:
        return "\n".join([*_describe_boxes(figures), images.removesuffix(", 1-crop"), report])
    if "calibration_error" not in figures:
        scores = [
            f"{describe_score(k)} {v:.4g}" for k, v in figures.items() if isinstance(v, float)
        ]
        return "\n".join([images, ", ".join(scores).capitalize(), report])
    shares = {"precision": "Precision", "recall": "Recall", "f1": "F1"}
    return (
        f"{_class_table(figures, 'images', shares, 'f1')}\n\n"
        f"{images}\nTop-1 {figures['top1']:.2%}, top-5 {figures['top5']:.2%}, "
        f"calibration error {figures['calibration_error']:.2%}\n{report}"
    )


def _describe_boxes(figures: dict[str, Any]) -> list[str]:
    def line(**names: str) -> str:
        return ", ".join(f"{name} {_percent(figures[key])}" for key, name in names.items())

    shares = {"ap": "AP", "ap50": "AP50", "precision": "Precision", "recall": "Recall"}
    at_threshold = line(precision="precision", recall="recall")
    most = f"at {figures['detections_limit']}"
    return [
        _class_table(figures, "objects", shares, "ap") + "\n",
        line(
            ap="AP",
            ap50="AP50",
            ap75="AP75",
            ap_small="small",
            ap_medium="medium",
            ap_large="large",
        ),
        line(
            ar1="AR at 1",
            ar10="at 10",
            ar100=most,
            ar_small="small",
            ar_medium="medium",
            ar_large="large",
        ),
        line(voc_ap="VOC AP", voc07_ap="by 2007's rule"),
        line(localisation_error_top1="Localisation error: top-1", localisation_error_top5="top-5"),
        f"At the threshold {figures['threshold']:.2f}: {at_threshold}. "
        f"The best here would be {figures['suggested_threshold']:.2f}.",
    ]


def _class_table(figures: dict[str, Any], count: str, shares: dict[str, str], merit: str) -> str:
    present = [row for row in figures["classes"] if row[count]]
    if is_cut := len(present) > _MOST_CLASSES_SHOWN:
        present = sorted(present, key=lambda row: row[merit])[:_MOST_CLASSES_SHOWN]
    rows = [
        [printable(row["class"]), str(row[count]), *(_percent(row[key]) for key in shares)]
        for row in present
    ]
    headers = ("Weakest classes" if is_cut else "Class", count.capitalize(), *shares.values())
    return format_table(headers, rows, range(1, len(headers)))


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"
