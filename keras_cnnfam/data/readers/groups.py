"""The user's groups, such as patients, whose photos must stay on one side of every split."""

import hashlib
import re
import warnings
from collections import Counter
from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.account import count_and_list
from keras_cnnfam.data.listing import Entry, Listing, normal_name
from keras_cnnfam.data.pillow_decoding import has_image_suffix
from keras_cnnfam.formats.learnt import shortened

NO_GROUPS = "none"

_FEWEST_IDS = 8
_LARGEST_SHARE = 0.34  # of the images, under one id
_LEAST_REPEATED = 0.2  # of the images, under ids that have several
_MOSTLY = 0.8


def by_pattern(listing: Listing, pattern: str, root: Path) -> Listing:
    """Give each file the group that the pattern's first group finds in its path.

    It is searched in the path under `root`, then in the file's name, and then in the whole path.
    """
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise UsageError(f"--group {pattern} is no column, and no pattern: {error}.") from None

    def group_of(path: Path) -> str | None:
        inner = path.relative_to(root) if path.is_relative_to(root) else path
        texts = (normal_name(x) for x in (inner.as_posix(), path.name, path.absolute().as_posix()))
        found = next(filter(None, map(expression.search, texts)), None)
        return found and found[min(1, expression.groups)]

    entries = [entry._replace(group=group_of(entry.path)) for entry in listing.entries]
    lone = [str(x.path) for x in entries if not x.group and has_image_suffix(x.path)]
    if not any(entry.group for entry in entries):
        raise UsageError(
            f"--group {pattern} is no column, and matches no path, such as {lone[:1]}."
        )
    if lone:
        message = f"--group {pattern} finds nothing in {count_and_list(lone)}. Each stands alone."
        warnings.warn(message, stacklevel=2)
    return listing._replace(entries=entries, group=pattern)


def repeat_as_ids(cells: Sequence[str], files: Sequence[str]) -> bool:
    """Return whether a column has many values, which repeat as the ids of subjects do."""
    sizes = Counter(cell for cell, _ in set(zip(cells, files, strict=True)) if cell)
    images = len(set(files))
    repeated = sum(size for size in sizes.values() if size > 1)
    is_spread = len(sizes) >= _FEWEST_IDS and max(sizes.values()) <= _LARGEST_SHARE * images
    return is_spread and repeated >= _LEAST_REPEATED * images


def mostly_decides(keys: Sequence[Hashable], values: Sequence[Hashable]) -> bool:
    """Return whether most keys that repeat come with just one value."""
    repeated = [key for key, count in Counter(keys).items() if count > 1]
    kinds = Counter(key for key, _ in set(zip(keys, values, strict=True)))
    return bool(repeated) and sum(kinds[key] == 1 for key in repeated) >= _MOSTLY * len(repeated)


def group_digests(entries: Sequence[Entry]) -> np.ndarray | None:
    """Return a hash of each file's group. A file that has none is a group of its own."""
    if not any(entry.group for entry in entries):
        return None
    names = (
        normal_name(x.group).casefold() if x.group else str(x.path.absolute()) for x in entries
    )
    return shortened(hashlib.sha256(x.encode(errors="surrogatepass")).digest() for x in names)
