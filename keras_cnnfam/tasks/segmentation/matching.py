"""Matching the values of some masks to a model's classes."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from keras_cnnfam._support.errors import UsageError, describe_unknown
from keras_cnnfam.data.readers.masks.values import plain_names
from keras_cnnfam.data.split import Opened
from keras_cnnfam.formats.legend import VOID, Legend


def in_models_terms(opened: Opened, names: Sequence[str], legend: Legend | None) -> Opened:
    """Match by name if both have names, and else by value. The user's own model has no legend."""
    some: Any = next(iter(opened.sets.values()))
    wanted, values = legend or Legend.counting(len(names)), some.legend.values
    label_of: dict[str, int] = {}
    if opened.names != plain_names(some.legend) and tuple(names) not in (
        wanted.values,
        plain_names(wanted),
    ):
        values, label_of = opened.names, {name: at for at, name in enumerate(names)}
    elif len(values) == len(names) and (
        legend is None or {*values, *wanted.values} <= {"0", "1", "255"}
    ):
        label_of = {value: at for at, value in enumerate(values)}
    else:
        label_of = {x: at for each in (wanted.palette, wanted.values) for at, x in enumerate(each)}
    unknown = [value for value in values if value not in label_of]
    if unknown and (legend or len(unknown) > 1):
        cause = describe_unknown("class", unknown[0], label_of)
        raise UsageError(
            f"{opened.origin} has {len(unknown)} class(es) that the model does not. {cause}"
        )
    if unknown:
        warnings.warn(f"The model has no class {unknown[0]}, so it is not scored.", stacklevel=2)
    labels = np.array([label_of.get(value, VOID) for value in values])
    return opened.changed(lambda x: replace(x.relabelled(labels, len(names)), legend=wanted), names)
