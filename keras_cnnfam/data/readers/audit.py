"""Closing the account of a data set's files, so that none is passed over without a word."""

import os
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

from keras_cnnfam.data.account import current_account, note_left_out
from keras_cnnfam.data.exclusion import current_globs, matches
from keras_cnnfam.data.listing import files_in, subfolders
from keras_cnnfam.data.pillow_decoding import has_image_suffix


def account_for_the_rest(named: Path, used: Iterable[Path]) -> None:
    """Note each file that was neither used nor left out: in a folder, or beside a file's images."""
    account, used = current_account(), list(used)
    known = {_plain(path) for path in (*used, *account.read, *account.explained)}
    if named.is_dir():
        files = list(_files_under(named, known, frozenset()))
    else:
        files = [x for folder in sorted({path.parent for path in used}) for x in files_in(folder)]
    rest = [file for file in files if _plain(file) not in known]
    note_left_out("Images that nothing labels", [x for x in rest if has_image_suffix(x)])
    if named.is_dir():
        note_left_out(
            "Neither images nor their labels", [x for x in rest if not has_image_suffix(x)]
        )
        inside = (path for path in account.hidden if path.is_relative_to(named))
        note_left_out("Hidden, the system's or our own", inside)
    note_left_out("Excluded", account.excluded)
    for glob in current_globs():
        if not any(matches(glob, x) for path in account.excluded for x in (path, *path.parents)):
            warnings.warn(f"--exclude {glob} matches nothing in {named}.", stacklevel=2)


def _files_under(folder: Path, known: set[str], ancestors: frozenset[Path]) -> Iterator[Path]:
    if _plain(folder) not in known and folder.resolve() not in ancestors:
        yield from files_in(folder)
        for inner in subfolders(folder):
            yield from _files_under(inner, known, ancestors | {folder.resolve()})


def _plain(path: Path) -> str:
    return os.path.abspath(path)  # noqa: PTH100 (Path's would keep "..", or follow links)
