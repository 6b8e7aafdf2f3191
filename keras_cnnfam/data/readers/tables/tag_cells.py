"""Tags, and yes and no, as people type them."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from keras_cnnfam.data.readers.tables.number_cells import readings

TAG_HEADINGS = ("tag", "tags", "keywords")

_SEPARATORS = ";|,"
_WORDS = dict.fromkeys(("true", "yes", "y", "x", "wahr", "vrai", "verdadero"), True)
_WORDS |= dict.fromkeys(("false", "no", "n", "", "falsch", "faux", "falso"), False)
_UNSURE = ("?", "unsure", "uncertain", "unknown", "n/a", "na", "nan")
_WHOLE_NUMBERS = re.compile(r"\d+([\s,;|]+\d+)*")
_PYTHON_LIST = re.compile(r"[\[({](.*)[\])}]")


def as_answer(cell: str) -> bool | None:
    """Return whether a cell says yes, or None if it says neither yes nor no."""
    if cell.lower() in _WORDS:
        return _WORDS[cell.lower()]
    number = min(readings(cell).values(), default=None)
    return number == 1 if number in (-1, 0, 1) else None


def is_unsure(cell: str) -> bool:
    return cell.lower() in _UNSURE


def holds_answers(cells: Sequence[str]) -> bool:
    answers = [as_answer(cell) for cell in set(cells) if not is_unsure(cell)]
    return bool(answers) and None not in answers


def as_answers(columns: Sequence[Sequence[str]]) -> np.ndarray:
    """Return images x columns of 1 for yes, 0 for no, and NaN where a cell does not say.

    -1 is no, unless the table also has another no. A blank is no, unless its column spells no out.
    """
    said = [{cell: as_answer(cell) for cell in set(cells)} for cells in columns]
    noes = [{x for x in each if x and each[x] is False} for each in said]
    minus_ones = {x for each in noes for x in each if -1 in readings(x).values()}
    unsure = minus_ones if set().union(*noes) - minus_ones else set()
    values = []
    for cells, answers, own_noes in zip(columns, said, noes, strict=True):
        unknown = unsure | {cell for cell, answer in answers.items() if answer is None}
        blanks = {"", "nan", "NaN"}
        unknown = unknown | blanks if own_noes - unsure else unknown - blanks
        values.append([np.nan if x in unknown else bool(answers[x]) for x in cells])
    return np.array(values, np.float32).T


def hold_numbered_tags(cells: Sequence[str], heading: str) -> bool:
    """Tell tags such as "0 3" and "12 345" from numbers with thousands or decimal commas."""
    filled = {cell for cell in cells if cell}
    if not all(_WHOLE_NUMBERS.fullmatch(cell) for cell in filled):
        return False
    several = {cell for cell in filled if not cell.isdecimal()}
    is_headed = heading in (*TAG_HEADINGS, "labels") or heading.endswith(("ids", "classes"))
    if sum(not readings(cell) for cell in several) > 1:
        return True
    spaced = [cell for cell in several if " " in cell]
    recombine = len(spaced) > 1 and all(set(cell.split()) <= filled for cell in spaced)
    return bool(several) and (is_headed or recombine)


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
