"""The words by which folders and files tell of a data set's layout, and so not of its classes."""

import functools
import re
import unicodedata

IMAGE_WORDS = frozenset(
    {"images", "image", "imgs", "img", "jpeg", "jpegimages", "photos", "pictures", "frames"}
)
_MASK_WORDS = frozenset(
    {
        *("mask", "masks", "seg", "segmentation", "segmentations", "gt", "groundtruth", "truth"),
        *("label", "labels", "annot", "annotation", "annotations", "trimap", "trimaps"),
    }
)
# VOC's SegmentationClass, or ground_truth.
_BESIDE_MASK_WORDS = frozenset({"class", "object", "ground", "binary", *IMAGE_WORDS})
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_A-Za-z]+")


@functools.lru_cache(maxsize=4096)
def words_of(name: str) -> tuple[str, ...]:
    """Return the words of a name, in lower case and without accents."""
    letters = (x for x in unicodedata.normalize("NFD", name) if not unicodedata.combining(x))
    plain = unicodedata.normalize("NFC", "".join(letters))
    return tuple(word.lower() for word in _WORD.findall(plain))


def is_mask_word(word: str) -> bool:
    return word in _MASK_WORDS


def names_masks(folder: str) -> bool:
    """Return whether a folder's name says masks and no more. `with_mask` is a class."""
    words = set(words_of(folder))
    return bool(words & _MASK_WORDS) and words <= _MASK_WORDS | _BESIDE_MASK_WORDS
