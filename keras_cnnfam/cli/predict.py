"""Name what is in images, with pretrained weights or a model of your own.

Usage: cnnfam predict NAME|FILE.keras|RUN_FOLDER IMAGE_OR_FOLDER... [--json] [--top N]
Example: cnnfam predict resnet18 cat.jpg
"""

import json
from pathlib import Path
from typing import Any

from absl import flags

import keras_cnnfam as cf
from keras_cnnfam.cli.model_argument import is_path
from keras_cnnfam.cli.startup import start_tensorflow
from keras_cnnfam.errors import UsageError, require_int


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_bool("json", False, "Print one JSON object a line.", flag_values=values)
    flags.DEFINE_integer("top", 5, "Labels for each image.", flag_values=values)
    meaning = "For a NAME: a tag, file or folder; by default its best."
    flags.DEFINE_string("weights", None, meaning, flag_values=values)


def run(arguments: list[str], values: flags.FlagValues) -> None:
    if len(arguments) < 2:
        raise UsageError("predict takes a model and images, such as `resnet18 cat.jpg`.")
    name, *images = arguments
    require_int("--top", values.top)
    is_saved = is_path(name)
    if is_saved and values.weights:
        raise UsageError(f"--weights is for a model's name, and {name} has its own.")
    if not any(Path(image).expanduser().exists() for image in images):
        raise UsageError(f"{images[0]} does not exist.")
    start_tensorflow()
    if is_saved:
        model = cf.load(name)
    else:
        model = cf.create_model(
            name, weights=values.weights or (name if "." in name else "imagenet")
        )
    failures = total = 0
    for row in cf.predict(model, images, top=values.top):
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
    # A file's name may hold line breaks, terminal codes, or bytes that are not text.
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in line)
