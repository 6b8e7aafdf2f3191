"""Whether a new model can learn from some data, and what may hinder it."""

import warnings
from typing import Any

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.account import count_and_list
from keras_cnnfam.data.split import REGION_KINDS, Opened

_TINY_CLASS = 10
_OUTNUMBERED_BY = 10


def require_trainable(opened: Opened) -> None:
    if "train" not in opened.sets:
        raise UsageError(f"{opened.origin} has no training images.")
    if opened.kind in ("classes", "identities") and len(opened.names) == 1:
        raise UsageError(f"{opened.origin} has 1 class; classifying needs at least 2.")
    # Only files are checked: arrays may name classes that they lack, and TFDS is slow to count.
    if hasattr(opened.sets["train"], "digests"):
        if opened.kind == "classes":
            _check_classes(opened)
        elif opened.kind in REGION_KINDS:
            _check_marks(opened)


def _check_classes(opened: Opened) -> None:
    names, counts = opened.names, opened.sets["train"].class_counts()
    for role, split in opened.sets.items():
        labels = split.deck().labels  # type: ignore[attr-defined]
        for at in np.flatnonzero(counts[labels] == 0).tolist():
            raise UsageError(
                f"{split.describe(at)} is of {names[labels[at]]!r}, a {role} class that the "
                "training set does not have, or has only in copies of other sets' images."
            )

    def listed(is_chosen: np.ndarray) -> str:
        chosen = [f"{names[label]} ({counts[label]})" for label in np.flatnonzero(is_chosen)]
        return count_and_list(chosen, "class(es)")

    is_tiny, is_outnumbered = counts < _TINY_CLASS, counts * _OUTNUMBERED_BY <= counts.max()
    if is_tiny.any():
        warnings.warn(
            f"Under {_TINY_CLASS} images to learn from in {listed(is_tiny)}.", stacklevel=2
        )
    if is_outnumbered.any():
        warnings.warn(
            f"{names[counts.argmax()]} ({counts.max()} images) far outnumbers "
            f"{listed(is_outnumbered)}. Consider class weights.",
            stacklevel=2,
        )


def _check_marks(opened: Opened) -> None:
    train: Any = opened.sets["train"]
    counts = train.class_counts()
    train.require_marks(counts, opened.origin)
    unseen = [opened.names[label] for label in np.flatnonzero(counts == 0)]
    if unseen:
        warnings.warn(f"No training image has {count_and_list(unseen, 'class(es)')}.", stacklevel=2)
