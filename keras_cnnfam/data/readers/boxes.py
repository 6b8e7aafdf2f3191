"""From annotated images to a store: each box put in its upright photo's frame, and checked."""

import math
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import ExifTags

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.account import Noted, count_and_list, leave_out
from keras_cnnfam.data.box_split import COLUMNS, BoxSplit
from keras_cnnfam.data.inspection import Checked, ImageFile
from keras_cnnfam.data.pillow_decoding import open_image
from keras_cnnfam.data.readers.annotations.marks import Box, Marked, around, around_turned
from keras_cnnfam.data.readers.text_files import refuse_two_spellings
from keras_cnnfam.data.reading import Reading

MOST_BOXES = 1000  # in an image

_ROUNDING = 1.01  # pixels past the border that are clipped without a word
# By EXIF orientation: whether x and y are mirrored, once they have been swapped.
_MIRRORED = {5: (False, False), 6: (True, False), 7: (True, True), 8: (False, True)}

_SKIPPED = "Skipped, having no area inside the image"
_CLIPPED = "Clipped to the image"
_REVERSED = "Drawn backwards, so their corners are swapped"
_TURNED = "Labelled before their EXIF rotation, so their boxes are turned too"
_SCALED = "Resized since they were labelled, so their boxes are scaled too"
_STALE = "Not of the size that their annotations declare, so check their boxes"
_Faults = defaultdict[str, list[str]]


def with_checked_boxes(checked: Checked, origin: Path, reading: Reading) -> Checked:
    """Return the images with the boxes that are fit to use, as fractions of the upright photo.

    An image that would lose an object is left out, or that would be learnt as background.
    """
    places = {box.name: x.target.origin.name for x, _ in checked for box in x.target.boxes}
    refuse_two_spellings(origin, places)
    faults: _Faults = defaultdict(list)
    kept, unplaced, crowded = [], [], []
    for entry, file in checked:
        marked = entry.target
        if not math.isfinite(sum(sum(box.corners) + box.degrees for box in marked.boxes)):
            unplaced.append(Noted(file.path, f"in {marked.origin.name}"))
        elif len(marked.boxes) > MOST_BOXES:
            crowded.append(file.path)
        else:
            fit = replace(marked, boxes=_checked(file, marked, faults))
            kept.append((entry._replace(target=fit), file))
    _report(faults, sum(len(entry.target.boxes) for entry, _ in checked), origin)
    leave_out(
        "An object's box is blank, NaN or in a form that we do not read", unplaced, "image(s)"
    )
    leave_out(f"Past the limit of {MOST_BOXES:,} boxes", crowded, "image(s)")
    if not kept:
        cause = "a box that is blank, NaN or in a form that we do not read"
        raise UsageError(f"Every image of {origin} has {cause}, or over {MOST_BOXES:,} boxes.")
    return kept


def store_with_boxes(
    files: Sequence[ImageFile], marks: Sequence[Marked], origin: Path, reading: Reading
) -> tuple[list[str], BoxSplit]:
    """Return the names of the classes that have a box, sorted, and a store of the images."""
    boxes, sizes = [marked.boxes for marked in marks], [file.size for file in files]
    names = sorted({box.name for each in boxes for box in each})
    label_of = {name: label for label, name in enumerate(names)}
    rows = [(*box.corners, label_of[box.name], *box[2:5]) for each in boxes for box in each]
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


def _checked(file: ImageFile, marked: Marked, faults: _Faults) -> list[Box]:
    frame, mirrored = _labelled_frame(file, marked, file.size, faults)
    (width, height), kept = file.size, list[Box]()
    across, down = (1, 1) if marked.in_fractions else frame

    def note(fault: str, box: Box) -> None:
        shown = ", ".join(f"{value:g}" for value in box.corners)
        faults[fault].append(f"{box.name} ({shown}) of {file.path.name} in {marked.origin.name}")

    for box in marked.boxes:
        x1, y1, x2, y2 = box.corners
        if x1 > x2 or y1 > y2:
            note(_REVERSED, box)
            x1, y1, x2, y2 = around(box.corners)
        x1, y1, x2, y2 = x1 / across, y1 / down, x2 / across, y2 / down
        if box.degrees:
            pixels = around_turned(np.multiply((x1, y1, x2, y2), frame * 2).tolist(), box.degrees)
            x1, y1, x2, y2 = np.divide(pixels, frame * 2).tolist()
        if mirrored is not None:
            x1, y1, x2, y2 = y1, x1, y2, x2
            x1, x2 = (1 - x2, 1 - x1) if mirrored[0] else (x1, x2)
            y1, y2 = (1 - y2, 1 - y1) if mirrored[1] else (y1, y2)
        left, top, right, bottom = max(x1, 0.0), max(y1, 0.0), min(x2, 1.0), min(y2, 1.0)
        if not (left < right and top < bottom):
            note(_SKIPPED, box)
            continue
        if max(max(-x1, x2 - 1) * width, max(-y1, y2 - 1) * height) > _ROUNDING:
            note(_CLIPPED, box)
        area = (right - left) * (bottom - top) * (width * height)
        if box.area:
            area = box.area * (width * height / math.prod(frame))
        kept.append(Box(box.name, (left, top, right, bottom), box.is_crowd, box.is_difficult, area))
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
    skipped = list(dict.fromkeys([*faults.get(_SKIPPED, ()), *faults.get(_REVERSED, ())]))
    count = max(len(faults.get(fault, ())) for fault in (_SKIPPED, _REVERSED))
    if 2 * count > boxes and count > 2:
        raise UsageError(
            f"Most of the boxes of {origin} have no area inside their image, such as {skipped[0]}. "
            "Are their numbers in another order, or in other units?"
        )
    for fault, cases in faults.items():
        noun = "box(es)" if fault in (_SKIPPED, _CLIPPED, _REVERSED) else "image(s)"
        warnings.warn(f"{fault}: {count_and_list(cases, noun)}.", stacklevel=2)
