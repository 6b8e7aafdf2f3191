"""Whether some files have masks, as pictures or as outlines."""

import contextlib
from pathlib import Path

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.account import on_trial
from keras_cnnfam.data.listing import Entry, files_under
from keras_cnnfam.data.readers import guessing
from keras_cnnfam.data.readers.annotations.finding import is_annotated, list_annotated
from keras_cnnfam.data.readers.annotations.formats import format_of
from keras_cnnfam.data.readers.masks.pairing import Pairs
from keras_cnnfam.data.readers.tables.image_rows import tables_in
from keras_cnnfam.data.reading import Reading
from keras_cnnfam.data.split import Kind

KIND: Kind = "masks"


def find(path: Path, reading: Reading) -> list[Entry] | None:
    """List the photos with their masks, if those are asked for or are all that a folder offers."""
    if tuple(reading.kinds) == (KIND,):
        return _asked_for(path, reading)
    if KIND not in reading.kinds or not path.is_dir() or reading.columns:
        return None
    pairs, has_table = Pairs(path), False
    if not (pairs.are_of_most_photos() and pairs.look_flat()):
        return None
    with on_trial(), contextlib.suppress(UsageError):
        has_table = tables_in(path, format_of) is not None
    if pairs.is_in_classes or has_table:
        held = f"masks, and also {'a table' if has_table else 'folders that may be classes'}"
        guessing.ask(path, held, KIND, "classes")
    return pairs.entries(reading.skip_unreadable)


def _asked_for(path: Path, reading: Reading) -> list[Entry]:
    pairs = Pairs(path) if path.is_dir() else None
    is_drawn = any(map(format_of, files_under(path))) if pairs else is_annotated(path)
    if pairs and pairs.masks and (not is_drawn or pairs.look_flat()):
        return pairs.entries(reading.skip_unreadable)
    if not is_drawn:
        raise UsageError(
            f"{path} has no masks. Give a folder with images/a.jpg and masks/a.png, or with a.jpg "
            "and a_mask.png; or polygons as COCO, YOLO or LabelMe."
        )
    return list_annotated(path)
