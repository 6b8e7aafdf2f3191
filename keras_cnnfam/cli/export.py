"""Write a model for serving, as a SavedModel, LiteRT or ONNX, and check it.

Usage: cnnfam export NAME|FILE.keras|RUN_FOLDER --out PATH [--format FORMAT] [--int8]
Example: cnnfam export run --format litert --int8 --out flowers.tflite
"""

from pathlib import Path

from absl import flags

import keras_cnnfam as cf
from keras_cnnfam._support.errors import UsageError, require_choice
from keras_cnnfam.cli import model_argument, shared_flags
from keras_cnnfam.cli.startup import silenced_native_output, start_tensorflow
from keras_cnnfam.cli.terminal import printable

_FORMATS = {"": "saved_model", ".tflite": "litert", ".onnx": "onnx"}


def define_flags(values: flags.FlagValues) -> None:
    for name, meaning in (
        ("out", "A folder for a SavedModel, or a .tflite or .onnx file."),
        ("format", "saved_model, litert or onnx; by default as --out ends."),
        ("data", "For --int8: labelled images; by default the run's data."),
    ):
        flags.DEFINE_string(name, None, meaning, flag_values=values)
    flags.DEFINE_bool("int8", False, "For litert: quantise the whole model.", flag_values=values)
    meaning = "For --int8: the largest loss of top-1 to accept; by default 0.02."
    flags.DEFINE_float("max_drop", 0.02, meaning, flag_values=values)
    shared_flags.define_skip_unreadable(values)
    model_argument.define_weights_flag(values)


def run(arguments: list[str], values: flags.FlagValues) -> None:
    if len(arguments) != 1 or not values.out:
        raise UsageError("export takes a model and --out, such as `run --out model.onnx`.")
    chosen = values.format or _FORMATS.get(Path(values.out).suffix, "saved_model")
    require_choice("--format", chosen, _FORMATS.values())
    model_argument.is_path(arguments[0], values.weights)
    start_tensorflow()
    data, run_skipped = values.data, False
    if values.int8 and not data:
        data, run_skipped = model_argument.data_of_run(arguments[0])
    model = model_argument.open_trained(arguments[0], values.weights)
    with silenced_native_output():
        report = cf.export(
            model,
            values.out,
            chosen,
            int8=values.int8,
            data=data,
            max_drop=values.max_drop,
            skip_unreadable=values.skip_unreadable or run_skipped,
        )
    if values.int8:
        result = (
            f"Top-1 is {report['top1_float']:.2%} in float and {report['top1_int8']:.2%} in int8, "
            f"on {report['test_images']:,} images: {report['tested_on']}."
        )
    else:
        result = f"Its outputs are within {report['difference']:.1e} of the model's."
    print(printable(f"Wrote {values.out}. {result}"))
