"""One model or an ensemble against labelled images."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import keras
import numpy as np
from tqdm.auto import tqdm

from keras_cnnfam._support import spreadsheets
from keras_cnnfam._support.errors import UsageError, require_choice
from keras_cnnfam._support.files import PathLike, write_json
from keras_cnnfam.data.held_out import HeldOut, open_held_out
from keras_cnnfam.formats.card import card_of
from keras_cnnfam.formats.keras_file import load
from keras_cnnfam.recipes.schema import PROTOCOLS, Evaluation
from keras_cnnfam.tasks.classification.protocols import make_predictor
from keras_cnnfam.tasks.classification.report import write_page
from keras_cnnfam.tasks.classification.scores import Predictor
from keras_cnnfam.tasks.classification.tally import Tally
from keras_cnnfam.tasks.framed_model import Classifier
from keras_cnnfam.training.run_folder import RunFolder

FORMAT_VERSION = 1
REPORT = "report.html"
_FIGURES = "evaluation.json"
_FILES = (REPORT, "classes.csv", "confusion.csv", "predictions.csv", _FIGURES)

Model: TypeAlias = keras.Model | PathLike


def evaluate(
    models: Model | Sequence[Model],
    data: PathLike,
    *,
    out: PathLike | None = None,
    protocol: str = "1-crop",
    scales: Sequence[int] = Evaluation.scales,
    mirror: bool = False,
    skip_unreadable: bool = False,
    batch_size: int = 32,
) -> dict[str, Any]:
    """Score a classifier, or the mean probabilities of several, on labelled images.

    Returns `top1`, `top5`, `balanced_top1`, `loss`, `calibration_error`, a row for each of the
    `classes` and of the `calibration` bins, and which `images` of the `data` were used.

    Args:
        models: A model, a run folder or a `.keras` file; or a list of them with the same classes.
        data: Anything that `data.load` takes. Its test or validation set is used. Of data without
            one, all is used, or only what was set aside if the model was trained from it.
        out: A folder for `report.html`, the figures and the CSV files.
        protocol: "1-crop", "10-crop", "144-crop" or "dense"; see `training.evaluate`.
        scales: The shorter sides for "dense".
        mirror: For "dense": also average over the mirrored image.
        skip_unreadable: Warn of each file that cannot be read, rather than stop.
        batch_size: About how many crops run at once.
    """
    require_choice("protocol", protocol, PROTOCOLS)
    given = list(models) if isinstance(models, list | tuple) else [models]
    if not given:
        raise UsageError("evaluate needs at least one model.")
    folder = None if out is None else _check_folder(Path(out).expanduser())
    paths = [each for each in given if isinstance(each, str | os.PathLike)]
    members = [load(each) if isinstance(each, str | os.PathLike) else each for each in given]
    names, orders = _align_classes(members)
    fingerprints = (card.test_set for card in map(card_of, members) if card and card.test_set)
    test = open_held_out(data, names, next(fingerprints, None), skip_unreadable)
    predictors = [
        make_predictor(member, test.split, protocol, None, scales, batch_size, mirror)
        for member in members
    ]

    tally = Tally(names)
    rows = _predictions(tally, test, predictors, orders)
    setting: dict[str, Any] = {
        "models": [each.name if isinstance(each, keras.Model) else str(each) for each in given],
        "data": test.description,
        "protocol": protocol,
    }
    if folder is None:
        for _ in rows:
            pass
        return setting | tally.figures()

    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".partial-") as scratch:
        draft = Path(scratch)
        with spreadsheets.row_writer(draft / "predictions.csv") as write:
            write(("image", "label", "predicted", "confidence"))
            for row in rows:
                write(row)
        figures = setting | tally.figures()
        spreadsheets.write_classes(figures["classes"], draft / "classes.csv")
        spreadsheets.write_confusion(tally, draft / "confusion.csv")
        curves = [RunFolder(path).curves for path in paths if RunFolder(path).curves.is_file()]
        write_page(figures, tally, test.split, curves, draft / REPORT)
        write_json(draft / _FIGURES, {"format_version": FORMAT_VERSION, **figures})
        for name in reversed(_FILES):
            (draft / name).replace(folder / name)
    return figures


def _check_folder(folder: Path) -> Path:
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file. The report needs a folder.")
    taken = [name for name in _FILES if (folder / name).exists()]
    if taken and not {REPORT, _FIGURES} <= set(taken):
        raise UsageError(
            f"{folder / taken[0]} is not from an earlier report. Choose another folder."
        )
    return folder


def _align_classes(members: list[keras.Model]) -> tuple[Sequence[str], list[list[int]]]:
    """The first model's class names, and where each model has them."""
    every = [Classifier.of(member).class_names for member in members]
    orders = []
    for member, names in zip(members, every, strict=True):
        if sorted(names) != sorted(every[0]):
            raise UsageError(
                f"An ensemble needs the same classes, and {member.name}'s differ from "
                f"{members[0].name}'s."
            )
        is_same = names == every[0]  # then by place, since ImageNet has two cranes
        orders.append(list(range(len(names)) if is_same else map(names.index, every[0])))
    return every[0], orders


def _predictions(
    tally: Tally, test: HeldOut, predictors: list[Predictor], orders: list[list[int]]
) -> Iterator[tuple[str, str, str, float]]:
    """Add each image to the tally, and yield its row."""

    def one_by_one(predict: Predictor, order: list[int]) -> Iterator[tuple[np.ndarray, int]]:
        for probabilities, labels in predict():
            if not np.isfinite(probabilities).all():
                raise UsageError("The model gives NaN or infinite outputs. Is it trained?")
            yield from zip(probabilities[:, order], test.to_model[labels].tolist(), strict=True)

    votes = zip(*map(one_by_one, predictors, orders), strict=True)
    for vote in tqdm(votes, total=len(test.split), unit=" images", leave=False, disable=None):
        guess = tally.add(np.mean([each for each, _ in vote], axis=0), vote[0][1])
        label, predicted = (tally.class_names[each] for each in (guess.label, guess.predicted))
        yield test.split.describe(guess.position), label, predicted, round(guess.confidence, 6)
