"""The tables of variants and weights in the families' pages.

A page asks for them with `<!-- tables of PATTERN -->` and `<!-- end -->`, where the pattern is a
regular expression for its constructors' names.
"""

import re
from collections.abc import Sequence

from keras_cnnfam.zoo.catalogue import records
from keras_cnnfam.zoo.listing import of_weights
from keras_cnnfam.zoo.variants import DETECTORS, VARIANTS, Variant
from manual.markdown import paragraphs, table

_PLACE = re.compile(r"(<!-- tables of (\S+) -->).*?(<!-- end -->)", re.DOTALL)
_KEY = "[How to read these tables](index.md#reading-the-tables)."


def with_current_tables(page: str) -> str:
    def filled(place: re.Match[str]) -> str:
        known = [*VARIANTS.values(), *DETECTORS.values()]
        chosen = [x for x in known if re.fullmatch(place[2], x.constructor)]
        return paragraphs([place[1], "## Variants", _KEY, *_tables(chosen), place[3]])

    return _PLACE.sub(filled, page)


def _tables(variants: Sequence[Variant]) -> list[str]:
    headers = ("Name", "Constructor", "Input", "Parameters", "MMAC", "Paper's top-1 error")
    count = len(headers) - (not any(x.published_error for x in variants))
    rows = [
        (
            *(f"`{x.name}`", f"`{x.constructor}`", x.input_size),
            *(f"{x.params:,}", f"{x.mmacs:,.1f}", x.describe_error()),
        )[:count]
        for x in variants
    ]
    weights = [
        (
            *(f"`{x.name}`", x.peer.name, x.describe_published()),
            f"{of_weights(x).milliseconds:.1f} at {x.peer.view.size}",
            *(x.licence, "**real file**" if x.was_loaded else "importer only"),
        )
        for x in records().values()
        if x.model in {each.name for each in variants}
    ]
    columns = ("Name", "Trained as", "Published ImageNet top-1", "Our ms", "Licence", "Tested")
    pretrained = ["## Pretrained weights", table(columns, weights)]
    return [table(headers[:count], rows), *(pretrained if weights else [])]
