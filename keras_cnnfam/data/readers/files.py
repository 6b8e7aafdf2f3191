"""From listed files to sets: each file is checked once, and none is left in two sets."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.account import Noted, count_and_list, leave_out, note_left_out
from keras_cnnfam.data.checked_files import inspect_each
from keras_cnnfam.data.file_split import FileSplit
from keras_cnnfam.data.inspection import Checked
from keras_cnnfam.data.listing import Entry, Listing
from keras_cnnfam.data.pillow_decoding import has_image_suffix
from keras_cnnfam.data.read_ahead import Unreadable
from keras_cnnfam.data.readers.audit import account_for_the_rest
from keras_cnnfam.data.readers.groups import group_digests
from keras_cnnfam.data.readers.regions import REGION_READERS
from keras_cnnfam.data.readers.twins import find_twins
from keras_cnnfam.data.reading import Reading
from keras_cnnfam.data.split import VECTOR_KINDS, Kind, Opened, Split
from keras_cnnfam.task_names import TASK_FOR

_ROLES = ("train", "validation", "test")


def open_files(listing: Listing, kind: Kind, origin: Path, reading: Reading) -> Opened:
    """Return the listed files as sets that share one store."""
    checked = check_files(listing.entries, origin, reading.skip_unreadable)
    if listing.is_by_folder:
        checked = _without_twins(checked)
    regions = REGION_READERS.get(kind)
    if regions:
        checked = regions.check(checked, origin, reading)
    checked = _without_leaks(checked, lambda target: _describe(target, kind, listing.names))
    entries, files = zip(*checked, strict=True)
    roles = np.array([entry.role for entry in entries])
    if "train" not in roles and any(entry.role == "train" for entry in listing.entries):
        raise UsageError(f"Every training image of {origin} is also in its other sets.")

    targets = [entry.target for entry in entries]
    names = listing.names
    store: FileSplit
    if regions:
        names, store = regions.store(files, targets, origin, reading)
    elif kind in VECTOR_KINDS:
        store = FileSplit.of(files, kind=kind, targets={"target": np.array(targets, np.float32)})
    elif kind == "other":
        store = FileSplit.of(files, kind=kind)
    else:
        names = sorted(set(targets))
        lost = {entry.target for entry in listing.entries} - set(names)
        leave_out("No images", sorted(lost), "class(es)")
        label_of = {name: label for label, name in enumerate(names)}
        labels = np.array([label_of[name] for name in targets], np.int64)
        store = FileSplit.of(files, labels=labels, classes=len(names))

    if not reading.only_tested:
        account_for_the_rest(origin, (file.path for file in files))
    store = replace(store, groups=group_digests(entries))
    home = (origin if origin.is_dir() else origin.parent).absolute()
    if store.root and store.root.is_relative_to(home):
        store = replace(store, root=home)
    sets: dict[str, Split] = {role: store.only(roles == role) for role in _ROLES if role in roles}
    return Opened(kind, tuple(names), sets, group=listing.group)


def check_files(entries: Sequence[Entry], origin: Path, skip_unreadable: bool) -> Checked:
    """Return the readable images. Every other file is named in a warning or the error."""
    inspected = inspect_each(entry.path for entry in entries)
    results = tqdm(inspected, "Checking images", len(entries), leave=False, disable=None, delay=1)
    checked, unreadable, strays = [], [], []
    for result, entry in zip(results, entries, strict=True):
        if not isinstance(result, Unreadable):
            checked.append((entry, result))
        elif has_image_suffix(entry.path) or origin.is_file():
            unreadable.append(Noted(entry.path, str(result)))
        else:
            strays.append(entry.path)

    leave_out("Not images", strays)
    leave_out("Frames after the first", [file.path for _, file in checked if file.frames > 1])
    if any(path.suffix.lower() in (".xml", ".json", ".txt") for path in strays):
        hint = f"If those files hold boxes to learn, give --task {TASK_FOR['boxes']}."
        warnings.warn(hint, stacklevel=2)
    note_left_out("Cannot be read", unreadable)
    if skip_unreadable or len(unreadable) > 1:
        verb = "Skipping" if skip_unreadable else "Cannot read"
        for description in unreadable:
            warnings.warn(f"{verb} {description}.", stacklevel=2)
    if unreadable and not skip_unreadable:
        raise UsageError(
            f"Cannot read {count_and_list([*map(str, unreadable)])}. Repair or remove them, or "
            "go on without them by --skip_unreadable."
        )
    wanted = {entry.role for entry in entries} or {"train"}
    for role in wanted - {entry.role for entry, _ in checked}:
        raise UsageError(f"{origin} has no readable {role} images.")
    return checked


def _without_twins(checked: Checked) -> Checked:
    twins = find_twins(checked)
    noted = (
        Noted(checked[x][0].path, f"of {checked[twins[x]][0].path.name}") for x in sorted(twins)
    )
    leave_out("Masks or other twins of photos", noted)
    return [pair for at, pair in enumerate(checked) if at not in twins]


def _without_leaks(checked: Checked, describe: Callable[[Any], str]) -> Checked:
    """Drop each file that is also in a set that is tested later. Training images come first."""
    firsts: dict[bytes, Entry] = {}
    kept, leaks, conflicts = [], [], []
    for entry, file in sorted(checked, key=lambda pair: -_ROLES.index(pair[0].role)):
        first = firsts.setdefault(file.digest, entry)
        if first is not entry:
            own, other = describe(entry.target), describe(first.target)
            if own != other:
                conflicts.append(f"{entry.path} is {own!r} and {first.path} is {other!r}")
        if first.role == entry.role:
            kept.append((entry, file))
        else:
            leaks.append(Noted(entry.path, f"as {first.path}"))
    leave_out("Also in the validation or test set", leaks)
    if conflicts:
        message = f"Identical images with different labels, in {count_and_list(conflicts)}."
        warnings.warn(message, stacklevel=2)
    return sorted(kept, key=lambda pair: _ROLES.index(pair[0].role))


def _describe(target: Any, kind: Kind, names: Sequence[str]) -> str:
    """Put a target in words, so that those of two identical images can be compared."""
    if kind not in VECTOR_KINDS:
        return "" if kind in REGION_READERS else target
    present = [(name, value) for name, value in zip(names, target, strict=True) if abs(value) > 0]
    return ", ".join(name if kind == "tags" else f"{name} {value:g}" for name, value in present)
