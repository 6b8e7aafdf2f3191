"""How near the score that `finetune` prints is to the score on images that it never saw.

python benchmarks/honest_scores.py SETS --out runs/honest [--draws 3]

SETS has a folder for each set, with train and test folders of classes. Draw 0 is the set as it is.
A later one deals its images anew, in the same numbers. `finetune` is given the training images
alone. Results are kept in --out, so a second call runs only what is missing.
"""

import json
import shutil
import statistics
import tempfile
from pathlib import Path

import numpy as np
from absl import app, flags

import keras_cnnfam as cf
from keras_cnnfam._support.tables import format_table

MODEL = flags.DEFINE_string("model", None, "A network, in place of the default.")
OUT = flags.DEFINE_string("out", None, "A folder for the results.", required=True)
DRAWS = flags.DEFINE_integer("draws", 3, "How many of each set.")


def deal(data: Path, draw: int, folder: Path) -> None:
    for label in sorted((data / "train").iterdir()):
        files = sorted(label.iterdir())
        count = len(files)
        files += sorted((data / "test" / label.name).glob("*"))
        order = np.random.RandomState(draw).permutation(len(files)) if draw else range(len(files))
        for place, at in enumerate(order):
            target = folder / ("train" if place < count else "test") / label.name
            target.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(files[at], target / f"{at}{files[at].suffix}")


def measure(data: Path, draw: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        deal(data, draw, folder)
        metrics = cf.finetune(folder / "train", folder / "run", model=MODEL.value, verbose=False)
        true = cf.evaluate(folder / "run/model.keras", folder / "test")
    return {
        "printed": metrics["top1"],
        **metrics["interval"],
        "true": true["top1"],
        "head": metrics["head_top1"],
    }


def main(arguments: list[str]) -> None:
    out, results = Path(OUT.value), {}
    out.mkdir(parents=True, exist_ok=True)
    for draw in range(DRAWS.value):
        for data in sorted(Path(arguments[1]).iterdir()):
            file = out / f"{data.name}_{draw}.json"
            if not file.exists():
                file.write_text(json.dumps(measure(data, draw)))
            results[file.stem] = json.loads(file.read_text())
    keys = ("printed", "low", "high", "true")
    rows = [[name, *(f"{results[name][key]:.1%}" for key in keys)] for name in sorted(results)]
    print(format_table(["", *keys], rows, range(1, 5)))
    errors = [100 * (each["printed"] - each["true"]) for each in results.values()]
    held = sum(each["low"] <= each["true"] <= each["high"] for each in results.values())
    print(f"The interval holds the true score in {held} of {len(results)} runs.")
    print(f"Printed less true: {statistics.mean(errors):+.1f} points on average, ", end="")
    print(f"and {statistics.mean(map(abs, errors)):.1f} either way.")


if __name__ == "__main__":
    app.run(main)
