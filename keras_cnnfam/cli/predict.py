"""Run a model on images or videos, and print its answers.

Usage: cnnfam predict MODEL... FILE_OR_FOLDER... [--json] [--csv FILE]
Example: cnnfam predict resnet18 cat.jpg

MODEL is a run folder, a saved or exported model, or the name of a pretrained one.
Several classifiers make an ensemble, which averages their probabilities.
"""

import importlib.util
import json
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from tqdm import tqdm

import keras_cnnfam as cf
from keras_cnnfam._support.errors import UsageError, require_int
from keras_cnnfam._support.files import Location, locate
from keras_cnnfam._support.own_tables import is_as_written, replacing_table
from keras_cnnfam._support.processors import has_nvidia_card
from keras_cnnfam._support.tables import printable, write_csv
from keras_cnnfam.cli import flags, model_argument, pictures
from keras_cnnfam.cli.drawings import Drawings, MaskFiles
from keras_cnnfam.cli.startup import start_tensorflow
from keras_cnnfam.data.given_images import list_images
from keras_cnnfam.formats.familiar import NOVELTY, UNFAMILIAR, describe_novelty
from keras_cnnfam.tasks.presenter import as_json

_OF_NOVELTY = (NOVELTY, UNFAMILIAR)
_WORTH_A_GPU = 2000  # images, which repay the start of TensorFlow

FLAGS = (
    flags.switch("json", "Print one JSON object for each image.", False),
    flags.text("csv FILE", "Write a table instead of printing."),
    flags.text("task NAME", "Read the outputs as this task's. `outputs` gives the plain numbers."),
    flags.TOP,
    flags.THRESHOLD,
    flags.POSITIVE,
    flags.text("draw DIR", "Draw the answers on copies of the photos and videos."),
    flags.text("masks DIR", "For a model of masks: write each as STEM.png, in your own values."),
    flags.whole("every N", "Of a video or a file of several frames, take one in so many.", 1),
    flags.PRECISION,
    flags.EXCLUDE,
    flags.WEIGHTS,
)


def run(arguments: list[str], values: flags.Values) -> None:
    if len(arguments) < 2:
        raise UsageError("predict takes a model and images, such as `resnet18 cat.jpg`.")
    count = model_argument.leading_models(arguments)
    names, images = arguments[:count], arguments[count:]
    require_int("--top", values.top)
    require_int("--every", values.every)
    for name in names:
        model_argument.is_path(name, values.weights)
    if not any(Path(image).expanduser().exists() for image in images):
        raise UsageError(f"{images[0]} does not exist.")
    table = values.csv and locate(values.csv)
    if table and table.exists() and not is_as_written(table):
        raise UsageError(f"{table} exists, and is not as predict wrote it. Choose another name.")
    folder = Path(values.draw).expanduser() if values.draw else None
    masks_folder = Path(values.masks).expanduser() if values.masks else None
    for flag, each in {"--draw": folder, "--masks": masks_folder}.items():
        if each and each.is_file():
            raise UsageError(f"{flag} takes a folder, and {each} is a file.")
    inputs = _photos(images) if folder or masks_folder else list_images(images, 3)

    on_gpu = _suits_a_gpu(len(inputs), values.precision)
    how = values.weights, values.precision, values.task, on_gpu
    networks: Any = [model_argument.open_network(name, *how) for name in names]
    predictor = cf.Predictor(networks, **flags.picked(values, "top threshold positive"))
    drawings = Drawings(inputs, folder, predictor.presenter.drawn_as) if folder else None
    masks = MaskFiles(inputs, masks_folder, predictor.presenter) if masks_folder else None
    with drawings or nullcontext():
        cells = _answer(predictor, inputs, drawings, masks, values)

    notes = sys.stderr if values.json else sys.stdout
    if table:
        _write_table(table, cells)
        print(printable(f"Wrote {len(cells):,} rows to {table}."), file=notes)
    if masks:
        print(printable(f"Wrote {masks.written:,} mask(s) in {values.masks}."), file=notes)
    if drawings:
        print(printable(f"Drew {len(drawings.written):,} picture(s) in {values.draw}."), file=notes)


def _suits_a_gpu(images: int, precision: str) -> bool:
    if images < _WORTH_A_GPU or precision != "float32" or not has_nvidia_card():
        return False
    if importlib.util.find_spec("tensorflow") is None:
        return False
    start_tensorflow()
    import tensorflow as tf

    return bool(tf.config.list_physical_devices("GPU"))


def _answer(
    predictor: Any,
    inputs: list[Path],
    drawings: Drawings | None,
    masks: MaskFiles | None,
    values: flags.Values,
) -> list[dict[str, Any]]:
    """Print and draw each answer. For `--csv`, return the table's rows."""
    presenter, cells, has_answered = predictor.presenter, [], False
    for image, row in predictor.with_images(inputs, progress=True, every=values.every):
        place = {key: row[key] for key in ("path", "frame", "time") if key in row}
        novelty = {key: row[key] for key in _OF_NOVELTY if key in row}
        own = {key: value for key, value in row.items() if key not in place | novelty}
        if "error" in row:
            cells.append(row)
            _print(row, f"error: {row['error']}", values.json)
            continue
        has_answered = True
        if drawings:
            drawings.add(image, presenter.draw(own, predictor.whole(image)))
        if masks:
            masks.add(image, own)
        if values.csv:
            cells += [place | each | novelty for each in presenter.cells(own)]
        if values.json or not values.csv:
            _print(row, presenter.line(own) + describe_novelty(novelty), values.json)
    if not has_answered:
        raise UsageError("None of the images could be read.")
    return cells


def _print(row: dict[str, Any], words: str, is_json: bool) -> None:
    name = row["path"] + (f" frame {row['frame']}" if "frame" in row else "")
    name += f" at {row['time']:.2f} s" if "frame" in row and "time" in row else ""
    with tqdm.external_write_mode():
        print(json.dumps(as_json(row)) if is_json else printable(f"{name}: {words}"), flush=True)


def _write_table(table: Location, rows: list[dict[str, Any]]) -> None:
    columns = dict.fromkeys(key for row in rows for key in row if key != "error")
    header = [*sorted(columns, key=lambda key: key in _OF_NOVELTY), "error"]
    with replacing_table(table) as draft:
        write_csv(draft, header, (map(row.get, header) for row in rows))


def _photos(images: list[str]) -> list[Path]:
    photos = pictures.photos_in([Path(image).expanduser() for image in images])
    if not photos:
        raise UsageError(f"{images[0]} has no images.")
    return photos
