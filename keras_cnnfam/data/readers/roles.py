"""Which set a name speaks of: a folder's, a file's, an array's or a cell's."""

import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

ROLE_OF = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_FILLERS = {"set", "data", "dataset", "images", "imgs", "photos", "split"}
_WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def role_named_by(names: Iterable[str]) -> str | None:
    """Return the set that the last such name speaks of, as `instances_val2017.json` does."""
    words = [word for name in names for word in _words(name)]
    return next((ROLE_OF[word] for word in reversed(words) if word in ROLE_OF), None)


def roles_of(folders: Sequence[Path]) -> dict[Path, str]:
    """Return the set of each of these siblings that names one, as Train or seg_train does.

    Other words must be shared, so that toy_train and test_tube are not sets.
    """
    roles, other_words = {}, {}
    for folder in folders:
        words = _words(folder.name)
        named = [ROLE_OF[word] for word in words if word in ROLE_OF]
        if len(named) == 1:
            roles[folder] = named[0]
            other_words[folder] = set(words) - ROLE_OF.keys() - _FILLERS
    exact = {folder: role for folder, role in roles.items() if folder.name.lower() in ROLE_OF}
    roles = exact | {folder: role for folder, role in roles.items() if role not in exact.values()}

    def has_partner(folder: Path) -> bool:
        alike = (other for other in roles if other_words[other] == other_words[folder])
        return any(roles[other] != roles[folder] for other in alike)

    return {
        folder: role for folder, role in roles.items() if folder in exact or has_partner(folder)
    }


def tested_role(roles: Collection[str]) -> str:
    """Return the set that a trained model is scored on."""
    return next((role for role in ("test", "validation") if role in roles), "train")


def _words(name: str) -> list[str]:
    words = [word.lower() for word in _WORD.findall(name)]
    return [
        word.removesuffix("set") if word.removesuffix("set") in ROLE_OF else word for word in words
    ]
