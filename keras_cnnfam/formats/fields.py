"""The fields of every record that we store, as types for msgspec to check."""

from typing import Any, NotRequired, TypedDict, get_args

import msgspec


def _record(**fields: Any) -> Any:
    """Return the type of a JSON object. It may have other keys, and lack those that may be null."""
    for name, kind in fields.items():
        if type(None) in get_args(kind):
            fields[name] = NotRequired[kind]
    return TypedDict("Record", fields)  # type: ignore[operator]


_Split: Any = _record(images=int, fingerprint=str)
_File: Any = _record(path=str, label=str, digest=str)
_Epoch: Any = _record(epoch=float, step=float)
_Protocol: Any = _record(top1=float)
_Cost: Any = _record(params=float, megabytes=float, macs=float, milliseconds=float)
_Data: Any = _record(
    source=str,
    holdout=float,
    skip_unreadable=bool | None,
    exclude=list[str] | None,
    augmentation=str,
    padding=int,
    label_smoothing=float,
    class_weights=bool | None,
)
_Recipe: Any = _record(
    name=str,
    model=str,
    model_args=dict,
    data=_Data,
    batch_size=int,
    optimizer=dict,
    schedule=dict,
    transfer=dict | None,
)
_Sets: Any = _record(
    train=_Split,
    validation=_Split | None,
    test=_Split,
    task=dict | None,
    class_names=list[str] | None,
)
_METRICS = {
    "kept_epoch": float,
    "loss": float | None,
    "unscored": str | None,
    "head_refitted": bool | None,
    "val_top1": float | None,
    "cross_validated": bool | None,
    "interval": _record(low=float, high=float) | None,
    "folds": _record(count=int, scores=list[float]) | None,
    "protocols": dict[str, _Protocol] | None,
}
_RECORDS = {
    "version": _record(format_version=int),
    # `Card` declares the rest. A stored view must have these, though `View` has defaults for them.
    "card": _record(view=_record(crop_fraction=float, keep_aspect=bool, interpolation=str)),
    "checkpoint": _record(
        variables=list[str],
        state=_record(step=int, history=list[_Epoch], partial_epoch=dict[str, float] | None),
        loss_scaling=list[float] | None,
    ),
    "recipe.json": _record(recipe=_Recipe, data=_Sets, resumed_with=list[dict] | None),
    "metrics.json": _record(**_METRICS),
    "images.json": _record(train=list[_File], validation=list[_File] | None, test=list[_File]),
    "evaluation.json": _record(models=list[str], images=int),
    "cnnfam-experiment.json": _record(kind=str, settings=dict),
    "results.json": _record(rows=list[dict]),
    "cost.json": _record(cost=_Cost),
    "error.json": _record(error=str),
}


def check(content: Any, kind: str) -> None:
    """Raise a `ValueError` that names the first field that is missing or mistyped."""
    msgspec.convert(content, _RECORDS[kind])
    # Each task has its own figures. A dictionary holds one for each column, label or distance.
    if kind == "metrics.json":
        figures = dict.fromkeys(content.keys() - _METRICS.keys(), float | dict | None)
        msgspec.convert(content, _record(**figures))
    elif kind == "checkpoint":
        msgspec.convert(content, _record(state=_record(history=list[dict[str, float]])))
