"""Opening our SavedModel, LiteRT and ONNX exports as Keras models that can only be run."""

import json
import os
import textwrap
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import Location, local_copy, matching
from keras_cnnfam.formats.card import Card, attach_card
from keras_cnnfam.formats.describing import require_a_name_each
from keras_cnnfam.layers.backends import require_tensorflow

CARD_FILE, EXTRA_FOLDER, GRAPH_FILE = "card.json", "assets.extra", "saved_model.pb"
# Stored in place of the card of a model that has none, to mark the export as ours.
NO_CARD = {"card": None}

Runner = Callable[[np.ndarray], dict[str, Any]]


class Exported(keras.layers.Layer):
    """Runs an export in its own runtime."""

    def __init__(self, run: Runner, examples: dict[str, np.ndarray], takes_tensors: bool) -> None:
        super().__init__(name="exported", dtype="float32")
        self._run, self._takes_tensors = run, takes_tensors
        self.names = sorted(x for x in examples if np.asarray(examples[x]).dtype != object)
        self._shapes = [(None, *examples[name].shape[1:]) for name in self.names]

    def compute_output_spec(self, images: Any) -> list[Any]:
        return [keras.KerasTensor(shape) for shape in self._shapes]

    def call(self, images: Any) -> list[Any]:
        import tensorflow as tf

        def run(pixels: np.ndarray) -> list[np.ndarray]:
            found = self._run(pixels)
            return [np.asarray(found[name], np.float32) for name in self.names]

        # A callback holds a thread, so TensorFlow inside one would wait for ever on a single core.
        if self._takes_tensors:
            found = self._run(images)
            made = [tf.cast(found[name], tf.float32) for name in self.names]
        else:
            made = tf.numpy_function(run, [images], [tf.float32] * len(self.names))
        return list(map(tf.ensure_shape, keras.tree.flatten(made), self._shapes))


def require_layers(model: keras.Model) -> None:
    if any(isinstance(layer, Exported) for layer in model.layers):
        raise UsageError(
            f"{model.name} is an export, which only predict and evaluate can use: it has no "
            "layers. Give the run folder or .keras file that it was made from."
        )


def versions(folder: Location) -> list[int]:
    """Return the numbers of the versions in a TF Serving folder."""
    return sorted(int(x.name) for x in matching(folder, "*") if x.name.isdecimal() and x.is_dir())


def find_export(path: Location) -> "Location | None":
    """Return `path` if it is an export, or the newest version in a serving folder."""
    if path.is_file():
        return path if path.suffix.lower() in (".tflite", ".onnx") else None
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
                return onnx_session(file).get_modelmeta().custom_metadata_map["card"].encode()
            with zipfile.ZipFile(file) as archive:
                return archive.read(CARD_FILE)
        except UsageError:
            raise
        except Exception:  # the runtimes' own classes are private
            return None


def read_export(path: Location) -> keras.Model:
    require_tensorflow(f"Opening {path}")
    if (text := stored_card(path)) is None:
        raise UsageError(f"{path} is damaged, or was not exported by keras_cnnfam: it has no card.")
    try:
        stored = json.loads(text)
        card = None if stored == NO_CARD else Card.from_json(stored, path)
        run, shape = _open(path)
        side = card.view.size if card else 224
        examples = run(np.zeros((2, shape[0] or side, shape[1] or side, shape[2]), np.float32))
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"Cannot load {path}: {textwrap.shorten(str(error), 300)}") from error
    if card and card.operating_point:
        examples.pop("positive", None)  # The card gives it again.
    images, layer = keras.Input(shape), Exported(run, examples, takes_tensors=path.is_dir())
    outputs: Any = dict(zip(layer.names, layer(images), strict=True))
    if list(outputs) in (["probabilities"], ["outputs"]):
        (outputs,) = outputs.values()
    elif card and card.outputs != "boxes":  # these are a task's answers already
        card = replace(card, task=None, outputs="features")
    model = keras.Model(images, outputs, name=path.name)
    require_a_name_each(model, card, f"The card of {path}")
    attach_card(model, card)
    return model


def litert_runner(path: Path) -> tuple[Runner, Any]:
    """Return a function of float images that gives float answers, for int8 too, and its shape."""
    from ai_edge_litert.interpreter import Interpreter

    runner = Interpreter(model_content=path.read_bytes()).get_signature_runner()
    entry, exits = runner.get_input_details()["images"], runner.get_output_details()

    def run(images: np.ndarray) -> dict[str, Any]:
        if entry["dtype"] != np.uint8:
            return runner(images=images)
        found = runner(images=np.clip(images, 0, 255).round().astype(np.uint8))
        units = {name: each["quantization"] for name, each in exits.items()}
        return {name: step * (found[name] - float(zero)) for name, (step, zero) in units.items()}

    return _in_turn(run) if entry["shape_signature"][0] == 1 else run, entry["shape"].tolist()[1:]


def onnx_runner(path: Path) -> tuple[Runner, Any]:
    session = onnx_session(path)
    names, (entry,) = [each.name for each in session.get_outputs()], session.get_inputs()
    batch, *shape = [side if isinstance(side, int) else None for side in entry.shape]

    def run(images: np.ndarray) -> dict[str, Any]:
        return dict(zip(names, session.run(names, {"images": images}), strict=True))

    return _in_turn(run) if batch == 1 else run, shape


def _in_turn(run: Runner) -> Runner:
    """Make a runner of batches from one that takes a single image."""

    def run_all(images: np.ndarray) -> dict[str, Any]:
        each = [run(image[None]) for image in images]
        return {name: np.concatenate([found[name] for found in each]) for name in each[0]}

    return run_all


def onnx_session(path: Path) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime
    except ImportError as error:
        raise needs_onnx(error) from error
    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


def needs_onnx(error: ImportError) -> UsageError:
    advice = "Install this package with its onnx extra: pip install '.[onnx]'."
    return UsageError(f"ONNX needs {error.name}. {advice}")


def _open(path: Location) -> tuple[Runner, Any]:
    if path.is_dir():
        import tensorflow as tf

        loaded = tf.saved_model.load(str(path))
        shape = loaded.signatures["serving_default"].structured_input_signature[1]["images"].shape
        return lambda x: loaded.signatures["serving_default"](images=x), shape[1:].as_list()
    with local_copy(path) as file:
        return (litert_runner if path.suffix.lower() == ".tflite" else onnx_runner)(file)
