"""Photos that belong together, such as one patient's, and so stay on one side of every split."""

import itertools
import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from keras_cnnfam.data.image_table import ImageTable
from keras_cnnfam.data.listing import count_and_list
from keras_cnnfam.data.text_files import TABLE_SUFFIXES

if TYPE_CHECKING:
    from keras_cnnfam.data.file_split import FileSplit


def with_groups(splits: Mapping[str, "FileSplit"], origin: Path) -> dict[str, "FileSplit"]:
    """Return the splits with their photos' groups, if `origin` is a table that gives them."""
    is_table = origin.suffix.lower() in TABLE_SUFFIXES and origin.is_file()
    if not is_table or (column := (table := ImageTable(origin)).group_column) is None:
        return dict(splits)
    # A photo with a blank cell is a group of its own.
    group_of = {
        table.image(row).absolute(): row.cell(column).casefold() or f"\n{row.line}"
        for row in table.rows
    }
    names = {role: [group_of[x.path] for x, _ in split.files()] for role, split in splits.items()}
    labels = np.concatenate([split.labels[split.rows] for split in splits.values()]).tolist()
    pairs = set(zip(itertools.chain(*names.values()), labels, strict=True))
    if 1 < len(pairs) == len(dict(pairs)) == len(set(labels)):
        return dict(splits)  # the column is the one that is learnt
    grouped = {}
    for role, split in splits.items():
        groups = np.zeros(len(split.labels), np.int64)
        groups[split.rows] = np.unique(names[role], return_inverse=True)[1]
        grouped[role] = replace(split, groups=groups)
    roles = Counter(name for each in names.values() for name in set(each))
    if shared := sorted(name for name, count in roles.items() if count > 1):
        warnings.warn(
            f"The split column of {origin} puts {count_and_list(shared, 'group(s)')} on both "
            "sides, so its scores may flatter. Without that column, whole groups are set aside.",
            stacklevel=2,
        )
    return grouped
