"""Files that lie with a photo and are no photos of their own: its mask, overlay or other format."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from keras_cnnfam.data.inspection import Checked, ImageFile
from keras_cnnfam.data.readers.layout_names import is_mask_word, names_masks, words_of

_TWIN_WORDS = {"overlay", "overlays", "thumb", "thumbs", "thumbnail", "thumbnails", "depth"}
_PARTS = re.compile(r"[^\W_]+")
_MOST_ADDED = 3  # parts of a name, as in _ground_truth_1
_MOST_NAMESAKES = 20  # that are compared, for a name such as 1.png in every folder
_FLAT = 0.85  # the least flatness of a mask
_FLATTER = 0.5  # A mask has at most this share of its photo's changes from pixel to pixel.
_MOSTLY = 0.8
_SAME_PICTURE = 3  # grey levels between two sketches, on average


class _Pair(NamedTuple):
    """A file, and one whose name it repeats. Pairs that are named in one way share a `habit`."""

    twin: int
    photo: int
    habit: tuple[object, ...]
    is_named_so: bool


def find_twins(checked: Checked) -> dict[int, int]:
    """Return the position of each twin's photo, by its own.

    A twin repeats a photo's name within its class. Its name or folder must also say what it is, or
    else it and most files that are named in its way must look like masks.
    """
    by_habit, twins = defaultdict(list), {}
    for pair in _pairs(checked):
        by_habit[pair.habit].append(pair)
    for pairs in by_habit.values():
        files = [(checked[pair.twin][1], checked[pair.photo][1]) for pair in pairs]
        are_masks = np.mean([_looks_like_its_mask(*each) for each in files]) >= _MOSTLY
        for pair, (twin, photo) in zip(pairs, files, strict=True):
            if pair.is_named_so or are_masks or _is_its_copy(twin, photo):
                twins[pair.twin] = pair.photo
    return twins | _in_a_folder_of_masks(checked)


def _pairs(checked: Checked) -> Iterator[_Pair]:
    names = [tuple(_PARTS.findall(file.path.stem.casefold())) for _, file in checked]
    owners = [(entry.role, np.asarray(entry.target).tobytes()) for entry, _ in checked]
    by_name = defaultdict(list)
    for at, key in enumerate(zip(owners, names, strict=True)):
        by_name[key].append(at)

    for twin, name in enumerate(names):
        for shorter, added in _shortenings(name):
            namesakes = by_name.get((owners[twin], shorter), ())
            if namesakes and namesakes != [twin]:
                yield from _paired(checked, twin, namesakes[:_MOST_NAMESAKES], added)


def _shortenings(name: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], tuple[str, ...]]]:
    """Yield the name, and then the name less some first or last parts, with those parts."""
    yield name, ()
    for count in range(1, min(_MOST_ADDED + 1, len(name))):
        yield name[:-count], name[-count:]
        yield name[count:], name[:count]


def _paired(
    checked: Checked, twin: int, namesakes: Sequence[int], added: tuple[str, ...]
) -> Iterator[_Pair]:
    own, words = checked[twin][1].path, words_of(" ".join(added))
    for photo in namesakes:
        other = checked[photo][1].path
        folders = tuple(name for name in own.parent.parts if name not in other.parent.parts)
        is_named_so = any(is_mask_word(word) or word in _TWIN_WORDS for word in words)
        if is_named_so and own.parent != other.parent:
            is_named_so = False  # Its namesake may be in another session's folder.
        is_named_so |= any(names_masks(x) or x.casefold() in _TWIN_WORDS for x in folders)
        if photo != twin:
            habit = tuple(words), bool(added), folders, own.suffix.lower(), other.suffix.lower()
            yield _Pair(twin, photo, habit, is_named_so)


def _looks_like_its_mask(twin: ImageFile, photo: ImageFile) -> bool:
    is_flatter = 1 - twin.flatness < _FLATTER * (1 - photo.flatness)
    return twin.size == photo.size and twin.flatness >= _FLAT and is_flatter


def _is_its_copy(twin: ImageFile, photo: ImageFile) -> bool:
    """Return whether it is the same picture in a later suffix, as a phone's JPEG of its HEIC."""
    is_beside = twin.path.with_suffix("") == photo.path.with_suffix("")
    if not is_beside or twin.path.suffix.lower() <= photo.path.suffix.lower():
        return False
    return bool(np.abs(twin.sketch.astype(int) - photo.sketch).mean() < _SAME_PICTURE)


def _in_a_folder_of_masks(checked: Checked) -> dict[int, int]:
    """Find a folder such as masks/ that passes for a class, though it masks another's photos."""
    folders = {x for x in {file.path.parent for _, file in checked} if names_masks(x.name)}
    if not folders:
        return {}
    photos = {
        (entry.role, tuple(_PARTS.findall(file.path.stem.casefold()))): at
        for at, (entry, file) in enumerate(checked)
        if file.path.parent not in folders
    }
    members, masks = defaultdict(list), {}
    for at, (entry, file) in enumerate(checked):
        if file.path.parent in folders:
            members[file.path.parent].append(at)
            names = _shortenings(tuple(_PARTS.findall(file.path.stem.casefold())))
            photo = next(
                (photos[key] for x, _ in names if (key := (entry.role, x)) in photos), None
            )
            if photo is not None and _looks_like_its_mask(file, checked[photo][1]):
                masks[at] = photo
    whole = (each for each in members.values() if np.isin(each, list(masks)).mean() >= _MOSTLY)
    return {at: masks.get(at, at) for each in whole for at in each}
