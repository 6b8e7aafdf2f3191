"""Name what is in images, with pretrained weights or a model of your own.

Usage: cnnfam predict NAME|FILE.keras|RUN_FOLDER IMAGE_OR_FOLDER... [--json] [--top N]
Example: cnnfam predict resnet18 cat.jpg
"""

import json
from pathlib import Path
from typing import Any

from tqdm import tqdm

import keras_cnnfam as cf
from keras_cnnfam._support.errors import UsageError, require_int
from keras_cnnfam.cli import flags, model_argument
from keras_cnnfam.cli.startup import start_tensorflow
from keras_cnnfam.cli.terminal import printable

_MOST_NUMBERS = 6

FLAGS = (
    flags.switch("json", "Print one JSON object a line.", False),
    flags.whole("top", "Labels for each image.", 5),
    flags.WEIGHTS,
)


def run(arguments: list[str], values: flags.Values) -> None:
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
    if "labels" in row:
        pairs = zip(row["labels"], row["scores"], strict=True)
        parts = [f"{label} {score:.1%}" for label, score in pairs]
    elif "error" in row:
        parts = [f"error: {row['error']}"]
    else:
        parts = [f"{name} {_numbers(values)}" for name, values in row.items() if name != "path"]
    return printable(f"{row['path']}: {', '.join(parts)}")


def _numbers(values: Any) -> str:
    import numpy as np  # which is slow to import

    flat = np.ravel(values)
    shown = " ".join(f"{value:.4g}" for value in flat[:_MOST_NUMBERS])
    return shown + f" ... (--json gives all {len(flat):,})" * (len(flat) > _MOST_NUMBERS)
