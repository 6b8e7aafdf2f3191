"""The report as one HTML file. It is built as a tree, so users' text can only ever be text."""

import base64
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, tostring

from keras_cnnfam._support.files import Location
from keras_cnnfam.data.split import Split
from keras_cnnfam.tasks.classification import pictures
from keras_cnnfam.tasks.classification.tally import Tally

_MOST_IN_MATRIX = 25
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_HEADLINES = {
    "top1": "Top-1",
    "top5": "Top-5",
    "balanced_top1": "Mean over classes",
    "calibration_error": "Calibration error",
}
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 1040px; margin: 2em auto; padding: 0 1em;
  color: #1c2430; background: white; overflow-wrap: anywhere }
h2 { margin: 1.8em 0 .3em } p { color: #556; margin: .3em 0 .8em } img { max-width: 100% }
.headlines { display: flex; flex-wrap: wrap; gap: 12px; margin: 1em 0 }
.headlines div { flex: 1 1 9em; background: #eef3f9; border-radius: 8px; padding: .7em 1em }
.headlines b { display: block; font-size: 1.8em }
.scrolls { overflow: auto; max-height: 90vh }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal }
td, th { padding: .3em .8em; text-align: right; border-bottom: 1px solid #dde3ea }
tr :first-child { text-align: left }
.matrix td { text-align: center; padding: .4em; min-width: 1.8em }
.matrix tr:first-child span { writing-mode: vertical-rl; rotate: 180deg; max-height: 14em }
.matrix tr:first-child th { text-align: center; vertical-align: bottom; padding: .4em }
.mistakes { display: grid; grid-template-columns: repeat(auto-fill, minmax(190px, 1fr)); gap: 16px }
figure { margin: 0 }
figure img { width: 100%; height: 170px; object-fit: contain; background: #eef3f9 }
small { display: block; color: #667 }
"""


def write_page(
    figures: dict[str, Any], tally: Tally, split: Split, curves: Sequence[Location], path: Path
) -> None:
    title = f"Evaluation of {' + '.join(figures['models'])}"
    head = _tag(
        "head",
        _tag("meta", charset="utf-8"),
        _tag("meta", name="viewport", content="width=device-width"),
        Element("meta", {"http-equiv": "Content-Security-Policy", "content": _POLICY}),
        _tag("title", title),
        _tag("style", _STYLE),
    )
    body = _tag("body", _tag("h1", title), *_sections(figures, tally, split, curves))
    html = tostring(_tag("html", head, body, lang="en"), "unicode", method="html")
    path.write_text(f"<!doctype html>\n{html}\n", "utf-8", errors="backslashreplace")


def _sections(
    figures: dict[str, Any], tally: Tally, split: Split, curves: Sequence[Location]
) -> Iterator[Element]:
    yield _tag("p", f"{figures['images']:,} images: {figures['data']}. {figures['protocol']}.")
    headlines = [
        _tag("div", text, _tag("b", _percent(figures[k]))) for k, text in _HEADLINES.items()
    ]
    yield _tag("div", *headlines, class_="headlines")

    yield _tag("h2", "Most confident mistakes")
    yield from _mistakes(tally, split)
    yield _tag("h2", "Confusion matrix")
    yield from _matrix(tally)

    yield _tag("h2", "Classes")
    shares = ("precision", "recall", "f1")
    rows = [_row("th", "Class", "Images", "Precision", "Recall", "F1")] + [
        _row("td", row["class"], f"{row['images']:,}", *(_percent(row[key]) for key in shares))
        for row in figures["classes"]
    ]
    yield _tag("div", _tag("table", *rows), class_="scrolls")

    yield _tag("h2", "Calibration")
    yield _tag("p", "Below the diagonal, the model is surer than it should be.")
    yield _image(pictures.calibration_plot(figures["calibration"]), "png", "Calibration curve")
    if curves:
        yield _tag("h2", "Training")
        yield from (_image(each.read_bytes(), "png", "Training curves") for each in curves)


def _mistakes(tally: Tally, split: Split) -> Iterator[Element]:
    mistakes, names = tally.worst_mistakes(), tally.class_names
    yield _tag("p", "A wrong label often shows up here." if mistakes else "There are none.")
    thumbnails = pictures.thumbnails(split, [guess.position for guess in mistakes])
    cards = []
    for guess in mistakes:
        where = split.describe(guess.position)
        caption = _tag(
            "figcaption",
            _tag(
                "div", "Predicted ", _tag("b", f"{names[guess.predicted]}, {guess.confidence:.0%}")
            ),
            _tag("div", f"Labelled {names[guess.label]}"),
            _tag("small", Path(where).name, title=where),
        )
        cards.append(_tag("figure", _image(thumbnails[guess.position], "jpeg", where), caption))
    yield _tag("div", *cards, class_="mistakes")


def _matrix(tally: Tally) -> Iterator[Element]:
    errors: Counter[int] = Counter()
    images: Counter[int] = Counter()
    for (label, predicted), count in tally.confusion.items():
        images[label] += count
        for each in (label, predicted):
            errors[each] += count * (label != predicted)
    shown = sorted(each for each, _ in errors.most_common(_MOST_IN_MATRIX))
    cut = f" These are the {len(shown)} most confused; confusion.csv has all {len(errors)}."
    yield _tag("p", "Rows are labels and columns predictions." + cut * (len(errors) > len(shown)))

    def cell(label: int, predicted: int) -> Element:
        count = tally.confusion[label, predicted]
        colour = "70 150 230" if label == predicted else "235 90 70"
        shade = (count / max(1, images[label])) ** 0.5 * 0.8
        return _tag("td", str(count or ""), style=f"background: rgb({colour} / {shade:.2f})")

    names = [tally.class_names[each] for each in shown]
    rows = [_tag("tr", _tag("th"), *(_tag("th", _tag("span", name)) for name in names))] + [
        _tag("tr", _tag("th", name), *(cell(label, each) for each in shown))
        for label, name in zip(shown, names, strict=True)
    ]
    yield _tag("div", _tag("table", *rows, class_="matrix"), class_="scrolls")


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _row(kind: str, *cells: str) -> Element:
    return _tag("tr", *(_tag(kind, cell) for cell in cells))


def _image(contents: bytes, kind: str, description: str) -> Element:
    source = f"data:image/{kind};base64,{base64.b64encode(contents).decode()}"
    return _tag("img", src=source, alt=description)


def _tag(kind: str, /, *children: Element | str, **attributes: str) -> Element:
    """Text comes before the other children."""
    element = Element(kind, {key.rstrip("_"): value for key, value in attributes.items()})
    element.text = "".join(child for child in children if isinstance(child, str))
    element.extend(child for child in children if isinstance(child, Element))
    return element
