"""What earlier releases stored of runs and experiments, put in today's terms as it is read."""

from collections.abc import Mapping
from typing import Any


def of_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return a recipe's settings by dotted key. A head that was trained alone is now solved."""
    # The first release had none of these, and trained as they say.
    unrecorded = {"synchronized_bn": False, "transfer.stages": None, "transfer.body_lr": None}
    current = {**unrecorded, **settings}
    current.pop("transfer.head_lr", None)
    head_fraction = current.pop("transfer.head_fraction", 0)
    if str(head_fraction).strip("0."):  # It is a number, or its text.
        current["transfer.head_first"] = True
    return current


def of_experiment(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return what an experiment's runs share. A sweep may hold a recipe, and a search holds two."""
    current = dict(settings)
    if isinstance(current.get("recipe"), dict):
        current["recipe"] = of_settings(current["recipe"])
    for prefix in ("", "child "):
        current.pop(f"{prefix}transfer.head_lr", None)
        if current.pop(f"{prefix}transfer.head_fraction", 0):
            current[f"{prefix}transfer.head_first"] = True
    return current


def of_checkpoint(header: Mapping[str, Any]) -> dict[str, Any]:
    """Return a checkpoint's header, less the variables of an optimiser for the head alone."""
    names = header["variables"]
    optimizer_starts = [at for at, name in enumerate(names) if name.endswith("/iteration")]
    end = optimizer_starts[1] if len(optimizer_starts) > 1 else len(names)
    state = {**header["state"], "partial_epoch": header["state"].get("partial_epoch") or {}}
    scaling = header.get("loss_scaling") or []
    return {**header, "variables": names[:end], "state": state, "loss_scaling": scaling}


def of_history(
    history: list[dict[str, float]], reported: str, choosing: str
) -> list[dict[str, float]]:
    """Return epochs that each have the column which chooses. It once had the other's name."""
    return [
        row | {choosing: row[reported]} if reported in row and choosing not in row else row
        for row in history
    ]
