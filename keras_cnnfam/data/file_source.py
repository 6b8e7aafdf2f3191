"""From listed files to a `Source`: every file checked, and none on both sides of a split."""

import warnings
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from tqdm.auto import tqdm

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.file_split import FileSplit, LabelledFile
from keras_cnnfam.data.groups import with_groups
from keras_cnnfam.data.inspection import Unreadable, inspect_file, read_each
from keras_cnnfam.data.listing import Listing, count_and_list
from keras_cnnfam.data.pillow_decoding import has_image_suffix
from keras_cnnfam.data.split import Source, Split, assemble_source

_TINY_CLASS = 10
_OUTNUMBERED_BY = 10


def load_files(
    listing: Listing, origin: Path, skip_unreadable: bool, identities: bool = False
) -> Source:
    if "train" not in listing:
        raise UsageError(f"{origin} has no training images.")
    examples = without_leaks(check_files(listing, origin, skip_unreadable))
    counted = examples if identities else ["train"]
    counts = Counter(name for role in counted for _, name in examples[role])
    for role, members in examples.items():
        for file, name in members:
            if name not in counts:
                raise UsageError(
                    f"{file.path} is of {name!r}, a {role} class that the training set does not "
                    "have, or has only in copies of other sets' images."
                )
    if lost := sorted({name for _, name in listing["train"]} - counts.keys()):
        warnings.warn(f"No images, so left out: {count_and_list(lost, 'class(es)')}.", stacklevel=2)
    class_names = sorted(counts)
    found = {role: FileSplit.of(each, class_names) for role, each in examples.items() if each}
    splits: dict[str, Split] = {**with_groups(found, origin)}
    if "train" not in splits:
        raise UsageError(f"Every training image of {origin} is also in its other sets.")
    source = assemble_source(class_names, splits, origin)
    if not identities:
        _warn_of_small_classes(counts)
    return source


def check_files(
    listing: Listing, origin: Path, skip_unreadable: bool
) -> dict[str, list[LabelledFile]]:
    """Return the readable images of each role.

    Every other file is named in a warning or the error.
    """
    listed = [(role, *labelled) for role, members in listing.items() for labelled in members]
    results = read_each(inspect_file, (path for _, path, _ in listed))
    results = tqdm(results, "Checking images", len(listed), leave=False, disable=None, delay=1)
    examples: dict[str, list[LabelledFile]] = {role: [] for role in listing}
    unreadable, strays = [], []
    for result, (role, path, name) in zip(results, listed, strict=True):
        if not isinstance(result, Unreadable):
            examples[role].append((result, name))
        elif has_image_suffix(path) or origin.is_file():
            unreadable.append(f"{path} ({result})")
        else:
            strays.append(str(path))

    if strays:
        has_boxes = any(name.lower().endswith((".xml", ".json", ".txt")) for name in strays)
        hint = " If they hold boxes to learn, give --task detection." * has_boxes
        warnings.warn(f"Not images, so left out: {count_and_list(strays)}.{hint}", stacklevel=2)
    if skip_unreadable or len(unreadable) > 1:
        for each in unreadable:
            warnings.warn(
                f"{'Skipping' if skip_unreadable else 'Cannot read'} {each}.", stacklevel=2
            )
    if unreadable and not skip_unreadable:
        raise UsageError(
            f"Cannot read {count_and_list(unreadable)}. Repair or remove them, or go on without "
            "them by --skip_unreadable."
        )
    for role, members in examples.items():
        if not members:
            raise UsageError(f"{origin} has no readable {role} images.")
    return examples


def without_leaks(
    examples: dict[str, list[LabelledFile]], describe: Callable[[str], str] = str
) -> dict[str, list[LabelledFile]]:
    """Drop each file that is also in a set that is tested later."""
    firsts: dict[bytes, tuple[str, Path, str]] = {}
    kept: dict[str, list[LabelledFile]] = {}
    leaks, conflicts = [], []
    for role in ("test", "validation", "train"):
        kept[role] = []
        for file, name in examples.get(role, ()):
            first_role, first, first_name = firsts.setdefault(file.digest, (role, file.path, name))
            if first_name != name and (own := describe(name)) != (other := describe(first_name)):
                conflicts.append(f"{file.path} is {own!r} and {first} is {other!r}")
            if first_role == role:
                kept[role].append((file, name))
            else:
                leaks.append(f"{file.path} (as {first})")
    if leaks:
        message = f"Also in the validation or test set, so left out: {count_and_list(leaks)}."
        warnings.warn(message, stacklevel=2)
    if conflicts:
        message = f"Identical images with different labels, in {count_and_list(conflicts)}."
        warnings.warn(message, stacklevel=2)
    return kept


def _warn_of_small_classes(counts: Counter[str]) -> None:
    largest, most = counts.most_common(1)[0]
    if tiny := [f"{name} ({n})" for name, n in counts.items() if n < _TINY_CLASS]:
        message = (
            f"Under {_TINY_CLASS} images to learn from in {count_and_list(tiny, 'class(es)')}."
        )
        warnings.warn(message, stacklevel=2)
    if few := [f"{name} ({n})" for name, n in counts.items() if n * _OUTNUMBERED_BY <= most]:
        warnings.warn(
            f"{largest} ({most} images) far outnumbers {count_and_list(few, 'class(es)')}. "
            "Consider class weights.",
            stacklevel=2,
        )
