"""Write a model as a SavedModel, LiteRT or ONNX file, and check the result.

Usage: cnnfam export MODEL... --out PATH [--format NAME] [--int8]
Example: cnnfam export run --format litert --int8 --out flowers.tflite

MODEL is a run folder, a .keras or .cnnz file, or the name of a pretrained model.
Several classifiers make an ensemble, which averages their probabilities.
"""

from pathlib import Path

import keras_cnnfam as cf
from keras_cnnfam._support.errors import UsageError, require_choice
from keras_cnnfam._support.tables import describe_score, printable
from keras_cnnfam.cli import flags, model_argument
from keras_cnnfam.cli.startup import silenced_native_output, start_tensorflow

_FORMATS = {"": "saved_model", ".tflite": "litert", ".onnx": "onnx"}

FLAGS = (
    flags.text("out PATH", "A folder for a SavedModel, or a .tflite or .onnx file."),
    flags.text("format NAME", "saved_model, litert or onnx. Default: by the ending of --out."),
    flags.switch("versioned", "For TF Serving: add the next numbered version to --out.", False),
    flags.switch("int8", "For litert: quantise to 8 bits, except where that does harm.", False),
    flags.text("data PATH", "For --int8: images to calibrate and test on. Default: the run's."),
    flags.number("max_drop SHARE", "For --int8: the largest loss of score. Default: 0.02.", 0.02),
    flags.SKIP,
    flags.EXCLUDE,
    flags.WEIGHTS,
)


def run(arguments: list[str], values: flags.Values) -> None:
    if not arguments or not values.out:
        raise UsageError("export takes a model and --out, such as `run --out model.onnx`.")
    chosen = values.format or _FORMATS.get(Path(values.out).suffix, "saved_model")
    require_choice("--format", chosen, _FORMATS.values())
    for name in arguments:
        model_argument.is_path(name, values.weights)
    start_tensorflow()
    data, skips, exclude = (
        model_argument.data_for(arguments[0], values) if values.int8 else (values.data, False, ())
    )
    models = [model_argument.open_trained(name, values.weights) for name in arguments]
    with silenced_native_output():
        report = cf.export(
            models,
            values.out,
            chosen,
            int8=values.int8,
            versioned=values.versioned,
            data=data,
            max_drop=values.max_drop,
            skip_unreadable=skips,
            exclude=exclude,
        )
    if values.int8 and not report["tested_on"]:
        from keras_cnnfam.serving.gate import NOT_SCORED

        result = f"{NOT_SCORED}."
    elif values.int8:
        (name, before), (_, after), *_ = report.items()
        score = describe_score(name.removesuffix("_float")).replace("top", "Top")
        result = (
            f"{score} is {before:.2%} in float and {after:.2%} in int8, "
            f"on {report['test_images']:,} images: {report['tested_on']}."
        )
    else:
        result = f"Its outputs are within {report['difference']:.1e} of the model's."
    if report.get("float_maps"):
        result += (
            " Full int8 changed its answers too much, so only the large kernels are in int8, and"
            " it takes and gives floats."
        )
    print(printable(f"Wrote {report.get('path', values.out)}. {result}"))
