"""Our detectors beside torchvision's, each trained for the same time on the same images.

python benchmarks/detection.py BCCD --out runs/bccd
python benchmarks/detection.py BCCD --model ssd --out runs/bccd_ssd

`cnnfam finetune` runs first, unless --out holds its finished run. torchvision then trains for as
long as our epochs took: its SSD against ours, and its Faster R-CNN against the other two. It needs
the `peers` extra and an idle machine.
"""

import csv
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags
from side_by_side.racing import run_apart

from keras_cnnfam._support.tables import format_table

MODEL = flags.DEFINE_enum("model", "anchor_free", ["anchor_free", "faster_rcnn", "ssd"], "Ours.")
OUT = flags.DEFINE_string("out", None, "Our run's folder.", required=True)

_PHOTOS_TIMED = 30


def serving_rate(answer: Callable[[Any], Any], images: Sequence[Any]) -> float:
    """Return images a second, one at a time."""

    def seconds(image: Any) -> float:
        started = time.perf_counter()
        answer(image)
        return time.perf_counter() - started

    return 1 / statistics.median(map(seconds, images[:_PHOTOS_TIMED]))


def ours(data: str, run: Path, examples: Path) -> dict[str, float]:
    """Also writes the decoded examples, so that torchvision's process needs no TensorFlow."""
    import tensorflow as tf

    import keras_cnnfam as cf

    source, sets = cf.data.load(data), dict[str, Any]()
    for role in ("train", "test"):
        split = getattr(source, role)
        read = split.records().map(lambda _, record, split=split: split.example(record))
        sets[role] = np.array(list(read.as_numpy_iterator()))
    np.savez(examples, classes=len(source.class_names), **sets)
    loaded = tf.saved_model.load(str(run / "saved_model"))
    images = [tf.constant(each["image"][None]) for each in sets["test"]]
    with (run / "history.csv").open() as file:
        rates = [float(row["images_per_second"]) for row in csv.DictReader(file)]
    metrics = json.loads((run / "metrics.json").read_text())
    return metrics | {
        "training": statistics.median(rates),
        "serving": serving_rate(lambda x: loaded.signatures["serving_uint8"](images=x), images),
    }


def theirs(model: str, examples: Path, seconds: float, in_bfloat16: bool) -> dict[str, float]:
    from side_by_side import torch_detectors

    stored = np.load(examples, allow_pickle=True)  # our own file, of a moment ago
    train, test = stored["train"], stored["test"]
    detector = torch_detectors.build(model, int(stored["classes"]), train[0]["image"].shape[:2])
    rate, epochs = torch_detectors.train(detector, train, seconds, in_bfloat16)
    images = [each["image"] for each in test]
    return torch_detectors.score(detector, test) | {
        "epochs": epochs,
        "training": rate,
        "serving": serving_rate(lambda x: torch_detectors.detect(detector, x), images),
    }


def main(arguments: list[str]) -> None:
    (_, data), run = arguments, Path(OUT.value)
    command = ["-m", "keras_cnnfam", "finetune", data, "--model", MODEL.value, "--out", run]
    if not (run / "metrics.json").exists():
        subprocess.run([sys.executable, *map(str, command)], check=True)
    precision = json.loads((run / "recipe.json").read_text())["runtime"]["precision"]
    with tempfile.TemporaryDirectory() as scratch:
        examples = Path(scratch, "examples.npz")
        rows = {"ours": run_apart(ours, data, run, examples)}
        seconds, in_bfloat16 = rows["ours"]["training_seconds"], precision == "mixed_bfloat16"
        peer = "ssd" if MODEL.value == "ssd" else "faster_rcnn"
        rows["torchvision"] = run_apart(theirs, peer, examples, seconds, in_bfloat16)
    print(f"{MODEL.value}, trained for {seconds / 60:.1f} minutes in {precision}")
    shown = {"epochs": "{:.1f}", "ap": "{:.1%}", "ap50": "{:.1%}"}
    shown |= {"training": "{:.1f}", "serving": "{:.1f}"}
    cells = [[name, *(x.format(row[k]) for k, x in shown.items())] for name, row in rows.items()]
    headers = ["", "Epochs", "AP", "AP50", "Training images/s", "Serving images/s"]
    print(format_table(headers, cells, range(1, len(headers))))


if __name__ == "__main__":
    app.run(main)
