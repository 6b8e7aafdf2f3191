"""Joins the docstrings of a constructor's parts into the one that `help()` shows."""

import inspect
import re
from collections import defaultdict
from collections.abc import Sequence

_HEADING = re.compile(r"^(Args|Returns):\n", re.MULTILINE)


def joined_docstring(family: object, parts: Sequence[object], example: str) -> str:
    """Return the family's description, the sections of all `parts` merged, and the example."""
    sections = defaultdict(list)
    for part in parts:
        _, *pieces = _HEADING.split(inspect.getdoc(part) or "")
        for heading, text in zip(pieces[::2], pieces[1::2], strict=True):
            sections[heading].append(text.rstrip())
    sections["Example"] = [f"    {example}"]
    description = _HEADING.split(inspect.getdoc(family) or "")[0].strip()
    merged = ("\n".join([f"{heading}:", *texts]) for heading, texts in sections.items())
    return "\n\n".join([description, *merged])
