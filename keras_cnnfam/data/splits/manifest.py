"""The list of a run's image files: what has changed since it began, and going on without some."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.account import count_and_list
from keras_cnnfam.data.split import Source
from keras_cnnfam.data.splits.training import Sets

if TYPE_CHECKING:
    from keras_cnnfam.data.file_split import FileSplit

# By role, each file's "path", "label" and "digest".
Manifest = Mapping[str, list[dict[str, str]]]

ROLES = ("train", "validation", "test")
ADVICE = "Put them back and run the same command, or go on without them by --skip_unreadable."


def file_splits(source: Source) -> dict[str, "FileSplit"]:
    splits: dict[str, Any] = {role: getattr(source, role) for role in ROLES}
    return {role: split for role, split in splits.items() if hasattr(split, "digests")}


def manifest_of(source: Source) -> Manifest:
    """Return nothing for data that is not image files."""
    names = source.class_names or ("",)
    return {
        role: [
            {"path": str(file.path), "label": names[label], "digest": file.digest.hex()}
            for file, label in split.files()
        ]
        for role, split in file_splits(source).items()
    }


def differences(before: Manifest, now: Manifest) -> dict[str, list[str]]:
    """Return the files that are "gone or changed", "new" or "relabelled". A file may have moved."""
    old, new = ({(x["digest"], x["label"]): x["path"] for x in _entries(m)} for m in (before, now))
    old_digests, new_digests = ({digest for digest, _ in each} for each in (old, new))
    lost, gained = sorted(old.keys() - new.keys()), sorted(new.keys() - old.keys())
    found = {
        "gone or changed": [old[key] for key in lost if key[0] not in new_digests],
        "new": [new[key] for key in gained if key[0] not in old_digests],
        "relabelled": [new[key] for key in gained if key[0] in old_digests],
    }
    return {kind: sorted(paths) for kind, paths in found.items() if paths}


def describe_differences(found: Mapping[str, list[str]]) -> str:
    return ". ".join(count_and_list(paths, f"image(s) {kind}") for kind, paths in found.items())


def as_listed(sets: Sets, listed: Manifest) -> Sets:
    """Return the sets as they began, less the files that are lost.

    Splitting afresh could move a training image into the test set. Other images repeat in place of
    lost training images, so that an epoch keeps its length.
    """
    splits, now = file_splits(sets), manifest_of(sets)
    present = {}
    for role, split in splits.items():
        for entry, row in zip(now[role], split.rows, strict=True):
            present[entry["digest"], entry["label"]] = split, row
    changes: dict[str, Any] = {}
    for role in splits:
        keys = [(entry["digest"], entry["label"]) for entry in listed[role]]
        kept = [present[key] for key in keys if key in present]
        if not kept:
            raise UsageError(f"None of the run's {role} images is left. Put them back.")
        if role == "train":
            kept += kept[: len(keys) - len(kept)]
        store = kept[0][0]
        changes[role] = replace(store, rows=np.array([row for _, row in kept]))
    if sets.held_out is not None:
        changes["held_out"] = changes["validation"]
    return replace(sets, **changes)


def changed_files(source: Source) -> list[Path]:
    return [path for split in file_splits(source).values() for path in split.changed_files()]


def _entries(manifest: Manifest) -> Iterator[dict[str, str]]:
    return (entry for role in ROLES for entry in manifest.get(role) or ())
