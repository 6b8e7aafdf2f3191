"""Which runtime a model gets."""

import importlib.util
import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from keras_cnnfam._support.errors import ExportFailed, UsageError, require_choice
from keras_cnnfam._support.files import locate
from keras_cnnfam.formats.export_files import FILE_SUFFIXES, card_in
from keras_cnnfam.serving.networks.base import Network
from keras_cnnfam.serving.networks.converted import converted_file
from keras_cnnfam.serving.networks.from_file import network_in
from keras_cnnfam.serving.networks.precisions import PRECISIONS
from keras_cnnfam.serving.opening import Named, as_named, open_trained
from keras_cnnfam.task_names import TASK_FOR
from keras_cnnfam.zoo.variants import get_variant


def open_network(model: Any, precision: str, task: Any) -> Network:
    if isinstance(model, Network):
        return model
    return light_network(model, precision, task) or keras_network(model, precision, task)


def light_network(model: Any, precision: str, task: Any) -> Network | None:
    """Open a path or a name with neither TensorFlow nor Keras, or return None if it needs them."""
    require_choice("precision", precision, PRECISIONS)
    if not isinstance(model, str | os.PathLike | Named) or task not in (None, *TASK_FOR.values()):
        return None
    source = as_named(model) or locate(model)  # type: ignore[arg-type]
    if isinstance(source, Named):
        name = source.name
        if get_variant(name.partition(".")[0]).builder:
            return None
    elif isinstance(source, Path) and source.exists():
        name = str(source)
        if source.is_file() and source.suffix.lower() in FILE_SUFFIXES:
            return _export(source, precision, task)
    else:
        return None
    if _is_on_another_backend():
        return None
    file = converted_file(source, task)
    if file is None:
        return None
    try:
        card: Any = card_in(file)
    except UsageError:  # The cached file is damaged. The next call makes it again.
        file.unlink(missing_ok=True)
        return None
    return network_in(file, card, precision, name)


def keras_network(model: Any, precision: str, task: Any) -> Network:
    require_tensorflow_for(model)
    from keras_cnnfam.layers.backends import keep_tensorflow_off_the_gpu, require_tensorflow
    from keras_cnnfam.serving.networks import converter, on_keras
    from keras_cnnfam.tasks.registry import task_of

    keep_tensorflow_off_the_gpu()
    adopted = task_of(open_trained(model), task, logits="linear")
    if precision == "float32":
        return on_keras.network_of(adopted)
    require_tensorflow(f"Converting a model to {precision}")
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "model.tflite")
        try:
            converter.write(adopted, file)
        except (ExportFailed, UsageError) as error:
            raise UsageError(f"{adopted.model.name} runs only in float32. {error}") from error
        card: Any = card_in(file)
        network = network_in(file, card, precision, adopted.model.name)
    return replace(network, presenter=adopted.presenter())


def require_tensorflow_for(model: Any) -> None:
    if importlib.util.find_spec("tensorflow") is not None:
        return
    name = model.name if isinstance(model, Named) else model
    if isinstance(model, str | os.PathLike) and not (as_named(model) or locate(model).exists()):
        raise UsageError(f"{name} does not exist.")
    raise UsageError(
        f"Opening {name} needs TensorFlow, which is not installed. Where it is, run `cnnfam export "
        f"{name} --out model.tflite`, and bring that file here."
    )


def _export(file: Path, precision: str, task: str | None) -> Network | None:
    card = card_in(file)
    if card is None or task not in (None, card.task):
        return None
    # Only with Keras can the user's own task have been defined, to put the answers in words.
    if card.task not in TASK_FOR.values() and "keras" in sys.modules:
        return None
    return network_in(file, card, precision, str(file))


def _is_on_another_backend() -> bool:
    keras = sys.modules.get("keras")
    return keras is not None and keras.config.backend() != "tensorflow"
