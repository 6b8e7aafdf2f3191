"""What `evaluate` found, as lines for the terminal."""

from typing import Any

from keras_cnnfam._support.tables import describe_score, format_table
from keras_cnnfam.cli.terminal import printable

_MOST_ROWS = 20
_SHARES = {"precision": "Precision", "recall": "Recall", "f1": "F1"}


def describe(figures: dict[str, Any]) -> list[str]:
    images = printable(f"{figures['images']:,} images: {figures['data']}, {figures['protocol']}")
    if "ap50" in figures:
        return [*_describe_boxes(figures), images.removesuffix(", 1-crop")]
    kinds = {"calibration_error": _classes, "exact_match": _tags, "constant_mae": _numbers}
    kinds |= {"identities": _identities, "ceiling_within_km": _places}
    table, *lines = next((kind for key, kind in kinds.items() if key in figures), _any)(figures)
    return [*[f"{table}\n"] * bool(table), images, *lines]


def _any(figures: dict[str, Any]) -> list[str]:
    scores = [f"{describe_score(k)} {v:.4g}" for k, v in figures.items() if isinstance(v, float)]
    return ["", ", ".join(scores).capitalize()]


def _classes(figures: dict[str, Any]) -> list[str]:
    area = figures.get("roc_auc")
    second = f"top-5 {figures['top5']:.2%}" if area is None else f"area under ROC {area:.3f}"
    return [
        _table(figures["classes"], "class", "images", _SHARES, "f1"),
        f"Top-1 {figures['top1']:.2%}, {second}, "
        f"calibration error {figures['calibration_error']:.2%}",
    ]


def _tags(figures: dict[str, Any]) -> list[str]:
    shares = ", ".join(f"{key} {_percent(figures[key])}" for key in ("precision", "recall"))
    return [
        _table(figures["labels"], "label", "images", {"ap": "AP", **_SHARES}, "ap"),
        f"Mean AP {figures['mean_ap']:.2%}. At the model's thresholds: {shares}",
    ]


def _numbers(figures: dict[str, Any]) -> list[str]:
    keys = {"mae": "MAE", "rmse": "RMSE", "r2": "R²", "constant_mae": "MAE of the median"}
    rows = [[printable(x), *(f"{figures[key][x]:.4g}" for key in keys)] for x in figures["mae"]]
    return [format_table(("Column", *keys.values()), rows, range(1, len(keys) + 1))]


def _identities(figures: dict[str, Any]) -> list[str]:
    recalls = (f"@{k.rpartition('_')[2]} {x:.2%}" for k, x in figures.items() if "recall_at" in k)
    lines = [
        f"Recall{', '.join(recalls)}, among {figures['identities']:,} identities",
        f"A cosine above {figures['threshold']:.3f} accepts {figures['val_at_far']:.2%} of true "
        f"pairs, and {100 * figures['far']:g}% of false",
    ]
    if own := figures.get("at_own_threshold"):
        accepted = f"{own['val']:.2%} and {100 * own['far']:.2g}%"
        lines.append(f"The model's own threshold, {own['threshold']:.3f}, accepts {accepted}")
    return ["", *lines]


def _places(figures: dict[str, Any]) -> list[str]:
    names = {"within_km": "The model", "ceiling_within_km": "Always the right cell"}
    rows = [[name, *map(_percent, figures[key].values())] for key, name in names.items()]
    headers = ["Photos within", *(f"{int(km):,} km" for km in figures["within_km"])]
    table = format_table(headers, rows, range(1, len(headers)))
    return [table, f"Median error {figures['median_km']:,.1f} km"]


def _describe_boxes(figures: dict[str, Any]) -> list[str]:
    def line(**names: str) -> str:
        return ", ".join(f"{name} {_percent(figures[key])}" for key, name in names.items())

    shares = {"ap": "AP", "ap50": "AP50", "precision": "Precision", "recall": "Recall"}
    at_threshold = line(precision="precision", recall="recall")
    most = f"at {figures['detections_limit']}"
    return [
        _table(figures["classes"], "class", "objects", shares, "ap") + "\n",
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


def _table(rows: list[Any], name: str, count: str, shares: dict[str, str], merit: str) -> str:
    present = [row for row in rows if row[count]]
    if is_cut := len(present) > _MOST_ROWS:
        present = sorted(present, key=lambda row: row[merit])[:_MOST_ROWS]
    cells = [
        [printable(row[name]), str(row[count]), *(_percent(row[key]) for key in shares)]
        for row in present
    ]
    weakest = "Weakest classes" if name == "class" else f"Weakest {name}s"
    headers = (weakest if is_cut else name.capitalize(), count.capitalize(), *shares.values())
    return format_table(headers, cells, range(1, len(headers)))


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"
