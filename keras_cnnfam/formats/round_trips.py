"""Making Keras's own ways to save and copy a model keep its card and its normalisation.

Keras stores neither. The methods are set on the one model, so its class stays Keras's own, and
what they write still opens in plain Keras.
"""

import json
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import keras

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.formats.card import Card, attach_card
from keras_cnnfam.layers.nesting import all_layers
from keras_cnnfam.layers.stand_in import STAND_INS

CARD_FILE = "cnnfam.json"
CARD_ASSET = f"assets/{CARD_FILE}"
NORMALIZATION = "normalization"

_ATTRIBUTE = "cnnfam"  # of a weights file
# These change a layer's answers, and not its weights' shapes.
_SETTINGS = ("strides", "padding", "dilation_rate", "epsilon")
_STATISTICS = ("mean", "variance")

Settings = dict[str, dict[str, Any]]  # by layer name


def equip(model: keras.Model) -> None:
    """Have `save`, `save_weights`, `load_weights`, pickling and `deepcopy` keep the card."""
    methods: dict[str, Any] = {
        "save_assets": _save_assets,
        "save_weights": _save_weights,
        "load_weights": _load_weights,
        "__reduce_ex__": _reduce,
    }
    for name, method in methods.items():
        # A model of the user's own class may do any of these in its own way.
        if type(model).__module__.startswith(("keras.", "keras_cnnfam.")):
            vars(model)[name] = partial(method, model)


def stored_with(path: Path) -> tuple[Settings, Card | None]:
    """Return the layers' settings and the card that a weights file or a `.keras` file has."""
    if path.suffix == ".keras" and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            settings = _settings(_configs_in(json.loads(archive.read("config.json"))))
            entries = [name for name in (CARD_FILE, CARD_ASSET) if name in archive.namelist()]
            card = json.loads(archive.read(entries[0])) if entries else None
    elif path.suffix == ".h5" and h5py.is_hdf5(path):
        with h5py.File(path) as file:
            settings, card = json.loads(file.attrs.get(_ATTRIBUTE, "[{}, null]"))
    else:
        return {}, None
    return settings, card and Card.from_json(card, path)


def require_settings(model: keras.Model, stored: Settings, path: object) -> None:
    """Refuse weights that fit the layers' shapes, but were made for another stride or the like."""
    own = _settings_of(model) if stored else {}
    for name in sorted(own.keys() & stored.keys()):
        for key in own[name].keys() & stored[name].keys() & set(_SETTINGS):
            if own[name][key] != stored[name][key]:
                raise UsageError(
                    f"{path} is from a network with other strides, padding or normalisation: its "
                    f"weights need {key}={stored[name][key]} in {name}, which has "
                    f"{own[name][key]}. Build the model with the arguments that made them, "
                    "`weights` included."
                )


def _save_assets(model: keras.Model, folder: str) -> None:
    card = Card.of(model)
    if card:
        Path(folder, CARD_FILE).write_text(json.dumps(card.to_json()))


def _save_weights(model: keras.Model, filepath: Any, *args: Any, **kwargs: Any) -> None:
    path = Path(filepath)
    before = path.stat().st_mtime_ns if path.is_file() else None
    type(model).save_weights(model, filepath, *args, **kwargs)
    # The user may have declined to overwrite it, and shards or a bucket's file lie elsewhere.
    if path.suffix == ".h5" and path.is_file() and path.stat().st_mtime_ns != before:
        card = Card.of(model)
        with h5py.File(path, "r+") as file:
            file.attrs[_ATTRIBUTE] = json.dumps([_settings_of(model), card and card.to_json()])


def _load_weights(model: keras.Model, filepath: Any, *args: Any, **kwargs: Any) -> None:
    (stored, card), own = stored_with(Path(filepath)), _settings_of(model)
    require_settings(model, stored, filepath)
    type(model).load_weights(model, filepath, *args, **kwargs)

    for layer in all_layers(model):
        statistics = stored.get(layer.name, {})
        if statistics.get("mean") is not None and own.get(layer.name, {}).get("mean") is not None:
            _normalise_by(layer, statistics)
            model.train_function = model.test_function = model.predict_function = None
    _take_from(card, model, is_whole=not (args or kwargs.get("skip_mismatch")))


def _normalise_by(layer: keras.layers.Normalization, statistics: dict[str, Any]) -> None:
    fresh = type(layer).from_config(layer.get_config() | statistics)
    fresh.build(layer.get_build_config()["input_shape"])
    for name in ("axis", "input_mean", "input_variance", *_STATISTICS):
        setattr(layer, name, getattr(fresh, name))


def _take_from(stored: Card | None, model: keras.Model, is_whole: bool) -> None:
    """Give a model the card of the weights that it has loaded, as far as that holds for it."""
    own = Card.of(model)
    if stored and own:
        is_same = is_whole and own.view.sides == stored.view.sides
        attach_card(model, stored if is_same else replace(own, learnt=stored.learnt))


def _reduce(model: keras.Model, protocol: int) -> tuple[Any, ...]:
    restore, state = model.__reduce__()[:2]
    return _unpickle, (restore, state, Card.of(model))


def _unpickle(restore: Any, state: tuple[Any, ...], card: Card | None) -> keras.Model:
    with keras.saving.custom_object_scope(STAND_INS):
        model = restore(*state)
    attach_card(model, card)
    equip(model)
    return model


def _settings_of(model: keras.Model) -> Settings:
    stock = (x for x in all_layers(model)[1:] if type(x).__module__.startswith("keras."))
    configs = [layer.get_config() for layer in stock if not isinstance(layer, keras.Model)]
    return json.loads(json.dumps(_settings(configs)))


def _settings(configs: Any) -> Settings:
    """Return what matters of each config. A name that two layers share tells nothing."""
    named, repeated = Settings(), set[str]()
    for config in configs:
        keys = (*_STATISTICS, "axis") if "variance" in config else _SETTINGS
        repeated |= {config["name"]} & named.keys()
        named[config["name"]] = {key: config[key] for key in keys if key in config}
    return {name: each for name, each in named.items() if each and name not in repeated}


def _configs_in(serialized: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for layer in serialized["config"].get("layers", ()):
        yield layer["config"]
        yield from _configs_in(layer)
