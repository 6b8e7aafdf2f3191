"""Find the photos in a folder that look most like yours. It needs no training.

Usage: cnnfam similar MODEL PHOTO... --among FOLDER [--json]
Example: cnnfam similar resnet18 cat.jpg --among photos/

MODEL is a run folder, a saved or exported model, or the name of a pretrained one.
"""

import json
from pathlib import Path
from typing import Any

from keras_cnnfam._support.errors import UsageError, require_int
from keras_cnnfam._support.tables import printable
from keras_cnnfam.cli import flags, model_argument
from keras_cnnfam.cli.startup import start_tensorflow

FLAGS = (
    flags.text("among FOLDER", "The folder to search. A second search of it is much faster."),
    flags.whole("top N", "Matches for each photo. Default: 5.", 5),
    flags.switch("json", "Print one JSON object for each photo.", False),
    flags.EXCLUDE,
    flags.WEIGHTS,
)


def run(arguments: list[str], values: flags.Values) -> None:
    if len(arguments) < 2 or not values.among:
        raise UsageError(
            "similar takes a model, images and --among, such as `resnet18 cat.jpg --among photos/`."
        )
    name, *queries = arguments
    require_int("--top", values.top)
    model_argument.is_path(name, values.weights)
    if not (folder := Path(values.among).expanduser()).is_dir():
        raise UsageError(f"--among takes a folder, and {folder} is not one.")
    if not any(Path(query).expanduser().exists() for query in queries):
        raise UsageError(f"{queries[0]} does not exist.")
    start_tensorflow()
    from keras_cnnfam.serving.embedding import Embedder
    from keras_cnnfam.serving.similarity import similar

    embedder, has_answered = Embedder(model_argument.open_trained(name, values.weights)), False
    for row in similar(embedder, queries, folder, values.top):
        print(
            json.dumps(row) if values.json else "\n".join(map(printable, _lines(row))), flush=True
        )
        has_answered |= "error" not in row
    if not has_answered:
        raise UsageError("None of the queries could be read.")


def _lines(row: dict[str, Any]) -> list[str]:
    if "error" in row:
        return [f"{row['path']}: error: {row['error']}"]
    matches = (
        f"  {x['score']:.3f}  {x['path']}{' (the same identity)' * x.get('same', False)}"
        for x in row["matches"]
    )
    return [f"{row['path']}:", *matches]
