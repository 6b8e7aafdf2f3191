"""From annotated images to a store: each box put in its upright photo's frame, and checked."""

import math
import warnings
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import ExifTags

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.box_split import COLUMNS, BoxSplit
from keras_cnnfam.data.decoding import BY_PILLOW
from keras_cnnfam.data.inspection import ImageFile
from keras_cnnfam.data.listing import count_and_list
from keras_cnnfam.data.pillow_decoding import decode_with_pillow, open_image
from keras_cnnfam.data.readers.annotations.marks import Box, Marked
from keras_cnnfam.data.readers.text_files import refuse_two_spellings

MOST_BOXES = 1000  # in an image

_ROUNDING = 1.01  # pixels past the border that are clipped without a word
# By EXIF orientation: whether x and y are mirrored, once they have been swapped.
_MIRRORED = {5: (False, False), 6: (True, False), 7: (True, True), 8: (False, True)}

_SKIPPED = "Skipped, having no area inside the image"
_CLIPPED = "Clipped to the image"
_SURPLUS = f"Left out, past the limit of {MOST_BOXES:,} boxes an image"
_TURNED = "Labelled before their EXIF rotation, so their boxes are turned too"
_SCALED = "Resized since they were labelled, so their boxes are scaled too"
_STALE = "Not of the size that their annotations declare, so check their boxes"
_Faults = defaultdict[str, list[str]]


def store_with_boxes(
    files: Sequence[ImageFile], marks: Sequence[Marked], origin: Path
) -> tuple[list[str], BoxSplit]:
    """Return the names of the classes that have a box, sorted, and a store of the images."""
    faults: _Faults = defaultdict(list)
    sizes = [_upright_size(file) for file in files]
    boxes = [_checked(*image, faults) for image in zip(files, marks, sizes, strict=True)]
    _report(faults, sum(len(marked.boxes) for marked in marks), origin)
    places = {box.name: marked.origin.name for marked in marks for box in marked.boxes}
    refuse_two_spellings(origin, places)

    names = sorted({box.name for each in boxes for box in each})
    label_of = {name: label for label, name in enumerate(names)}
    rows = [(*box.corners, label_of[box.name], *box[2:]) for each in boxes for box in each]
    counts = [len(each) for each in boxes]
    with tf.device("CPU"):
        values = np.array(rows, np.float32).reshape(-1, COLUMNS)
        objects = tf.RaggedTensor.from_row_lengths(values, counts)
    image_ids = [
        file.path.stem if marked.image_id is None else marked.image_id
        for file, marked in zip(files, marks, strict=True)
    ]
    return names, BoxSplit.of(
        files,
        classes=len(names),
        targets={"size": np.array(sizes)[:, ::-1]},
        objects=objects,
        most=max(1, *counts),
        image_ids=image_ids,
        # Those of the last set, which is the one that results are written for.
        category_ids=marks[-1].category_ids or {},
    )


def _upright_size(file: ImageFile) -> tuple[int, int]:
    """Return the width and height."""
    if file.orientation == BY_PILLOW:
        height, width, _ = decode_with_pillow(file.path).shape
        return width, height
    with open_image(file.path) as image:
        return (image.height, image.width) if file.orientation in _MIRRORED else image.size


def _checked(file: ImageFile, marked: Marked, size: tuple[int, int], faults: _Faults) -> list[Box]:
    """Return the boxes that are fit to use, as fractions of the upright photo."""
    frame, mirrored = _labelled_frame(file, marked, size, faults)
    units, kept = (1, 1) if marked.in_fractions else frame, list[Box]()
    for box in marked.boxes:
        corners = [value / units[at % 2] for at, value in enumerate(box.corners)]
        if mirrored is not None:
            spans = [(corners[1], corners[3]), (corners[0], corners[2])]
            spans = [
                (1 - b, 1 - a) if m else (a, b) for (a, b), m in zip(spans, mirrored, strict=True)
            ]
            corners = [spans[0][0], spans[1][0], spans[0][1], spans[1][1]]
        left, top, right, bottom = inside = [min(max(value, 0.0), 1.0) for value in corners]
        shown = ", ".join(f"{value:g}" for value in box.corners)
        where = f"{box.name} ({shown}) of {file.path.name} in {marked.origin.name}"
        if not (all(map(math.isfinite, corners)) and left < right and top < bottom):
            faults[_SKIPPED].append(where)
        elif len(kept) == MOST_BOXES:
            faults[_SURPLUS].append(where)
        else:
            if any(abs(corners[at] - inside[at]) * size[at % 2] > _ROUNDING for at in range(4)):
                faults[_CLIPPED].append(where)
            scale = math.prod(size) / math.prod(frame)
            area = (
                box.area * scale if box.area else (right - left) * (bottom - top) * math.prod(size)
            )
            kept.append(box._replace(corners=tuple(inside), area=area))
    return kept


def _labelled_frame(
    file: ImageFile, marked: Marked, size: tuple[int, int], faults: _Faults
) -> tuple[tuple[float, float], tuple[bool, bool] | None]:
    """Return the size of the picture that was labelled and, if that lay on its side, its turn."""
    declared = marked.size
    if declared is None or declared == size or not marked.boxes:
        return size, None
    note = "{} is {}x{}, not {:g}x{:g}".format(file.path.name, *size, *declared)
    if declared == size[::-1]:
        with open_image(file.path) as image:
            turn = _MIRRORED.get(image.getexif().get(ExifTags.Base.Orientation, 1))
        if turn is not None:
            faults[_TURNED].append(note)
            return declared, turn
    is_resized = math.isclose(declared[0] / declared[1], size[0] / size[1], rel_tol=0.02)
    if not (is_resized and marked.in_fractions):
        faults[_SCALED if is_resized else _STALE].append(note)
    return declared if is_resized else size, None


def _report(faults: _Faults, boxes: int, origin: Path) -> None:
    skipped = faults.get(_SKIPPED, [])
    if 2 * len(skipped) > boxes > 0 and len(skipped) > 2:
        raise UsageError(
            f"Most of the boxes of {origin} have no area inside their image, such as {skipped[0]}. "
            "Are their numbers in another order, or in other units?"
        )
    for fault, cases in faults.items():
        noun = "box(es)" if fault in (_SKIPPED, _CLIPPED, _SURPLUS) else "image(s)"
        warnings.warn(f"{fault}: {count_and_list(cases, noun)}.", stacklevel=2)
