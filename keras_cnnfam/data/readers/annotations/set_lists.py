"""Text files that list a set's images, such as train.txt and test_list.txt."""

import re
from pathlib import Path

from keras_cnnfam.data.account import leave_out
from keras_cnnfam.data.listing import Listing
from keras_cnnfam.data.readers.annotations.marks import Marked
from keras_cnnfam.data.readers.annotations.matching import image_of
from keras_cnnfam.data.readers.image_index import ImageIndex
from keras_cnnfam.data.readers.roles import role_of_list
from keras_cnnfam.data.readers.text_files import read_text

_OF_VOCS_TASKS = {"Action", "Layout", "Main", "Segmentation"}
_AFTER_THE_NAME = re.compile(r"(\s+-?\d+)+$")  # such as its class's number
_MOSTLY = 0.9


def listed_roles(index: ImageIndex, for_masks: bool = False) -> dict[Path | None, str]:
    """Return the set of each image that a list names."""
    texts = (file for file in index.files if file.suffix.lower() == ".txt")
    others = _OF_VOCS_TASKS - {"Segmentation" if for_masks else "Main"}
    lists = {x: role_of_list(x.stem) for x in texts if x.parent.name not in others}
    roles: dict[Path | None, str] = {}
    for role in ("test", "validation", "train"):
        # An image's own label file may be called test_1.txt.
        for file in (x for x in lists if lists[x] == role and not index.ending_in((x.stem,))):
            for line in filter(None, map(str.strip, read_text(file).splitlines())):
                named = Marked(file, (line, _AFTER_THE_NAME.sub("", line[:1000])))
                roles.setdefault(image_of(named, index), role)
    roles.pop(None, None)
    return roles


def with_listed_sets(listing: Listing, root: Path) -> Listing:
    """Give images that have no sets those of a folder's lists, if these divide nearly all."""
    if any(entry.role != "train" for entry in listing.entries):
        return listing
    roles = listed_roles(ImageIndex(root))
    if not roles:
        return listing
    listed = [x._replace(role=roles[x.path]) for x in listing.entries if x.path in roles]
    sets = {entry.role for entry in listed}
    if "train" not in sets or len(sets) < 2 or len(listed) < _MOSTLY * len(listing.entries):
        return listing
    leave_out("In no list of a split", [x.path for x in listing.entries if x.path not in roles])
    return listing._replace(entries=listed)
