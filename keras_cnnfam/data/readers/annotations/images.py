"""Finding the image that an annotation speaks of."""

import functools
import os
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.listing import entries, files_under, normal_name
from keras_cnnfam.data.pillow_decoding import has_image_suffix
from keras_cnnfam.data.readers.annotations.marks import Marked
from keras_cnnfam.data.readers.roles import role_named_by

_IMAGE_FOLDERS = {"images", "image", "imgs", "img", "jpegimages", "photos"}
_MASK_FOLDERS = {"segmentationclass", "segmentationobject", "masks"}
_LEVELS_UP = 2


def is_layout_folder(folder: Path) -> bool:
    """Return whether a folder's name tells of a data set's layout, and so not of a class."""
    is_known = "".join(filter(str.isalpha, folder.name.lower())) in (
        *_IMAGE_FOLDERS,
        *_MASK_FOLDERS,
    )
    return is_known or role_named_by([folder.name]) is not None


class ImageIndex:
    """The images under a folder. If it has none, those in the usual folders beside or above it."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @functools.cached_property
    def files(self) -> list[Path]:
        return files_under(self.root)

    def find(self, marked: Marked) -> Path | None:
        """Return the file of an annotated image.

        Of several with its name, the one whose folders agree best is taken.
        """
        for name in marked.names:
            written = PurePosixPath(name.replace("\\", "/"))
            direct = marked.origin.parent / written
            if has_image_suffix(direct) and os.path.isfile(direct):  # noqa: PTH113 (Path's may raise)
                return direct
            stem = written.stem if has_image_suffix(direct) else written.name
            found = self._by_stem.get(_folded(stem))
            if found:
                return self._nearest(found, written, marked.origin)
        return None

    def others(self, images: Collection[Path | None], is_beside: bool = True) -> list[Path]:
        """Return the other images in the folders of these; or else those in other folders."""
        folders = {image.parent for image in images if image}
        listed = (image for each in self._by_stem.values() for image in each)
        return sorted(x for x in listed if (x.parent in folders) == is_beside and x not in images)

    @functools.cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        images = list(filter(has_image_suffix, self.files))
        for above in Path(os.path.abspath(self.root)).parents[:_LEVELS_UP]:  # noqa: PTH100
            if not images:
                folders = (x for x in entries(above) if is_layout_folder(x) and x.is_dir())
                images = [x for each in folders for x in files_under(each) if has_image_suffix(x)]
        by_stem = defaultdict(list)
        for image in images:
            if image.parent.name.lower() not in _MASK_FOLDERS:
                by_stem[_folded(image.stem)].append(image)
        return by_stem

    def _nearest(self, found: list[Path], written: PurePosixPath, origin: Path) -> Path:
        role = role_named_by((*origin.parts[len(self.root.parts) :], *written.parts[:-1]))

        def agreement(image: Path) -> tuple[object, ...]:
            pairs = enumerate(zip(image.parts[::-1], written.parts[::-1], strict=False))
            return (
                next((at for at, (a, b) in pairs if a != b), len(written.parts)),
                role_named_by(image.parts[len(self.root.parts) : -1]) == role,
                len({*image.parts[:-1]} & {*origin.parts[:-1]}),
                image.stem == origin.stem,
                -len(image.parts),
            )

        best, *others = sorted(found, key=agreement, reverse=True) if found[1:] else found
        if others and agreement(others[0]) == agreement(best):
            raise UsageError(f"{origin} could mean {best} or {others[0]}. Rename or remove one.")
        return best


def _folded(name: str) -> str:
    return normal_name(name).casefold()
