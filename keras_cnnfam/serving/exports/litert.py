"""A LiteRT file of built-in ops, in float32 or int8."""

import tempfile
import textwrap
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from keras_cnnfam._support.errors import ExportFailed
from keras_cnnfam.formats.export_files import CARD_FILE, DEFAULT
from keras_cnnfam.formats.runners import litert_runner
from keras_cnnfam.serving.exports.int8_kernels import with_int8_kernels
from keras_cnnfam.serving.exports.litert_metadata import LABELS_FILE, with_metadata
from keras_cnnfam.serving.exports.saved_model import save_signatures
from keras_cnnfam.serving.exports.wide_depthwise import with_split_depthwise
from keras_cnnfam.tasks.served import Served

Calibration = Callable[[], Iterator[np.ndarray]]


def write(served: Served, path: Path) -> float:
    """Write a LiteRT file, run it, and return its largest difference from the model."""
    convert(served, path)
    return served.check_portable(litert_runner(path.read_bytes())[0])


def convert(
    served: Served, path: Path, calibration: Calibration | None = None, rounds_kernels: bool = False
) -> None:
    """Convert to a LiteRT file: in int8 if `calibration` yields images to calibrate on.

    Without one, `rounds_kernels` puts the large kernels alone in int8.
    """
    # A fixed image size, which LiteRT's fast kernels need.
    function = served.portable(served.sample().shape[1:], tells_novelty=not calibration)
    with converter_of(function, served.variables) as converter:
        if calibration:
            converted = _in_int8(converter, served, calibration)
        else:
            converted = with_split_depthwise(converter.convert())

    converted = with_int8_kernels(converted) if rounds_kernels else converted
    write_with_card(path, with_metadata(converted, served), served.card_json)
    with zipfile.ZipFile(path, "a") as archive:
        lines = [" ".join(name.splitlines()) + "\n" for name in served.output_names()]
        if lines:
            archive.writestr(LABELS_FILE, "".join(lines))


@contextmanager
def converter_of(function: Any, variables: Any) -> Iterator[Any]:
    with tempfile.TemporaryDirectory() as scratch:
        save_signatures(variables, Path(scratch), {DEFAULT: function})
        converter = tf.lite.TFLiteConverter.from_saved_model(scratch)
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
        try:
            yield converter
        except Exception as error:  # the converter's own class is private
            cause = textwrap.shorten(str(error), 400)
            raise ExportFailed(f"LiteRT cannot convert the model: {cause}") from error


def write_with_card(path: Path, contents: bytes, card: str | bytes) -> None:
    path.write_bytes(contents)
    # The runtime ignores what follows the model, and a zip file is read from its end.
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(CARD_FILE, card)


def _in_int8(converter: Any, served: Served, calibration: Calibration) -> bytes:
    layer = served.task.presenter().float_layer
    in_float = _tensors_from(converter.convert(), layer) if layer else None
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([image[None]] for image in calibration())
    if in_float:
        options = tf.lite.experimental.QuantizationDebugOptions(denylisted_nodes=in_float)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*tf.lite.Interpreter")  # its own use of that
            quantizer = tf.lite.experimental.QuantizationDebugger(
                converter=converter, debug_options=options
            )
        return quantizer.get_nondebug_quantized_model()
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = tf.uint8
    return converter.convert()


def _tensors_from(contents: bytes, layer: str) -> list[str]:
    """Return the names of a layer's tensors, and of the model's outputs."""
    file = Interpreter(model_content=contents)
    names = [each["name"] for each in file.get_tensor_details() if layer in each["name"]]
    return names + [each["name"] for each in file.get_output_details()]
