"""The small JSON files that describe a run or an experiment, and every format's version check."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import Location

FORMAT_VERSION = 1
CURVES_FILE, IMAGES_FILE = "curves.png", "images.json"


def versioned(content: Mapping[str, Any]) -> dict[str, Any]:
    return {"format_version": FORMAT_VERSION, **content}


def read_record(path: Location) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise wrong_folder(path, "is damaged, or not from keras_cnnfam") from error
    return checked(content, path.name, path, FORMAT_VERSION)


def checked(content: Any, kind: str, subject: object, newest: int) -> dict[str, Any]:
    """Return a stored record, once its version and the fields of its `kind` are as they must be."""
    # Importing msgspec here keeps it out of `cnnfam --help`.
    from keras_cnnfam.formats import fields

    with refusing_damage(subject, "is damaged, or not from keras_cnnfam"):
        fields.check(content, "version")
    require_readable_version(str(subject), content["format_version"], newest)
    with refusing_damage(subject):
        fields.check(content, kind)
    return content


@contextmanager
def refusing_damage(subject: object, verdict: str = "is damaged") -> Iterator[None]:
    """Turn what a check of stored fields raises into one line that names the file."""
    try:
        yield
    except ValueError as error:
        raise UsageError(f"{subject} {verdict}: {error}.") from error


def require_readable_version(subject: str, version: int, newest: int) -> None:
    if version > newest:
        raise UsageError(
            f"{subject} has format version {version}, and this release reads up to {newest}. "
            "Upgrade keras_cnnfam."
        )


def refuse_changes(
    folder: Location, before: Mapping[str, Any], now: Mapping[str, Any], keys: Iterable[str]
) -> None:
    changes = [
        f"{key} was {before.get(key)!r}, is {now.get(key)!r}"
        for key in sorted(keys)
        if before.get(key) != now.get(key)
    ]
    if changes:
        raise wrong_folder(folder, f"holds a different run: {'; '.join(changes)}")


def wrong_folder(path: Location, cause: str) -> UsageError:
    return UsageError(f"{path} {cause}. Choose another folder.")
