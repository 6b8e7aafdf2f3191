"""What the caller asks of the opener."""

from collections.abc import Sequence
from dataclasses import dataclass

from keras_cnnfam.data.split import REGION_KINDS, VECTOR_KINDS, Kind

# The kinds that data itself can show. Identities look like classes.
ANY_KIND: tuple[Kind, ...] = ("classes", *REGION_KINDS, *VECTOR_KINDS)


@dataclass(frozen=True)
class Reading:
    """How to read some data.

    Attributes:
        kinds: The kinds of target that the caller can use. The data chooses among several, and
            where it has none of them, it is read as the first. With "other", it may have no labels.
        columns: The table's columns, or the other data's names, to read.
        likely_columns: Columns to read if the data is a table that has them.
        group: The table's column of groups, a pattern that finds them in paths, or "none".
        likely_group: The one to use if it fits the data.
        exclude: Globs of files and folders to pass over.
        ignore: The values of masks, or the names of outlines, that mean unlabelled.
        classes: How many there are, for arrays that do not name them.
        trains: Whether a new model will learn from it, for which it must be fit.
        only_tested: Leave out, unchecked, the files that a test would not use.
    """

    kinds: Sequence[Kind] = ANY_KIND
    columns: Sequence[str] = ()
    likely_columns: Sequence[str] = ()
    group: str | None = None
    likely_group: str | None = None
    exclude: Sequence[str] = ()
    ignore: Sequence[str] = ()
    classes: int | None = None
    tfds_train_split: str = "train"
    skip_unreadable: bool = False
    trains: bool = True
    only_tested: bool = False

    @property
    def guesses(self) -> bool:
        return len(self.kinds) > 1 and bool(set(self.kinds) & set(VECTOR_KINDS))

    def usable(self, kind: Kind) -> Kind:
        """Return the kind to read data as that has this one."""
        return kind if kind in self.kinds else self.kinds[0]


def as_texts(given: int | str | Sequence[int | str]) -> tuple[str, ...]:
    return tuple(map(str, [given] if isinstance(given, int | str) else given))
