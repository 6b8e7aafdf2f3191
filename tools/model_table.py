"""Print docs/model_table.md from the registry and the catalogue.

python tools/model_table.py > docs/model_table.md
"""

from collections.abc import Iterable, Sequence

from keras_cnnfam.zoo.catalogue import records
from keras_cnnfam.zoo.variants import DETECTORS, VARIANTS

_PAGE = """\
# Model table

Written by `python tools/model_table.py > docs/model_table.md`. Every accuracy here is its
publisher's. [Ours](weights.md#measured) are apart.

## Variants

Parameters are trainable ones. MMAC is millions of multiply-adds for one image.

{variants}

## Detectors

For 20 classes, and a square image. [Detection](detection.md#networks) describes them.

{detectors}

## Pretrained weights

Under Tested, "real file" means that we loaded this checkpoint and scored it on real images.
"importer only" means that the file was never downloaded: its network reproduces the publisher's
library on random weights.

{weights}"""


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [headers, ["---"] * len(headers), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def page() -> str:
    variants = [
        (
            f"`{variant.name}`",
            f"`{variant.constructor}`",
            variant.input_size,
            f"{variant.params:,}",
            f"{variant.mmacs:,.1f}",
            f"{variant.published_error:g}% ({variant.protocol})" if variant.published_error else "",
        )
        for variant in VARIANTS.values()
    ]
    weights = [
        (
            f"`{record.name}`",
            record.peer.name,
            record.peer.view.size,
            record.describe_published(),
            record.licence,
            "**real file**" if record.was_loaded else "importer only",
        )
        for record in records().values()
    ]
    detectors = [
        (f"`{x.name}`", f"`{x.constructor}`", x.input_size, f"{x.params:,}", f"{x.mmacs:,.1f}")
        for x in DETECTORS.values()
    ]
    return _PAGE.format(
        detectors=table(("Name", "Constructor", "Input", "Parameters", "MMAC"), detectors),
        variants=table(
            ("Name", "Constructor", "Input", "Parameters", "MMAC", "Published top-1 error"),
            variants,
        ),
        weights=table(
            ("Name", "Trained as", "Input", "Published ImageNet top-1", "Licence", "Tested"),
            weights,
        ),
    )


if __name__ == "__main__":
    print(page())
