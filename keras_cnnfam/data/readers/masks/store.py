"""From photos with masks or outlines to a store: each mask upright, checked and packed."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image
from tqdm.auto import tqdm

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.account import Noted, count_and_list, current_account, leave_out
from keras_cnnfam.data.inspection import Checked, ImageFile
from keras_cnnfam.data.mask_split import MaskSplit
from keras_cnnfam.data.read_ahead import Unreadable, read_each
from keras_cnnfam.data.readers.masks import outlines, values
from keras_cnnfam.data.readers.masks.pictures import Mask, read_mask
from keras_cnnfam.data.readers.masks.turning import turns_for
from keras_cnnfam.data.readers.text_files import refuse_two_spellings
from keras_cnnfam.data.reading import Reading
from keras_cnnfam.formats.legend import BACKGROUND, VOID, Legend


def with_checked_masks(checked: Checked, origin: Path, reading: Reading) -> Checked:
    """Return the photos with a `Mask` each, in place of its file or its annotations."""
    pairs = [(file.path, entry.target) for entry, file in checked if isinstance(entry.target, Path)]
    turns = turns_for(pairs)
    current_account().read.update(mask for _, mask in pairs)

    def read(at: int) -> Mask:
        entry, file = checked[at]
        if not pairs:
            return outlines.draw_mask(entry.target, file.path, file.size)
        mask = read_mask(entry.target, turns[at])
        size = Image.open(io.BytesIO(mask.png)).size
        if size != file.size:
            raise Unreadable("it is {}x{}, and its photo {}x{}".format(*size, *file.size))
        return mask

    masks = read_each(read, range(len(checked)))
    shown = tqdm(masks, "Reading masks", len(checked), leave=False, disable=None, delay=1)
    kept, faults = [], []
    for mask, (entry, file) in zip(shown, checked, strict=True):
        if isinstance(mask, Unreadable):
            faults.append(Noted(entry.target, str(mask)))
        else:
            kept.append((entry._replace(target=mask), file))
    if faults and not (reading.skip_unreadable and kept):
        raise UsageError(
            f"Cannot use {count_and_list([*map(str, faults)], 'mask(s)')}. Repair them, or go on "
            "without them by --skip_unreadable."
        )
    leave_out("Cannot be used", faults, "mask(s)")
    return kept


def store_with_masks(
    files: Sequence[ImageFile], masks: Sequence[Mask], origin: Path, reading: Reading
) -> tuple[Sequence[str], MaskSplit]:
    """Return the classes' names, and a store of the images."""
    names: Sequence[str]
    ignore = reading.ignore
    if masks[0].values[0] == BACKGROUND:
        places = {name: f"in {mask.origin.name}" for mask in masks for name in mask.values}
        refuse_two_spellings(origin, places)
        drawn = places.keys() - {BACKGROUND, outlines.UNLABELLED, *ignore}
        keys = names = (BACKGROUND, *sorted(drawn))
        if len(names) > VOID:
            raise UsageError(f"{origin} is past the limit of {VOID} classes.")
        legend = Legend(Legend.counting(len(names)).values, tuple(ignore))
    else:
        legend, masks = values.legend_of(masks, ignore)
        keys, names = legend.values, values.names_for(legend, origin)
    label_of, most = {x: label for label, x in enumerate(keys)}, max(len(x.values) for x in masks)
    tables, areas = np.full((len(masks), most), VOID, np.uint8), np.zeros((len(masks), most), int)
    for row, mask in enumerate(masks):
        tables[row, : len(mask.values)] = [label_of.get(value, VOID) for value in mask.values]
        areas[row, : len(mask.values)] = mask.areas
    with tf.device("CPU"):
        pngs = tf.constant([mask.png for mask in masks])
    fields = {"masks": pngs, "tables": tables, "areas": areas, "legend": legend}
    return names, MaskSplit.of(files, classes=len(names), **fields)
