"""A command's MODEL: a name, or the path of something saved."""

import itertools
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.cli.flags import Values
from keras_cnnfam.cli.startup import hush_native_logs, silenced_native_output, start_tensorflow
from keras_cnnfam.serving import opening
from keras_cnnfam.serving.opening import is_path

if TYPE_CHECKING:
    import keras

    from keras_cnnfam.serving.networks.base import Network

_OF_A_MODELS_FOLDER = ("recipe.json", "model.cnnz", "saved_model.pb", "1/saved_model.pb")


def is_model(argument: str) -> bool:
    """Return whether an argument is plainly a model, and not images."""
    path = Path(argument).expanduser()
    if path.is_dir():
        return any((path / name).is_file() for name in _OF_A_MODELS_FOLDER)
    return path.suffix in opening.SUFFIXES or (opening.is_name(argument) and not path.exists())


def leading_models(arguments: list[str]) -> int:
    """Count the models before the images. The first argument is a model, and the last is not."""
    return 1 + len(list(itertools.takewhile(is_model, arguments[1:-1])))


def open_trained(model: str, weights: str | None) -> "keras.Model":
    with silenced_native_output():  # of LiteRT, which runs exports and reads one checkpoint
        return opening.open_trained(model, weights)


def open_network(
    model: str, weights: str | None, precision: str, task: str | None, on_gpu: bool = False
) -> "Network":
    """Open a model to answer with. TensorFlow starts only for one that needs it."""
    from keras_cnnfam.serving.networks import choosing

    given = opening.as_named(model, weights) or model
    hush_native_logs()
    with silenced_native_output():
        network = None if on_gpu else choosing.light_network(given, precision, task)
    if network:
        return network
    choosing.require_tensorflow_for(given)
    start_tensorflow()
    with silenced_native_output():
        return choosing.keras_network(given, precision, task)


def path_or_model(model: str, weights: str | None) -> "str | keras.Model":
    """Open a model that is given by name, or return its path, where a run's data is found."""
    return model if is_path(model, weights) else open_trained(model, weights)


class Labelled(NamedTuple):
    source: str
    skip_unreadable: bool
    exclude: tuple[str, ...]


def data_for(model: str, values: Values) -> Labelled:
    """Return --data, or else the data of the model's run, read as that run read it."""
    from keras_cnnfam.training.run_folder import RunFolder

    if values.data:
        return Labelled(values.data, values.skip_unreadable, tuple(values.exclude))
    folder = RunFolder(model)
    if not folder.recipe.is_file() or not (record := folder.stored_record()):
        raise UsageError(f"{model} is not a run folder, so name labelled images with --data.")
    settings = record["recipe"]["data"]
    skips = values.skip_unreadable or settings.get("skip_unreadable", False)
    return Labelled(settings["source"], skips, (*values.exclude, *settings.get("exclude", ())))
