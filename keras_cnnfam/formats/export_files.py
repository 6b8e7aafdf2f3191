"""Finding our exports, and the cards in them. It needs neither TensorFlow nor Keras."""

import json
import zipfile

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import Location, local_copy, matching
from keras_cnnfam.formats.card import Card
from keras_cnnfam.formats.records import refusing_damage
from keras_cnnfam.formats.runners import onnx_session

CARD_FILE, EXTRA_FOLDER, GRAPH_FILE = "card.json", "assets.extra", "saved_model.pb"
FILE_SUFFIXES = (".tflite", ".onnx")
DEFAULT, UINT8 = "serving_default", "serving_uint8"  # a SavedModel's signatures for pixels
# Stored in place of the card of a model that has none, to mark the export as ours.
NO_CARD = {"card": None}


def versions(folder: Location) -> list[int]:
    """Return the numbers of the versions in a TF Serving folder."""
    return sorted(int(x.name) for x in matching(folder, "*") if x.name.isdecimal() and x.is_dir())


def find_export(path: Location) -> "Location | None":
    """Return `path` if it is an export, or the newest version in a serving folder."""
    if path.is_file():
        return path if path.suffix.lower() in FILE_SUFFIXES else None
    folders = [path, *(path / str(number) for number in versions(path)[-1:])]
    return next((folder for folder in folders if (folder / GRAPH_FILE).is_file()), None)


def stored_card(path: Location) -> bytes | None:
    """Return the card's JSON, or None for anything that is not an export of ours."""
    if path.is_dir():
        card = path / EXTRA_FOLDER / CARD_FILE
        return card.read_bytes() if card.is_file() else None
    with local_copy(path) as file:
        try:
            if path.suffix.lower() == ".onnx":
                session = onnx_session(file, is_to_run=False)
                return session.get_modelmeta().custom_metadata_map["card"].encode()
            with zipfile.ZipFile(file) as archive:
                return archive.read(CARD_FILE)
        except UsageError:
            raise
        except Exception:  # the runtimes' own classes are private
            return None


def card_in(path: Location) -> Card | None:
    """Return an export's card, or None if its model had none."""
    text = stored_card(path)
    if text is None:
        raise UsageError(f"{path} is damaged, or was not exported by keras_cnnfam: it has no card.")
    with refusing_damage(f"The card of {path}"):
        stored = json.loads(text)
    return None if stored == NO_CARD else Card.from_json(stored, path)
