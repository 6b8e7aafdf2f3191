"""What every reader of targets gives."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from keras_cnnfam.data.image_table import ImageTable
from keras_cnnfam.data.split import Split

Kind = Literal["tags", "numbers", "places"]
Targets = Kind | Literal["identities"] | None  # of any task; None is classes or boxes


class Listed(NamedTuple):
    """Files that nothing has checked yet. `values` has a row for each, and a column a name."""

    names: Sequence[str]
    roles: Sequence[str]
    paths: Sequence[Path]
    values: np.ndarray

    @classmethod
    def of(cls, table: ImageTable, names: Sequence[str], values: np.ndarray) -> "Listed":
        return cls(names, [*map(table.role, table.rows)], [*map(table.image, table.rows)], values)

    def only(self, is_kept: np.ndarray) -> "Listed":
        roles, paths = [*compress(self.roles, is_kept)], [*compress(self.paths, is_kept)]
        return Listed(self.names, roles, paths, self.values[is_kept])


class Opened(NamedTuple):
    """Splits by role. An example's "target" has a number for each of `names`."""

    names: tuple[str, ...]
    splits: dict[str, Split]


def unnamed_values(count: int) -> tuple[str, ...]:
    return tuple(f"value_{number + 1}" for number in range(count))
