"""Opening our SavedModel, LiteRT and ONNX exports as Keras models that can only be run."""

import textwrap
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import Location, local_copy
from keras_cnnfam.formats.card import attach_card
from keras_cnnfam.formats.describing import require_a_name_each
from keras_cnnfam.formats.export_files import DEFAULT, card_in
from keras_cnnfam.formats.familiar import NOVELTY
from keras_cnnfam.formats.runners import Runner, file_runner
from keras_cnnfam.layers.backends import require_tensorflow
from keras_cnnfam.task_names import TASK_FOR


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


def read_export(path: Location) -> keras.Model:
    require_tensorflow(f"Opening {path}")
    card = card_in(path)
    try:
        run, shape = _open(path)
        side = card.view.size if card else 224
        examples = run(np.zeros((2, shape[0] or side, shape[1] or side, shape[2]), np.float32))
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"Cannot load {path}: {textwrap.shorten(str(error), 300)}") from error
    if card and card.operating_point:
        examples.pop("positive", None)  # The card gives it again.
    if card and card.task in TASK_FOR.values():
        examples.pop(NOVELTY, None)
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


def _open(path: Location) -> tuple[Runner, Any]:
    if path.is_dir():
        import tensorflow as tf

        loaded = tf.saved_model.load(str(path))
        shape = loaded.signatures[DEFAULT].structured_input_signature[1]["images"].shape
        return lambda x: loaded.signatures[DEFAULT](images=x), shape[1:].as_list()
    with local_copy(path) as file:
        return file_runner(file)
