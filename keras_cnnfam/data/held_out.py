"""The images that a trained model is tested on."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import PathLike
from keras_cnnfam.data.annotations.finding import list_annotated
from keras_cnnfam.data.groups import with_groups
from keras_cnnfam.data.sources import annotated_path, open_source
from keras_cnnfam.data.split import (
    TEST_FRACTION,
    Example,
    IndexedSplit,
    Predictor,
    Source,
    Split,
    tested_role,
)


@dataclass(frozen=True)
class HeldOut:
    """A test set.

    `training_images` opens the data's training set, or gives `split` where there is no other.
    `to_model[label]` is the model's number for one of the split's labels, where those differ.
    """

    split: Split
    description: str
    training_images: Callable[[], Split]
    to_model: np.ndarray | None = None

    def relabelled(self, predict: Predictor) -> Iterator[tuple[Example, Example]]:
        for batch, results in predict():
            if self.to_model is not None:
                key = "labels" if self.split.has_boxes else "label"
                keeping_padding = np.append(self.to_model, -1).astype(int)
                batch = batch | {key: keeping_padding[batch[key]]}
            yield batch, results


def open_held_out(
    data: PathLike | Source,
    match_classes: Callable[[Sequence[str]], np.ndarray] | None,
    fingerprint: str | None,
    skip_unreadable: bool,
    boxes: bool = False,
    columns: Sequence[str] = (),
) -> HeldOut:
    """Open the data's test or validation set, or else all of it.

    If it is the data that the model was trained from, only what was set aside then, which has
    this `fingerprint`. Without `match_classes`, the classes are identities.
    """
    annotated, origin = annotated_path(data, boxes), Path(str(data)).expanduser()
    options: Any = {"columns": columns, "identities": match_classes is None}
    opened: Any = list_annotated(annotated) if annotated else open_source(data, **options)

    def check(role: str, listed: list[Any]) -> tuple[Split, Sequence[str]]:
        # Imported only when needed: arrays must open without TensorFlow.
        from keras_cnnfam.data.box_source import open_splits
        from keras_cnnfam.data.file_source import check_files
        from keras_cnnfam.data.file_split import FileSplit

        if annotated:
            names, splits = open_splits({role: listed}, origin, skip_unreadable)
            return splits[role], names
        examples = check_files({role: listed}, origin, skip_unreadable)[role]
        names = sorted({name for _, name in examples})
        return with_groups({role: FileSplit.of(examples, names)}, origin)[role], names

    if isinstance(opened, Source):
        role = "test" if opened.undivided is None else "train"
        split = opened.test if opened.undivided is None else opened.undivided
        names: Sequence[str] = opened.class_names
    else:
        role = tested_role(opened)
        split, names = check(role, opened.get(role, []))
    if split.has_boxes != boxes:
        raise UsageError(f"{data} has {'no boxes' if boxes else 'boxes, which need a detector'}.")
    to_model = match_classes(names) if match_classes else None

    def training_images() -> Split:
        if isinstance(opened, Source):
            return opened.train
        return check("train", opened["train"])[0] if "train" in opened else split

    if role != "train":
        return HeldOut(split, f"the {role} set of {data}", training_images, to_model)
    if fingerprint and (found := kept_from_training(data, _divisions(split), fingerprint)):
        return replace(found, to_model=to_model)
    return HeldOut(split, f"all of {data}", lambda: split, to_model)


def kept_from_training(
    data: object, divisions: Iterable[Sequence[Split]], fingerprint: str
) -> HeldOut | None:
    """Return the division of the data into (rest, part) whose part a run was tested on."""
    found = next((each for each in divisions if each[1].fingerprint() == fingerprint), None)
    if found is None:
        return None
    return HeldOut(found[1], f"the part of {data} kept from training", lambda: found[0])


def _divisions(split: Split) -> Iterator[tuple[Split, Split]]:
    if isinstance(split, IndexedSplit) and split.groups is not None:
        with contextlib.suppress(UsageError):  # of too few groups
            yield split.divide(TEST_FRACTION)
        split = replace(split, groups=None)
    if split.class_counts().max() > 1:
        yield split.divide(TEST_FRACTION)
    if isinstance(split, IndexedSplit) and (by_class := split.divide_by_class(TEST_FRACTION)):
        yield by_class
