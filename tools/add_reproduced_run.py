"""Record a finished run of a CIFAR-10 recipe: its scores, its curves, and perhaps its weights.

python tools/add_reproduced_run.py RUN cifar10.npz --device "NVIDIA H100" [--ship]

Then run tools/update_docs.py.
"""

import csv
import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import keras
import numpy as np
from absl import app, flags
from safetensors.numpy import save_file

import keras_cnnfam as cf
from keras_cnnfam.graph.wiring import own_layers
from keras_cnnfam.zoo.reproduced import CARD, TABLE, Reproduced, reproduced
from keras_cnnfam.zoo.shipped_weights import MEAN
from keras_cnnfam.zoo.variants import VARIANTS
from manual.reproduced_runs import CURVES

DEVICE = flags.DEFINE_string("device", None, "What the run trained on.", required=True)
SHIP = flags.DEFINE_bool("ship", False, "Put the weights in the package.")

_CLASSES = "airplane automobile bird cat deer dog frog horse ship truck"


def require_unchanged(record: dict) -> None:
    source = record["recipe"]["data"]["source"]
    recipe = cf.get_recipe(record["recipe"]["name"], {"data.source": source})
    if json.loads(json.dumps(asdict(recipe))) != record["recipe"]:
        raise app.UsageError(f"The run changed the recipe {recipe.name}.")


def ship(model: keras.Model, file: Path) -> None:
    """Write the weights, with the kernels in float16, and leave the model as it will be read."""
    arrays = {MEAN: np.array(model.get_layer("normalization").get_config()["mean"], "float32")}
    for name, layer in own_layers(model, None, None).items():
        for weight in layer.weights:
            stored = weight.numpy().astype("float16" if weight.ndim > 1 else "float32")
            arrays[f"{name}/{weight.name}"] = stored
            weight.assign(stored)
    file.parent.mkdir(exist_ok=True)
    save_file(arrays, file)
    trained: Any = cf.Card.of(model)
    card = replace(trained, class_names=tuple(_CLASSES.split()), recipe=None)
    CARD.write_text(json.dumps(card.to_json()))


def write_curves(run: Path, file: Path) -> None:
    with (run / "history.csv").open() as history:
        rows = [
            (
                row["step"],
                *(f"{100 - 100 * float(row[x]):.2f}" for x in ("accuracy", "test_accuracy")),
            )
            for row in csv.DictReader(history)
        ]
    file.parent.mkdir(exist_ok=True)
    file.write_text("".join(f"{','.join(x)}\n" for x in [("step", "training", "test"), *rows]))


def write_table(runs: dict[str, Reproduced]) -> None:
    rows = [asdict(runs[name]) for name in VARIANTS if name in runs]
    with TABLE.open("w") as file:
        writer = csv.DictWriter(file, rows[0], delimiter="\t", lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def main(arguments: list[str]) -> None:
    folder, data = Path(arguments[1]), np.load(arguments[2])
    record, metrics = (
        json.loads((folder / f"{x}.json").read_text()) for x in ("recipe", "metrics")
    )
    require_unchanged(record)
    backend = "JAX" if "jax" in record["versions"] else "TensorFlow"
    runtime = f"{DEVICE.value}, {backend}, {record['runtime']['precision']}"
    run = Reproduced(record["recipe"]["model"], 0, round(100 - 100 * metrics["top1"], 2), runtime)
    model = cf.load(folder)
    if SHIP.value:
        ship(model, run.file)
    guesses = model.predict(data["x_test"], 100, verbose=0).argmax(1)
    run = replace(run, error=round(100 * float(np.mean(guesses != data["y_test"].ravel())), 2))
    write_curves(folder, CURVES / f"{run.model}.csv")
    write_table({each.model: each for each in [*reproduced(), run]})
    print(run)


if __name__ == "__main__":
    app.run(main)
