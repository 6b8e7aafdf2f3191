"""Finding the image that a table or an annotation speaks of, however it writes the name."""

import functools
import os
import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from urllib.parse import unquote

from keras_cnnfam.data.account import current_account
from keras_cnnfam.data.exclusion import is_excluded
from keras_cnnfam.data.listing import files_under, normal_name, subfolders
from keras_cnnfam.data.pillow_decoding import has_image_suffix, image_suffixes
from keras_cnnfam.data.readers.layout_names import IMAGE_WORDS, names_masks, words_of
from keras_cnnfam.data.readers.roles import roles_in

Parts = tuple[str, ...]

_LEVELS_UP = 2
_CONVERTED_FROM = (".dcm", ".dicom", ".nii", ".gz", ".npy")
_TOKEN = re.compile(r"\d+|[^\W\d_]+")


def is_layout_folder(folder: Path) -> bool:
    """Return whether a folder's name tells of a data set's layout, and so not of a class."""
    words = set(words_of(folder.name))
    holds_masks = names_masks(folder.name) and words != {"mask"}  # which is a class of faces
    return (bool(words) and words <= IMAGE_WORDS) or holds_masks or bool(roles_in([folder.name]))


def written_parts(name: str) -> Parts:
    """Return the names in a path or URL of any system."""
    if "://" in name or "?d=" in name:  # The second is Label Studio's, for its local files.
        name = unquote(name.rpartition("?d=")[2].partition("?")[0])
    return tuple(part for part in name.replace("\\", "/").split("/") if part not in ("", ".", ".."))


def has_a_files_suffix(name: str) -> bool:
    suffix = os.path.splitext(name.partition("?")[0])[1].lower()  # noqa: PTH122 (Path's is slow)
    return suffix in image_suffixes() or suffix in _CONVERTED_FROM


def folded(name: str) -> str:
    return normal_name(name).casefold()


def stem_of(name: str) -> str:
    """Return a folded name without its suffixes, as of a.jpg, a.dcm or a.dcm.png."""
    while has_a_files_suffix(name) and "." in name:
        name = name.rpartition(".")[0]
    return folded(name)


class ImageIndex:
    """The images under a folder. If it has none, those in the usual folders beside or above it."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._by_ending = functools.cache(self._index_endings)

    @functools.cached_property
    def files(self) -> list[Path]:
        return files_under(self.root)

    @functools.cached_property
    def images(self) -> list[Path]:
        """They include the excluded ones, so that a name of one does not find another."""
        images = list(filter(has_image_suffix, self.files))
        for above in Path(os.path.abspath(self.root)).parents[:_LEVELS_UP]:  # noqa: PTH100
            if not images:
                folders = filter(is_layout_folder, subfolders(above))
                images = [x for each in folders for x in files_under(each) if has_image_suffix(x)]
        for path in list(current_account().excluded):
            images += filter(has_image_suffix, path.rglob("*") if path.is_dir() else [path])
        masks = {x for x in {image.parent for image in images} if _holds_masks(x, self.root)}
        return [image for image in images if image.parent not in masks] or images

    def ending_in(self, parts: Parts) -> list[Path]:
        """Return the images whose paths end so, but for letter case and suffixes."""
        if not parts:
            return []
        ending = (*map(folded, parts[:-1]), stem_of(parts[-1]))
        return _preferring_used(self._by_ending(len(parts)).get(ending, []), self.root)

    def with_id(self, name: str) -> list[Path]:
        """Return the images with this id in their names, as 7 and 7.0 are in 007 and img_7.

        An id of several parts may begin in the image's folder, as 2-7 does in video_2/7.
        """
        wanted = _tokens(stem_of(name).removesuffix(".0"))
        rarest = min((self._by_token.get(token, []) for token in wanted), key=len, default=[])
        found = [image for image, own, _ in rarest if own == wanted]
        found = found or [image for image, own, _ in rarest if _contains(own, wanted)]
        found = found or [x for x, _, longer in rarest if longer[-len(wanted) :] == wanted]
        return _preferring_used(found, self.root)

    def others(self, images: Collection[Path | None], is_beside: bool = True) -> list[Path]:
        """Return the other images in the folders of these; or else those in other folders."""
        folders = {image.parent for image in images if image}
        found = (x for x in self.images if x not in images and (x.parent in folders) == is_beside)
        return [image for image in found if not is_excluded(image, self.root)]

    def _index_endings(self, count: int) -> dict[Parts, list[Path]]:
        found = defaultdict(list)
        for image in self.images:
            folders = image.absolute().parts[-count:-1] if count > 1 else ()
            found[(*map(folded, folders), stem_of(image.name))].append(image)
        return found

    @functools.cached_property
    def _by_token(self) -> dict[str, list[tuple[Path, Parts, Parts]]]:
        """Each image under its tokens: with those of its name, and of its folder and name."""
        found = defaultdict(list)
        for image in self.images:
            own = _tokens(stem_of(image.name))
            longer = (*_tokens(folded(image.parent.name)), *own)
            for token in set(longer):
                found[token].append((image, own, longer))
        return found


def _holds_masks(folder: Path, root: Path) -> bool:
    return folder != root and names_masks(folder.name) and is_layout_folder(folder)


def _preferring_used(images: list[Path], root: Path) -> list[Path]:
    if len(images) < 2 or not current_account().excluded:
        return images
    return [image for image in images if not is_excluded(image, root)] or images


def _tokens(stem: str) -> Parts:
    return tuple(x.lstrip("0") or "0" if x.isdecimal() else x for x in _TOKEN.findall(stem))


def _contains(tokens: Parts, wanted: Parts) -> bool:
    return any(tokens[at : at + len(wanted)] == wanted for at in range(len(tokens)))
