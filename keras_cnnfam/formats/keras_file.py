"""`.keras` files that plain Keras opens, with our card as one more entry in the archive."""

import json
import shutil
import textwrap
import zipfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import keras

from keras_cnnfam import optimization  # noqa: F401  (registers what a compiled model names)
from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import Location, PathLike, local_copy, locate, replacing
from keras_cnnfam.formats import cnnz
from keras_cnnfam.formats.card import Card, View, attach_card
from keras_cnnfam.formats.card_migrations import with_listed_images
from keras_cnnfam.formats.describing import adopt_card, describe, require_a_name_each
from keras_cnnfam.formats.exported import require_layers
from keras_cnnfam.formats.records import IMAGES_FILE, read_record, refusing_damage
from keras_cnnfam.formats.round_trips import CARD_ASSET, CARD_FILE
from keras_cnnfam.layers.stand_in import STAND_INS

MODEL_FILE = "model.keras"
_CONFIG_ENTRY = "config.json"


def save(
    model: keras.Model,
    path: PathLike,
    *,
    class_names: Iterable[Any] | None = None,
    view: View | None = None,
) -> None:
    """Write a model to a `.keras` file, with its class names and how to resize for it.

    The file appears whole or not at all. A model of stock layers, as nearly all of ours are, opens
    in plain Keras without this package. For that reason the `compile()` settings are left out if
    they name one of this package's optimisers or schedules.

    Args:
        model: Any Keras model. It is left as it is.
        path: A file name that ends in `.keras`.
        class_names: For a model from your own `fit()`: the name of each output, in order.
        view: For such a model: how test images are resized and cropped, as a `data.View`. By
            default, and always for a detector, the whole image is resized to the model's input.

    Example:
        model = cf.create_model("resnet8", classes=2)
        cf.save(model, "pets.keras", class_names=["cat", "dog"])
    """
    path = locate(path)
    if not isinstance(model, keras.Model):
        raise UsageError(f"save takes a keras.Model, then a path; got {type(model).__name__}.")
    if path.suffix != ".keras" or path.is_dir():
        raise UsageError(f"{path} must be a file name that ends in .keras.")
    require_layers(model)
    card = describe(model, class_names, view)
    with replacing(path) as draft:
        own = Card.of(model)
        try:
            attach_card(model, None)  # or Keras would write it too, without what is given here
            model.save(draft)
        finally:
            attach_card(model, own)
        if model.compiled and "keras_cnnfam" in json.dumps(model.get_compile_config(), default=str):
            _drop_compile_config(draft)
        if card:
            with zipfile.ZipFile(draft, "a") as archive:
                archive.writestr(CARD_FILE, json.dumps(card.to_json()))


def read_model(path: Location) -> keras.Model:
    """Open a `.keras` or `.cnnz` file, with its card."""
    if not path.is_file():
        raise UsageError(f"{path} does not exist.")
    with local_copy(path) as file:
        model = cnnz.read(file, path) if cnnz.is_meant_as_one(file) else _read(file, path)
    card = Card.of(model)
    require_a_name_each(model, card, f"The card of {path}")
    adopt_card(model, card and with_images_of_its_run(card, path))
    return model


def with_images_of_its_run(card: Card, path: Location) -> Card:
    """Add what an earlier release noted in the run's folder, and not in the model."""
    listed = path.parent / IMAGES_FILE
    is_of_the_run = path.name in (MODEL_FILE, "saved_model") and listed.is_file()
    if not is_of_the_run or any(seen.bits for seen in card.learnt):
        return card
    with refusing_damage(listed):
        return replace(card, learnt=with_listed_images(card.learnt, read_record(listed)))


def is_whole(path: Location) -> bool:
    """Return whether a `.keras` file is there, with every entry true to its checksum."""
    if not path.is_file():
        return False
    with local_copy(path) as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _CONFIG_ENTRY in archive.namelist() and archive.testzip() is None
        except Exception:  # an altered byte in an archive's records can raise almost any type
            return False


def _read(file: Path, path: Location) -> keras.Model:
    try:
        with zipfile.ZipFile(file) as archive:
            archive.getinfo(_CONFIG_ENTRY)
            entries = [name for name in (CARD_FILE, CARD_ASSET) if name in archive.namelist()]
            card_json = json.loads(archive.read(entries[0])) if entries else None
    except (zipfile.BadZipFile, KeyError, ValueError) as error:
        raise UsageError(f"{path} is not a whole .keras file: {error}") from error
    card = Card.from_json(card_json, path) if entries else None
    try:
        model = keras.saving.load_model(file, custom_objects=STAND_INS, safe_mode=True)
    except (TypeError, ValueError, KeyError, OSError, zipfile.BadZipFile) as error:
        # Keras goes on to print the whole config.
        cause = textwrap.shorten(str(error).split("Exception encountered:")[-1], 300)
        is_unknown = "Could not locate" in str(error) or "Could not deserialize" in str(error)
        hint = (
            "For layers of your own, import their module, or give it with --module. " * is_unknown
        )
        raise UsageError(f"Cannot load {path}: {hint}{cause}") from error
    attach_card(model, card)
    return model


def _drop_compile_config(path: Path) -> None:
    original = path.replace(path.with_suffix(".compiled"))
    with zipfile.ZipFile(original) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            if name == _CONFIG_ENTRY:
                config = json.loads(source.read(name))
                del config["compile_config"]
                target.writestr(name, json.dumps(config))
            else:
                with source.open(name) as old, target.open(name, "w", force_zip64=True) as new:
                    shutil.copyfileobj(old, new)
