"""NASNet's cells as plain data (Zoph et al. 2018).

A cell is `{"blocks": [...], "concat": [...]}`. A block is `[op, state, op, state]`, with "add"
(the default) or "concat" after them. States are "h" (the previous cell's output), "p" (the one
before) and "b1", "b2" and so on for earlier blocks. The cell's output concatenates the states in
"concat": by default, those that no block reads.
"""

import json
import os
from collections.abc import Mapping
from typing import Any

from keras_cnnfam._support.errors import UsageError, describe_unknown, require_choice
from keras_cnnfam._support.files import locate

OPERATIONS = (
    *("identity", "conv_1x1", "conv_3x3", "dilated_3x3", "conv_1x3_3x1", "conv_1x7_7x1"),
    *("sep_3x3", "sep_5x5", "sep_7x7", "avg_3x3", "max_3x3", "max_5x5", "max_7x7"),
)
COMBINERS = ("add", "concat")

NASNET_A = {
    "normal": {
        "blocks": [
            ["sep_5x5", "h", "sep_3x3", "p"],
            ["sep_5x5", "p", "sep_3x3", "p"],
            ["avg_3x3", "h", "identity", "p"],
            ["avg_3x3", "p", "avg_3x3", "p"],
            ["sep_3x3", "h", "identity", "h"],
        ],
        "concat": ["p", "b1", "b2", "b3", "b4", "b5"],
    },
    "reduction": {
        "blocks": [
            ["sep_5x5", "h", "sep_7x7", "p"],
            ["max_3x3", "h", "sep_7x7", "p"],
            ["avg_3x3", "h", "sep_5x5", "p"],
            ["identity", "b2", "avg_3x3", "b1"],
            ["sep_3x3", "b1", "max_3x3", "h"],
        ],
        "concat": ["b2", "b3", "b4", "b5"],
    },
}


def read_genotype(genotype: Any) -> dict[str, dict[str, Any]]:
    """Return a checked copy of a genotype, or of the one in a JSON file."""
    if isinstance(genotype, str | os.PathLike) and str(genotype).lower().endswith(".json"):
        try:
            genotype = json.loads(locate(genotype).read_bytes())
        except (OSError, ValueError) as error:
            raise UsageError(f"Cannot read a genotype from {genotype}: {error}.") from error
    if not isinstance(genotype, Mapping) or set(genotype) != set(NASNET_A):
        raise UsageError(
            "A genotype is a dictionary of two cells, 'normal' and 'reduction', or its .json file."
        )
    return {kind: read_cell(cell, f"The {kind} cell") for kind, cell in genotype.items()}


def read_cell(cell: Any, subject: str = "A cell") -> dict[str, Any]:
    """Return a checked copy of `cell`, with its defaults filled in."""
    is_cell = isinstance(cell, Mapping) and set(cell) <= {"blocks", "concat"}
    if not (is_cell and _is_list(cell.get("blocks"))):
        raise UsageError(f"{subject} must be a dictionary of 'blocks' and, optionally, 'concat'.")
    states, blocks = ["p", "h"], []
    for number, block in enumerate(cell["blocks"], 1):
        if not _is_list(block) or len(block) not in (4, 5):
            raise UsageError(
                f"{subject} has the block {block!r}. Expected [op, state, op, state], and "
                "optionally 'add' or 'concat'."
            )
        block = [*block, "add"][:5]
        for operation, state in (block[:2], block[2:4]):
            if operation not in OPERATIONS:
                raise UsageError(describe_unknown("operation", operation, OPERATIONS))
            require_choice(f"{subject}'s block {number} reads a state that", state, states)
        require_choice(f"{subject}'s block {number} has a combination that", block[4], COMBINERS)
        blocks.append(block)
        states.append(f"b{number}")
    read = {state for block in blocks for state in (block[1], block[3])}
    concat = cell.get("concat", [state for state in states if state not in read])
    if not _is_list(concat):
        raise UsageError(f"{subject}'s 'concat' must be a list of states; got {concat!r}.")
    for state in concat:
        require_choice(f"{subject} concatenates a state that", state, states)
    if len(set(concat)) < len(concat):
        raise UsageError(f"{subject} concatenates a state twice.")
    return {"blocks": blocks, "concat": list(concat)}


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) > 0
