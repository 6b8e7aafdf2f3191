"""The registry of readers for the kinds of target that mark regions of an image."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from keras_cnnfam.data.file_split import FileSplit
from keras_cnnfam.data.inspection import Checked, ImageFile
from keras_cnnfam.data.readers import boxes
from keras_cnnfam.data.readers.masks import store
from keras_cnnfam.data.reading import Reading
from keras_cnnfam.data.split import Kind

_Stored = tuple[Sequence[str], FileSplit]


class RegionReader(NamedTuple):
    """`check` keeps the images whose targets are fit to use. `store` also names the classes."""

    check: Callable[[Checked, Path, Reading], Checked]
    store: Callable[[Sequence[ImageFile], list[Any], Path, Reading], _Stored]


REGION_READERS: dict[Kind, RegionReader] = {
    "boxes": RegionReader(boxes.with_checked_boxes, boxes.store_with_boxes),
    "masks": RegionReader(store.with_checked_masks, store.store_with_masks),
}
