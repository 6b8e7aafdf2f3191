"""Run a model on images, and print its answers.

Usage: cnnfam predict MODEL... IMAGE_OR_FOLDER... [--json] [--csv FILE]
Example: cnnfam predict resnet18 cat.jpg

MODEL is a run folder, a saved or exported model, or the name of a pretrained one.
Several classifiers make an ensemble, which averages their probabilities.
"""

import json
import sys
from pathlib import Path
from typing import Any

from tqdm import tqdm

import keras_cnnfam as cf
from keras_cnnfam._support.errors import UsageError, require_int
from keras_cnnfam._support.files import Location, locate
from keras_cnnfam._support.own_tables import is_as_written, replacing_table
from keras_cnnfam._support.tables import printable, write_csv
from keras_cnnfam.cli import flags, model_argument, pictures
from keras_cnnfam.cli.startup import start_tensorflow
from keras_cnnfam.data.pillow_decoding import decode_with_pillow

_OF_NOVELTY = ("novelty", "unfamiliar")

FLAGS = (
    flags.switch("json", "Print one JSON object for each image.", False),
    flags.text("csv FILE", "Write a table instead of printing."),
    flags.text("task NAME", "Read the outputs as this task's. `outputs` gives the plain numbers."),
    flags.whole("top N", "For a classifier: how many labels to give. Default: 5.", 5),
    flags.number("threshold SCORE", "The least score of a box, tag or positive. Default: its own."),
    flags.POSITIVE,
    flags.text("draw DIR", "For a detector: draw the boxes on copies of the photos."),
    flags.EXCLUDE,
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
    if table and table.exists() and not is_as_written(table):
        raise UsageError(f"{table} exists, and is not as predict wrote it. Choose another name.")
    drawings = _drawings(images, Path(values.draw).expanduser()) if values.draw else {}
    start_tensorflow()
    models = [model_argument.open_trained(name, values.weights) for name in names]
    predictor = cf.Predictor(models, **flags.picked(values, "top task threshold positive"))
    presenter, cells, answered = predictor.presenter, [], 0
    for row in predictor.map(list(drawings) or images, progress=True):
        place = {key: row[key] for key in ("path", "frame") if key in row}
        novelty = {key: row[key] for key in _OF_NOVELTY if key in row}
        own = {key: value for key, value in row.items() if key not in place | novelty}
        if "error" in row:
            cells.append(row)
            _print(row, f"error: {row['error']}", values.json)
            continue
        answered += 1
        if drawings and not row.get("frame"):
            photo = Path(row["path"])
            picture = presenter.draw(own, decode_with_pillow(photo))
            pictures.save(picture, drawings[photo], pictures.BOXES)
        if table:
            cells += [place | each | novelty for each in presenter.cells(own)]
        if values.json or not table:
            note = " (unlike the training photos)" if novelty.get("unfamiliar") else ""
            _print(row, presenter.line(own) + note, values.json)
    if not answered:
        raise UsageError("None of the images could be read.")

    notes = sys.stderr if values.json else sys.stdout
    if table:
        _write_table(table, cells)
        print(printable(f"Wrote {len(cells):,} rows to {table}."), file=notes)
    if drawings:
        print(printable(f"Drew {answered:,} picture(s) in {values.draw}."), file=notes)


def _print(row: dict[str, Any], words: str, as_json: bool) -> None:
    name = row["path"] + (f" frame {row['frame']}" if "frame" in row else "")
    with tqdm.external_write_mode():
        print(json.dumps(row) if as_json else printable(f"{name}: {words}"), flush=True)


def _write_table(table: Location, rows: list[dict[str, Any]]) -> None:
    columns = dict.fromkeys(key for row in rows for key in row if key != "error")
    header = [*sorted(columns, key=lambda key: key in _OF_NOVELTY), "error"]
    with replacing_table(table) as draft:
        write_csv(draft, header, (map(row.get, header) for row in rows))


def _drawings(images: list[str], folder: Path) -> dict[Path, Path]:
    """Return the file to draw for each photo."""
    if folder.is_file():
        raise UsageError(f"--draw takes a folder, and {folder} is a file.")
    photos = pictures.photos_in([Path(image).expanduser() for image in images])
    if not photos:
        raise UsageError(f"{images[0]} has no images.")
    files = pictures.names_in(folder, photos, "_boxes.jpg")
    pictures.require_free(files, "--draw")
    return dict(zip(photos, files, strict=True))
