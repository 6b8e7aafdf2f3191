"""Photos that belong together, such as one patient's, and so stay on one side of every split."""

import warnings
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
    grouped, roles_of = dict(splits), dict[str, set[str]]()
    for role, split in splits.items():
        names = [group_of[file.path] for file, _ in split.files()]
        groups = np.zeros(len(split.labels), np.int64)
        groups[split.rows] = np.unique(names, return_inverse=True)[1]
        pairs = np.unique(np.stack([groups, split.labels], 1)[split.rows], axis=0)
        is_the_class = 1 < len(pairs) == len(set(names)) == len(set(pairs[:, 1]))
        grouped[role] = split if is_the_class else replace(split, groups=groups)
        for name in () if is_the_class else names:
            roles_of.setdefault(name, set()).add(role)
    if shared := [name for name, roles in roles_of.items() if len(roles) > 1]:
        warnings.warn(
            f"The split column of {origin} puts {count_and_list(shared, 'group(s)')} on both "
            "sides, so its scores may flatter. Without that column, whole groups are set aside.",
            stacklevel=2,
        )
    return grouped
