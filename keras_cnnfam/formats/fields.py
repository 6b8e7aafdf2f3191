"""The fields of every record that we store, and the check of them.

A shape is a type, a list of one shape, or a dict of shapes by key. In a dict, "key?" may be absent
or null, and "*" stands for every other key.
"""

from typing import Any

_NUMBER: Any = int | float
_FIGURE: Any = int | float | dict  # or one for each column, tag or distance
_VIEW = {"size": int, "crop_fraction": _NUMBER, "keep_aspect": bool, "interpolation": str}
_CARD = {
    "view": {**_VIEW, "width?": int, "longest?": int, "pads?": bool},
    "white?": int,
    "cross_validated?": str,
    "familiar?": {"values": str, "width": int, "limit": _NUMBER, "weights": str},
    "threshold?": _NUMBER,
    "thresholds?": [_NUMBER],
    "places?": [[_NUMBER]],
    "class_names?": [str],
    "columns?": [str],
    "auxiliary_weights?": [_NUMBER],
    **{f"{key}?": str for key in ("recipe", "weights", "licence", "test_set", "task", "outputs")},
}
_DATA = {"source": str, "holdout": _NUMBER, "skip_unreadable?": bool, "augmentation": str}
_DATA |= {"padding": int, "label_smoothing": _NUMBER, "class_weights?": bool}
_RECIPE = {"name": str, "model": str, "model_args": dict, "data": _DATA, "batch_size": int}
_RECIPE |= {"optimizer": dict, "schedule": dict, "transfer?": dict}
_SPLIT = {"images": int, "fingerprint": str}
_SPLITS = {"train": _SPLIT, "validation?": _SPLIT, "test": _SPLIT}
_EPOCH = {"epoch": _NUMBER, "step": _NUMBER, "*": _NUMBER}
_FILES = [{"path": str, "label": str, "digest": str}]

OF_RECORD: dict[str, Any] = {
    "card": _CARD,
    "checkpoint": {
        "variables": [str],
        "state": {"step": int, "history": [_EPOCH], "partial_epoch?": {"*": _NUMBER}},
        "loss_scaling?": [_NUMBER],
    },
    "recipe.json": {
        "recipe": _RECIPE,
        "data": {**_SPLITS, "task?": dict, "class_names?": [str]},
        "resumed_with?": [dict],
    },
    "metrics.json": {
        "kept_epoch": _NUMBER,
        "loss": _NUMBER,
        "head_refitted?": bool,
        "val_top1?": _NUMBER,
        "cross_validated?": bool,
        "interval?": {"low": _NUMBER, "high": _NUMBER},
        "folds?": {"count": int, "scores": [_NUMBER]},
        "protocols?": {"*": {"top1": _NUMBER}},
        "*?": _FIGURE,
    },
    "images.json": {"train": _FILES, "validation?": _FILES, "test": _FILES},
    "evaluation.json": {"models": [str], "images": int},
    "cnnfam-experiment.json": {"kind": str, "settings": dict},
    "results.json": {"rows": [dict]},
    "cost.json": {"cost": dict.fromkeys(("params", "megabytes", "macs", "milliseconds"), _NUMBER)},
    "error.json": {"error": str},
}
_WORDS = {int: "a whole number", _NUMBER: "a number", str: "text", bool: "true or false"}
_WORDS |= {list: "a list", dict: "a JSON object", _FIGURE: "a number"}


def problem(value: Any, shape: Any, name: str = "") -> str | None:
    """Say what first keeps `value` from having `shape`, or return None."""
    kind: Any = type(shape) if isinstance(shape, dict | list) else shape
    if not isinstance(value, kind) or (isinstance(value, bool) and kind is not bool):
        return f"{name or 'it'} must be {_WORDS[kind]}, and is {value!r:.60}"
    parts: list[tuple[Any, Any, str]] = []
    if isinstance(shape, list):
        parts = [(item, shape[0], f"{name}[{index}]") for index, item in enumerate(value)]
    elif isinstance(shape, dict):
        named, rest = {key.removesuffix("?") for key in shape}, "*?" if "*?" in shape else "*"
        others = {k + rest[1:]: shape[rest] for k in value.keys() - named} if rest in shape else {}
        for marked, inner in (shape | others).items():
            key = marked.removesuffix("?")
            if key == "*" or (marked != key and value.get(key) is None):
                continue
            if key not in value:
                return f"{name or 'it'} has no {key!r}"
            parts.append((value[key], inner, f"{name}.{key}".lstrip(".")))
    return next(filter(None, (problem(*part) for part in parts)), None)
