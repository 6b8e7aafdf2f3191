"""Find the photos in a folder that look most like yours. It needs no training.

Usage: cnnfam similar [MODEL] PHOTO... --among FOLDER [--json]
Example: cnnfam similar cat.jpg --among photos/

MODEL is a run folder, a saved or exported model, or the name of a pretrained one. By default it
is convnext_tiny.fb_in22k.
"""

import json
from pathlib import Path
from typing import Any

from keras_cnnfam._support.errors import UsageError, require_int
from keras_cnnfam._support.tables import printable
from keras_cnnfam.cli import flags, model_argument
from keras_cnnfam.zoo.starting import BEST_FEATURES

FLAGS = (
    flags.text("among FOLDER", "The folder to search. A second search of it is much faster."),
    flags.whole("top N", "Matches for each photo. Default: 5.", 5),
    flags.switch("json", "Print one JSON object for each photo.", False),
    flags.EXCLUDE,
    flags.WEIGHTS,
)


def run(arguments: list[str], values: flags.Values) -> None:
    if not arguments or not values.among:
        raise UsageError("similar takes images and --among, such as `cat.jpg --among photos/`.")
    first = arguments[0]
    is_a_photo = Path(first).expanduser().exists() and not model_argument.is_model(first)
    is_a_photo &= len(arguments) == 1 or not Path(first).expanduser().is_dir()
    name, *queries = [BEST_FEATURES, *arguments] if is_a_photo else arguments
    if not queries:
        problem = (
            "is a model: name photos after it"
            if model_argument.is_model(first)
            else "does not exist"
        )
        raise UsageError(f"{first} {problem}.")
    require_int("--top", values.top)
    model_argument.is_path(name, values.weights)
    if not (folder := Path(values.among).expanduser()).is_dir():
        raise UsageError(f"--among takes a folder, and {folder} is not one.")
    if not any(Path(query).expanduser().exists() for query in queries):
        raise UsageError(f"{queries[0]} does not exist.")
    from keras_cnnfam.serving.embedding import TASK, Embedder
    from keras_cnnfam.serving.similarity import similar

    network = model_argument.open_network(name, values.weights, "float32", TASK)
    embedder, has_answered = Embedder(network), False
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
