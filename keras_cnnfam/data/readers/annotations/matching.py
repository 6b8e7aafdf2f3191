"""Giving each annotation its image."""

import os
from pathlib import Path

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.pillow_decoding import has_image_suffix
from keras_cnnfam.data.readers.annotations.marks import Marked
from keras_cnnfam.data.readers.image_index import ImageIndex, Parts, written_parts
from keras_cnnfam.data.readers.roles import role_named_by

_MOST_COMPARED = 8  # namesakes, past which more of the written path narrows them first


def image_of(marked: Marked, index: ImageIndex) -> Path | None:
    """Return the file of an annotated image.

    Of several with its name, the one whose folders agree best is taken.
    """
    for name in marked.names:
        written = written_parts(name)
        found = index.ending_in(written[-1:])
        if len(found) == 1 == len(written) and found[0].name == name:
            return found[0]
        direct = Path(os.path.normpath(marked.origin.parent / name.replace("\\", "/")))
        if has_image_suffix(direct) and os.path.isfile(direct):  # noqa: PTH113 (Path's may raise)
            return direct
        for count in range(2, len(written) + 1):
            if len(found) > _MOST_COMPARED:
                found = index.ending_in(written[-count:]) or found
        if found:
            return _nearest(found, written, marked, index.root) if found[1:] else found[0]
    return None


def _nearest(found: list[Path], written: Parts, marked: Marked, root: Path) -> Path:
    origin, depth = marked.origin, len(root.parts)
    role = marked.role or role_named_by((*origin.parts[depth:], *written[:-1]))

    def agreement(image: Path) -> tuple[object, ...]:
        pairs = enumerate(zip(image.parts[::-1], written[::-1], strict=False))
        return (
            next((at for at, (a, b) in pairs if a != b), len(written)),
            role_named_by(image.parts[depth:-1]) == role,
            len({*image.parts[:-1]} & {*origin.parts[:-1]}),
            image.stem == origin.stem,
            -len(image.parts),
        )

    best, second, *_ = sorted(found, key=agreement, reverse=True)
    if agreement(second) == agreement(best):
        raise UsageError(
            f"{origin} could mean {best} or {second}. Rename one, or pass it over by --exclude."
        )
    return best
