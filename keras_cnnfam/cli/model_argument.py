"""A command's MODEL: a name, or the path of something saved."""

import itertools
from pathlib import Path
from typing import TYPE_CHECKING

import keras_cnnfam as cf
from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.cli.flags import Values
from keras_cnnfam.cli.startup import silenced_native_output
from keras_cnnfam.zoo.catalogue import records
from keras_cnnfam.zoo.detector_weights import DETECTOR_RECORDS
from keras_cnnfam.zoo.variants import DETECTORS, VARIANTS, get_variant

if TYPE_CHECKING:
    import keras

_SUFFIXES = (".keras", ".cnnz")
_OF_A_MODELS_FOLDER = ("recipe.json", "model.cnnz", "saved_model.pb", "1/saved_model.pb")


def is_path(model: str, weights: str | None = None) -> bool:
    """Return whether a model is given by its path, rather than by name.

    What is neither is refused, before TensorFlow takes its seconds to start.
    """
    path = Path(model)
    if any(model in names for names in (VARIANTS, DETECTORS, records(), DETECTOR_RECORDS)):
        # A run folder may be named after its model, and then the user means their own.
        is_saved = any((path / f"model{suffix}").is_file() for suffix in _SUFFIXES)
    elif not (
        is_saved := path.exists() or path.suffix in (*_SUFFIXES, ".tflite", ".onnx") or "/" in model
    ):
        get_variant(model.partition(".")[0])
    if is_saved and weights:
        raise UsageError(f"--weights is for a model's name, and {model} has its own.")
    return is_saved


def leading_models(arguments: list[str]) -> int:
    """Count the models before the images. The first argument is a model, and the last is not."""

    def is_model(argument: str) -> bool:
        path = Path(argument).expanduser()
        if path.is_dir():
            return any((path / name).is_file() for name in _OF_A_MODELS_FOLDER)
        is_named = argument in VARIANTS or argument in records()
        return path.suffix in (*_SUFFIXES, ".tflite", ".onnx") or (is_named and not path.exists())

    return 1 + len(list(itertools.takewhile(is_model, arguments[1:-1])))


def open_trained(model: str, weights: str | None) -> "keras.Model":
    if is_path(model, weights):
        with silenced_native_output():  # of an export's runtime
            return cf.load(model)
    if not weights and get_variant(model.partition(".")[0]).builder:
        return cf.create_model(model)  # the user's builder loads any weights itself
    best = model if "." in model else "coco" if model.lower() in DETECTORS else "imagenet"
    with silenced_native_output():  # of LiteRT, which reads one checkpoint
        trained = cf.create_model(model, weights=weights or best)
    origin = getattr(cf.Card.of(trained), "weights", None)
    if model.lower() in DETECTORS and origin and origin not in DETECTOR_RECORDS:
        raise UsageError(f"{origin} is a backbone's weights, and {model} would find nothing.")
    return trained


def path_or_model(model: str, weights: str | None) -> "str | keras.Model":
    """Open a model that is given by name, or return its path, where a run's data is found."""
    return model if is_path(model, weights) else open_trained(model, weights)


def data_for(model: str, values: Values) -> tuple[str, bool]:
    """Return --data, or else the data of the model's run; and whether to skip unreadable files."""
    from keras_cnnfam.training.run_folder import RunFolder

    if values.data:
        return values.data, values.skip_unreadable
    folder = RunFolder(model)
    if not folder.recipe.is_file() or not (record := folder.stored_record()):
        raise UsageError(f"{model} is not a run folder, so name labelled images with --data.")
    settings = record["recipe"]["data"]
    return settings["source"], values.skip_unreadable or settings.get("skip_unreadable", False)
