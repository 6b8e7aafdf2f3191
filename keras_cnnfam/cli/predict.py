"""Name what is in images, with pretrained weights or a model of your own.

Usage: cnnfam predict NAME|FILE.keras|RUN_FOLDER IMAGE_OR_FOLDER... [--json] [--top N]
Example: cnnfam predict resnet18 cat.jpg
"""

import json
from pathlib import Path
from typing import Any

from absl import flags
from tqdm import tqdm

import keras_cnnfam as cf
from keras_cnnfam._support.errors import UsageError, require_int
from keras_cnnfam.cli import model_argument
from keras_cnnfam.cli.startup import start_tensorflow
from keras_cnnfam.cli.terminal import printable


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_bool("json", False, "Print one JSON object a line.", flag_values=values)
    flags.DEFINE_integer("top", 5, "Labels for each image.", flag_values=values)
    model_argument.define_weights_flag(values)


def run(arguments: list[str], values: flags.FlagValues) -> None:
    if len(arguments) < 2:
        raise UsageError("predict takes a model and images, such as `resnet18 cat.jpg`.")
    name, *images = arguments
    require_int("--top", values.top)
    model_argument.is_path(name, values.weights)
    if not any(Path(image).expanduser().exists() for image in images):
        raise UsageError(f"{images[0]} does not exist.")
    start_tensorflow()
    model = model_argument.open_trained(name, values.weights)
    failures = total = 0
    for row in cf.predict(model, images, top=values.top, progress=True):
        with tqdm.external_write_mode():
            print(json.dumps(row) if values.json else _describe(row), flush=True)
        failures, total = failures + ("error" in row), total + 1
    if failures == total:
        raise UsageError("None of the images could be read.")


def _describe(row: dict[str, Any]) -> str:
    if "error" in row:
        line = f"{row['path']}: error: {row['error']}"
    else:
        pairs = zip(row["labels"], row["scores"], strict=True)
        line = f"{row['path']}: {', '.join(f'{label} {score:.1%}' for label, score in pairs)}"
    return printable(line)
