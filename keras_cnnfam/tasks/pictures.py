"""The images of a report, as the contents of files."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from keras_cnnfam.data import ops
from keras_cnnfam.data.augmentations import Step, make_ops
from keras_cnnfam.data.label_batches import training_batches
from keras_cnnfam.data.passes import images_at
from keras_cnnfam.data.split import Split
from keras_cnnfam.tasks.drawing import as_jpeg, as_picture, shrunk

CASES_SHOWN = 24

_THUMBNAIL_SIDE, _EXAMPLES_DRAWN = 256, 9


class Case(NamedTuple):
    """An example for the template's `gallery`."""

    path: Path
    picture: bytes
    lines: Sequence[str]


def to_show(groups: np.ndarray, ranked: Sequence[int]) -> list[int]:
    """Return the first few of some positions, but only one of each group."""
    firsts = np.unique(groups[list(ranked)], return_index=True)[1]
    return [int(ranked[at]) for at in np.sort(firsts)[:CASES_SHOWN]]


def cases(split: Split, positions: Sequence[int], captions: Sequence[Sequence[str]]) -> list[Case]:
    images, found = images_at(split.for_resizing_to(_THUMBNAIL_SIDE), set(positions)), []
    for at, lines in zip(positions, captions, strict=True):
        image = shrunk(as_picture(images[at]), _THUMBNAIL_SIDE)
        found.append(Case(Path(split.describe(at)), as_jpeg(image), lines))
    return found


def first_examples(split: Split, steps: Sequence[Step], seed: int) -> tuple[np.ndarray, Any]:
    """Return a few augmented training images, and their targets."""
    count = min(_EXAMPLES_DRAWN, len(split))
    batches = training_batches(split, make_ops(steps, ops), count, seed=seed, epoch=0)
    return next(batches.as_numpy_iterator())


def new_figure(height: float = 3.4) -> Figure:
    return Figure(figsize=(11, height), layout="constrained")


def as_png(figure: Figure) -> bytes:
    contents = io.BytesIO()
    figure.savefig(contents, format="png", dpi=110)
    return contents.getvalue()
