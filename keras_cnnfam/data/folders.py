"""Image files in one folder per class."""

import hashlib
import os
import unicodedata
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image
from tqdm.auto import tqdm

from keras_cnnfam.data.decoding import UNREADABLE, decode_file, needs_pillow
from keras_cnnfam.data.split import SPLIT_NAMES, IndexedSplit, Source, Split, assemble_source
from keras_cnnfam.errors import UsageError

_LITTER = ("thumbs.db", "desktop.ini", "__macosx", "@eadir")
# Photos that Pillow cannot read are an error, not stray files to pass over.
_OTHER_PHOTO_SUFFIXES = (".heic", ".heif", ".jxl", ".dng")
_MOST_LISTED = 5


@dataclass(frozen=True, eq=False, kw_only=True)
class FolderSplit(IndexedSplit):
    paths: tf.Tensor
    with_pillow: tf.Tensor
    listing_digest: str

    def _image(self, row: tf.Tensor) -> tf.Tensor:
        return decode_file(tf.gather(self.paths, row), tf.gather(self.with_pillow, row))

    def fingerprint(self) -> str:
        return hashlib.sha256(self.listing_digest.encode() + self.rows.tobytes()).hexdigest()


def load_folders(root: Path) -> Source:
    folders = _split_folders(root)
    class_names = sorted(_class_folders(folders["train"]))
    splits: dict[str, Split] = {
        role: _read_split(folder, class_names, needs_every_class=role == "train")
        for role, folder in folders.items()
    }
    return assemble_source(class_names, splits, root)


def _entries(folder: Path) -> list[Path]:
    return sorted(
        entry
        for entry in folder.iterdir()
        if not entry.name.startswith(".") and entry.name.lower() not in _LITTER
    )


def files_under(folder: Path) -> list[Path]:
    return [
        file
        for entry in _entries(folder)
        for file in (files_under(entry) if entry.is_dir() else [entry])
    ]


def _class_folders(folder: Path) -> dict[str, Path]:
    # macOS and Linux spell an accented name with different code points.
    found = {unicodedata.normalize("NFC", e.name): e for e in _entries(folder) if e.is_dir()}
    if not found:
        raise UsageError(f"{folder} has no class folders. Expected {folder / 'CLASS' / 'IMAGE'}.")
    return found


def _split_folders(root: Path) -> dict[str, Path]:
    folders: dict[str, Path] = {}
    for name, entry in _class_folders(root).items():
        role = SPLIT_NAMES.get(name.lower())
        if role and (other := folders.setdefault(role, entry)) != entry:
            raise UsageError(f"{root} has both {other.name}/ and {entry.name}/. Keep one.")
    # "train" is also a class, among vehicles; a split is told by the class folders inside it.
    has_classes = [any(entry.is_dir() for entry in _entries(f)) for f in folders.values()]
    if not any(has_classes) and len(folders) < len(_class_folders(root)):
        return {"train": root}
    if "train" not in folders:
        raise UsageError(f"{root} has {min(folders.values()).name}/ but no train/.")
    if others := [name for name in _class_folders(root) if name.lower() not in SPLIT_NAMES]:
        warnings.warn(f"Not splits, so left out of {root}: {', '.join(others)}.", stacklevel=2)
    return folders


def _read_split(folder: Path, class_names: list[str], needs_every_class: bool) -> FolderSplit:
    label_of = {name: label for label, name in enumerate(class_names)}
    candidates = []
    for name, class_folder in _class_folders(folder).items():
        if name not in label_of:
            raise UsageError(f"{class_folder} is a class that the training set does not have.")
        candidates += [(file, label_of[name]) for file in files_under(class_folder)]

    if loose := [str(e) for e in _entries(folder) if e.is_file() and has_image_suffix(e)]:
        warnings.warn(f"In no class folder, so left out: {_count_and_list(loose)}.", stacklevel=2)
    with_pillow = _check_files([file for file, _ in candidates])
    files = [file for file, _ in candidates if file in with_pillow]
    labels = np.array([label for file, label in candidates if file in with_pillow], np.int64)
    if not files:
        raise UsageError(f"{folder} has no images in its class folders.")
    if needs_every_class and (empty := set(label_of.values()) - set(labels.tolist())):
        raise UsageError(f"The class folder {folder / class_names[min(empty)]} has no images.")

    listing = repr([(file.relative_to(folder).as_posix(), file.stat().st_size) for file in files])
    with tf.device("CPU"):
        return FolderSplit(
            classes=len(class_names),
            channels=3,
            labels=labels,
            rows=np.arange(len(files)),
            paths=tf.constant([os.fsencode(file.absolute()) for file in files]),
            with_pillow=tf.constant([with_pillow[file] for file in files]),
            listing_digest=hashlib.sha256(listing.encode()).hexdigest(),
        )


def _check_files(files: list[Path]) -> dict[Path, bool]:
    """For each image, whether it needs Pillow. Warns of other files, and refuses bad images."""
    with_pillow, unreadable, strays = {}, [], []
    for file in tqdm(files, desc="Checking images", delay=3, leave=False):
        try:
            with_pillow[file] = needs_pillow(file)
        except UNREADABLE as error:
            if has_image_suffix(file):
                unreadable.append(f"{file} ({error})")
            else:
                strays.append(str(file))
    if unreadable:
        raise UsageError(f"Cannot read {_count_and_list(unreadable)}. Repair or remove them.")
    if strays:
        warnings.warn(f"Not images, so left out: {_count_and_list(strays)}.", stacklevel=2)
    return with_pillow


def has_image_suffix(file: Path) -> bool:
    suffix = file.suffix.lower()
    return suffix in (*Image.registered_extensions(), *_OTHER_PHOTO_SUFFIXES) and suffix != ".pdf"


def _count_and_list(items: list[str]) -> str:
    more = "; ..." if len(items) > _MOST_LISTED else ""
    return f"{len(items)} file(s): {'; '.join(items[:_MOST_LISTED])}{more}"
