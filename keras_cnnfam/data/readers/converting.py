"""Reading opened data as another kind: classes or boxes as tags, columns as numbers or places."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from keras_cnnfam._support.errors import UsageError, describe_unknown
from keras_cnnfam.data.readers.tables import places
from keras_cnnfam.data.readers.tables.tags import warn_of_unknown
from keras_cnnfam.data.readers.text_files import as_heading
from keras_cnnfam.data.split import (
    REGION_KINDS,
    VECTOR_KINDS,
    IndexedSplit,
    Kind,
    Opened,
    Split,
    unnamed_values,
)


def as_kind(opened: Opened, kind: Kind) -> Opened:
    """Return the data with targets of this kind, or say why it has none."""
    if kind == opened.kind:
        return opened
    if kind in REGION_KINDS:
        raise UsageError(f"{opened.origin} has no {kind}. They are read from annotated files.")
    if opened.kind == "masks":
        raise UsageError(f"{opened.origin} has masks, and no {kind}.")
    if kind in VECTOR_KINDS:
        return _as_vectors(opened, kind)
    if opened.kind == "boxes":
        raise UsageError(
            f"{opened.origin} has boxes, which need a detector. See `cnnfam list detectors`."
        )
    if kind == "identities" and opened.kind != "classes":
        raise UsageError(f"{opened.origin} has no classes to be its identities.")
    # A task of the user's finds its own targets in the batches.
    return replace(opened, kind=kind) if kind == "identities" else opened


def with_columns(opened: Opened, names: Sequence[str], fills: bool = False) -> Opened:
    """Return these targets, in this order. With `fills`, one that the data lacks is zero."""
    if tuple(names) == opened.names:
        return opened
    column_of = {name: column for column, name in enumerate(opened.names)}
    unknown = [name for name in names if name not in column_of]
    if unknown and not fills:
        raise UsageError(f"{opened.origin}: {describe_unknown('target', unknown[0], opened.names)}")
    columns = [column_of.get(name, -1) for name in names]

    def pick(split: Split) -> Split:
        if not isinstance(split, IndexedSplit):
            raise UsageError(
                f"All of the attributes of {opened.origin} must be used, in its order."
            )
        with_zeros = np.pad(split.targets["target"], ((0, 0), (0, 1)))
        return replace(split, targets={"target": with_zeros[:, columns]})

    return opened.changed(pick, names)


def _as_vectors(opened: Opened, kind: Kind) -> Opened:
    sets, widths = {}, set()
    for role, split in opened.sets.items():
        where = f"The {role} targets of {opened.origin}"
        split, names = _with_one_target(split, list(opened.names), kind)
        values = split.targets["target"]
        order = places.place_columns([as_heading(name) for name in names])
        if kind == "places" and order:
            values = values[:, order]
        values = _checked(values, kind, where)
        widths.add(values.shape[1])
        no_labels = np.zeros_like(split.labels)
        sets[role] = replace(
            split, kind=kind, labels=no_labels, classes=1, targets={"target": values}
        )

    if kind == "places":
        names = list(places.NAMES)
    elif not names and kind == "tags":
        names = [str(number) for number in range(max(widths))]
    elif not names:
        names = list(unnamed_values(max(widths)))
    if widths != {len(names)}:
        raise UsageError(
            f"{opened.origin} has {len(names)} names for {sorted(widths)} columns of {kind}."
        )
    return replace(opened, kind=kind, names=tuple(names), sets=sets)


def _with_one_target(split: Split, names: list[str], kind: Kind) -> tuple[IndexedSplit, list[str]]:
    """Gather a split's classes, boxes or columns into one "target", and name its numbers."""
    if not isinstance(split, IndexedSplit) or (split.kind == "boxes" and kind == "places"):
        raise UsageError(f"This data has {split.kind}, which cannot be read as {kind}.")
    if split.kind == "boxes":
        split = split.counted()  # type: ignore[attr-defined]
        counts = split.targets["target"]
        values = np.minimum(counts, 1) if kind == "tags" else counts
    elif not split.targets:
        if kind != "tags":
            raise UsageError(f"This data has classes, not {kind}. See `cf.data.from_arrays`.")
        values = np.eye(len(names), dtype=bool)[split.labels]
    elif len(split.targets) == 1:
        ((name, values),) = split.targets.items()
        if not names and values.ndim == 1 and name != "target":
            names = [name]
    else:
        names = sorted(split.targets)
        values = np.column_stack([split.targets[name] for name in names])
    return replace(split, targets={"target": values}, spatial={}), names


def _checked(array: np.ndarray, kind: Kind, where: str) -> np.ndarray:
    """Return a row of float32 for each image."""
    is_numbers = array.dtype.kind in "buif" and array.ndim in (1, 2)
    if not is_numbers or not (kind == "tags" or np.isfinite(array).all()):
        raise UsageError(f"{where} must hold a finite number, or a row of them, for each image.")
    values = array.reshape(len(array), -1)
    if kind == "tags" and not np.isin(np.nan_to_num(values), (-1, 0, 1)).all():
        raise UsageError(f"{where} must have a column for each tag, with 1 for yes and 0 or -1.")
    if kind == "places":
        if values.shape[1] != len(places.NAMES):
            raise UsageError(f"{where} must have a latitude and a longitude for each image.")
        places.require_on_earth(values, where)
    if kind == "tags":
        # Beside 0 for no, -1 is for unsure.
        is_unknown = np.isnan(values) | ((values < 0) & (values == 0).any())
        values = np.where(is_unknown, np.nan, values > 0)
        warn_of_unknown(values, where[0].lower() + where[1:])
    return values.astype(np.float32)
