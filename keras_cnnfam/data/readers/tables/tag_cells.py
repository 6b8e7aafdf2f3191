"""Tags, and yes and no, as people type them."""

import re
from collections import Counter
from collections.abc import Sequence

from keras_cnnfam.data.readers.tables.number_cells import readings

TAG_HEADINGS = ("tag", "tags", "keywords")

_SEPARATORS = ";|,"
_WORDS = dict.fromkeys(("true", "yes", "y", "x", "wahr", "vrai", "verdadero"), True)
_WORDS |= dict.fromkeys(("false", "no", "n", "", "falsch", "faux", "falso"), False)
_PYTHON_LIST = re.compile(r"[\[({](.*)[\])}]")


def as_answer(cell: str) -> bool | None:
    """Return whether a cell says yes, or None if it says neither yes nor no."""
    if cell.lower() in _WORDS:
        return _WORDS[cell.lower()]
    number = min(readings(cell).values(), default=None)
    return number == 1 if number in (-1, 0, 1) else None


def holds_answers(cells: Sequence[str]) -> bool:
    return None not in map(as_answer, set(cells))


def split_cells(cells: Sequence[str], at_spaces: bool = True) -> list[list[str]]:
    """Return each cell's tags. Spaces part them unless the cells use another separator."""
    lists = [_PYTHON_LIST.fullmatch(cell) for cell in cells]
    if all(match or not cell for match, cell in zip(lists, cells, strict=True)):
        inside = (match[1].replace("' '", "','") if match else "" for match in lists)
        return [[x for tag in each.split(",") if (x := tag.strip(" '\""))] for each in inside]
    separator = next((x for x in _SEPARATORS if any(x in cell for cell in cells)), None)
    if separator is None:
        return [cell.split() if at_spaces or not cell else [cell] for cell in cells]
    unmarked = [cell for cell in cells if not set(cell) & {*_SEPARATORS, "["}]
    if at_spaces and look_like_tags(unmarked, False):  # so the separator is only a slip
        return [re.sub(f"[{_SEPARATORS}]", " ", cell).split() for cell in cells]
    parted = [[x for tag in cell.split(separator) if (x := tag.strip())] for cell in cells]
    known = {tag for tags in parted for tag in tags}

    def parts(tag: str) -> list[str]:
        """Split a tag at any other separator that stands between known tags."""
        pieces = re.split(rf"\s*[{_SEPARATORS}]\s*", tag)
        return pieces if known.issuperset(pieces) else [tag]

    return [[part for tag in tags for part in parts(tag)] for tags in parted]


def look_like_tags(cells: Sequence[str], is_headed_tags: bool) -> bool:
    """Tell "cat dog" from "golden retriever": tags recombine, and in varying numbers."""
    sets = set(map(frozenset, split_cells(cells)))
    uses = Counter(tag for tags in sets for tag in tags)
    several = [tags for tags in sets if len(tags) > 1]
    is_spaced = not any(mark in cell for cell in cells for mark in _SEPARATORS + "[")
    if is_headed_tags:
        recur = any(uses[tag] > 1 for tags in several for tag in tags)
        return frozenset() in sets or (recur if is_spaced else bool(several))
    if is_spaced:
        recombined = sum(all(frozenset([x]) in sets for x in tags) for tags in several) > 1
    else:
        recombined = any(all(uses[x] > 1 for x in tags) for tags in several)
    is_varied = bool(several) and len(set(map(len, sets))) > 1
    return is_varied and (recombined or len(sets - {frozenset()}) > len(uses) + 1)
