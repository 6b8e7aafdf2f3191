"""Run a model on images, and print its answers.

Usage: cnnfam predict MODEL... IMAGE_OR_FOLDER... [--json] [--csv FILE]
Example: cnnfam predict resnet18 cat.jpg

MODEL is a run folder, a saved or exported model, or the name of a pretrained one.
Several classifiers make an ensemble, which averages their probabilities.
"""

import json
import re
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

import keras_cnnfam as cf
from keras_cnnfam._support.errors import UsageError, require_int
from keras_cnnfam._support.files import locate, replacing
from keras_cnnfam._support.tables import write_csv
from keras_cnnfam.cli import flags, model_argument, pictures
from keras_cnnfam.cli.startup import start_tensorflow
from keras_cnnfam.cli.terminal import printable

_MOST_NUMBERS = 6
_BOX_COLUMNS = ("label", "score", "xmin", "ymin", "xmax", "ymax")
_OF_NOVELTY = ("novelty", "unfamiliar")
_PLACED = {"path", "lat", "lon", "score"}
_OUR_HEADER = re.compile(rb'\xef\xbb\xbf"path","[^\n]*","error"\r\n')

FLAGS = (
    flags.switch("json", "Print one JSON object for each image.", False),
    flags.text("csv FILE", "Write a table instead of printing."),
    flags.text("task NAME", "Read the outputs as this task's. `outputs` gives the plain numbers."),
    flags.whole("top N", "For a classifier: how many labels to give. Default: 5.", 5),
    flags.number("threshold SCORE", "For boxes and tags: the least score. Default: the model's."),
    flags.text("draw DIR", "For a detector: draw the boxes on copies of the photos."),
    flags.WEIGHTS,
)


def run(arguments: list[str], values: flags.Values) -> None:
    if len(arguments) < 2:
        raise UsageError("predict takes a model and images, such as `resnet18 cat.jpg`.")
    count = model_argument.leading_models(arguments)
    names, images = arguments[:count], arguments[count:]
    require_int("--top", values.top)
    for name in names:
        model_argument.is_path(name, values.weights)
    if not any(Path(image).expanduser().exists() for image in images):
        raise UsageError(f"{images[0]} does not exist.")
    table = values.csv and locate(values.csv)
    if table and table.exists() and not (table.is_file() and _OUR_HEADER.match(table.read_bytes())):
        raise UsageError(f"{table} exists, and is not from predict. Choose another name.")
    drawings = _drawings(images, Path(values.draw).expanduser()) if values.draw else {}
    start_tensorflow()
    models, rows = [model_argument.open_trained(name, values.weights) for name in names], []
    failures = total = 0
    options = flags.picked(values, "top task threshold")
    for row in cf.predict(models, list(drawings) or images, progress=True, **options):
        if drawings and "error" not in row:
            _draw(row, drawings[Path(row["path"])])
        own, novelty = _apart(row)
        if table:
            rows += _box_cells(row) if "boxes" in row else [_cells(own) | novelty]
        if values.json or not table or "error" in row:
            with tqdm.external_write_mode():
                flag = " (unlike the training photos)" * novelty.get("unfamiliar", False)
                print(json.dumps(row) if values.json else _describe(own) + flag, flush=True)
        failures, total = failures + ("error" in row), total + 1
    if failures == total:
        raise UsageError("None of the images could be read.")
    if table:
        header = sorted(
            dict.fromkeys(key for row in rows for key in row if key != "error"),
            key=_OF_NOVELTY.__contains__,
        )
        header.append("error")
        with replacing(table) as draft:
            write_csv(draft, header, (map(row.get, header) for row in rows))
    notes = [f"Wrote {len(rows):,} rows to {table}."] * bool(table)
    for note in notes + [f"Drew {total - failures:,} picture(s) in {values.draw}."] * bool(
        drawings
    ):
        print(printable(note), file=sys.stderr if values.json else None)


def _drawings(images: list[str], folder: Path) -> dict[Path, Path]:
    """Return the file to draw for each photo."""
    if folder.is_file():
        raise UsageError(f"--draw takes a folder, and {folder} is a file.")
    if not (photos := pictures.photos_in([Path(image).expanduser() for image in images])):
        raise UsageError(f"{images[0]} has no images.")
    pictures.require_free(files := pictures.names_in(folder, photos, "_boxes.jpg"), "--draw")
    return dict(zip(photos, files, strict=True))


