"""NASNet's two cells as the controller's fifty choices."""

import itertools
from collections.abc import Mapping
from typing import Any

from keras_cnnfam.layers.genotype import COMBINERS, NASNET_A, OPERATIONS, read_genotype

_BLOCKS = 5
_STATES = ["p", "h", *(f"b{number}" for number in range(1, _BLOCKS + 1))]
_PARTS = ("input1", "input2", "op1", "op2", "combine")  # in the paper's order


def cell_choices() -> dict[str, list[str]]:
    choices = {}
    for cell, number in itertools.product(NASNET_A, range(1, _BLOCKS + 1)):
        lists = [*[_STATES[: number + 1]] * 2, OPERATIONS, OPERATIONS, COMBINERS]
        for part, values in zip(_PARTS, lists, strict=True):
            choices[f"{cell}.b{number}.{part}"] = list(values)
    return choices


def genotype_of(chosen: Mapping[str, Any]) -> dict[str, Any]:
    """Return the cells, in the one spelling that all equal cells share."""

    def block(cell: str, number: int) -> list[str]:
        first, second, op1, op2, combine = (chosen[f"{cell}.b{number}.{x}"] for x in _PARTS)
        return [op1, first, op2, second, combine]

    cells = {cell: [block(cell, n + 1) for n in range(_BLOCKS)] for cell in NASNET_A}
    return read_genotype({cell: {"blocks": canonical(each)} for cell, each in cells.items()})


def canonical(blocks: list[list[str]]) -> list[list[str]]:
    """Return the first spelling, among every order of the blocks and of each block's two sides."""
    spellings = []
    for order in itertools.permutations(range(len(blocks))):
        names, spelling = {"p": "p", "h": "h"}, list[list[str]]()
        for old in order:
            op1, first, op2, second, combine = blocks[old]
            if first not in names or second not in names:
                break
            left, right = sorted([[op1, names[first]], [op2, names[second]]])
            spelling.append([*left, *right, combine])
            names[f"b{old + 1}"] = f"b{len(spelling)}"
        else:
            spellings.append(spelling)
    return min(spellings)