def _draw(row: dict[str, Any], file: Path) -> None:
    from keras_cnnfam.data.pillow_decoding import decode_with_pillow
    from keras_cnnfam.tasks.detection.drawing import Outline, colour_of, draw

    if "boxes" not in row:
        raise UsageError("--draw is for a detector. For a classifier, see `cnnfam explain`.")
    outlines = [
        Outline(box, f"{label} {score:.0%}", colour_of(label))
        for label, score, box in zip(row["labels"], row["scores"], row["boxes"], strict=True)
    ]
    pictures.save(draw(decode_with_pillow(Path(row["path"])), outlines), file, pictures.BOXES)


def _box_cells(row: dict[str, Any]) -> list[dict[str, Any]]:
    """Return a row for each box, or one of blanks for an image with none."""
    found = zip(row["labels"], np.round(row["scores"], 6).tolist(), row["boxes"], strict=True)
    values = [(label, score, *box) for label, score, box in found] or [(None,) * len(_BOX_COLUMNS)]
    return [{"path": row["path"], **dict(zip(_BOX_COLUMNS, each, strict=True))} for each in values]


def _apart(row: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the task's own answers, and what tells whether the image is unfamiliar."""
    own = {key: value for key, value in row.items() if key not in _OF_NOVELTY}
    return own, {key: row[key] for key in _OF_NOVELTY if key in row}


def _cells(row: dict[str, Any]) -> dict[str, Any]:
    """Return label_1, score_1, label_2 and so on; or for other answers, a cell for each number."""
    cells: dict[str, Any] = {key: row[key] for key in ("path", "error") if key in row}
    if "labels" in row:
        cells |= {"label_1": None, "score_1": None}  # for an image with no tag
        for rank, (label, score) in enumerate(zip(row["labels"], row["scores"], strict=True), 1):
            cells |= {f"label_{rank}": label, f"score_{rank}": round(score, 6)}
        return cells
    if isinstance(values := row.get("values"), dict):
        return cells | {name + "_" * (name in ("path", "error")): x for name, x in values.items()}
    if row.keys() == _PLACED:
        return row
    for name in sorted(row.keys() - cells.keys()):
        cells |= {f"{name}_{n}": x for n, x in enumerate(np.ravel(row[name]).tolist(), 1)}
    return cells


def _describe(row: dict[str, Any]) -> str:
    if "boxes" in row and len(row["boxes"]) not in range(1, _MOST_NUMBERS + 1):
        parts = [f"{count} {label}" for label, count in Counter(row["labels"]).most_common()]
        parts = parts or ["nothing found"]
    elif "boxes" in row:
        found = zip(
            row["labels"], row["scores"], np.round(row["boxes"]).astype(int).tolist(), strict=True
        )
        parts = [f"{label} {score:.1%} at {box}" for label, score, box in found]
    elif "labels" in row:
        pairs = zip(row["labels"], row["scores"], strict=True)
        parts = [f"{label} {score:.1%}" for label, score in pairs] or ["no tags"]
    elif isinstance(row.get("values"), dict):
        parts = [f"{name} {value:.{_digits(value)}g}" for name, value in row["values"].items()]
    elif row.keys() == _PLACED:
        parts = [f"{row['lat']:.4f}, {row['lon']:.4f} ({row['score']:.1%})"]
    elif "error" in row:
        parts = [f"error: {row['error']}"]
    else:
        parts = [f"{name} {_numbers(values)}" for name, values in row.items() if name != "path"]
    return printable(f"{row['path']}: {', '.join(parts)}")


def _digits(value: float) -> int:
    """Return how many digits to print: four, or enough to avoid a power of ten."""
    return max(4, len(f"{abs(value):.0f}"))


def _numbers(values: Any) -> str:
    flat = np.ravel(values)
    shown = " ".join(f"{value:.4g}" for value in flat[:_MOST_NUMBERS])
    return shown + f" ... (--json gives all {len(flat):,})" * (len(flat) > _MOST_NUMBERS)
