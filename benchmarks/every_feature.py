"""Each feature's time, through the command and through Python, beside its network's own time.

python benchmarks/every_feature.py PHOTOS [--features evaluate,export] [--sizes small]

PHOTOS has train/ and test/ folders of classes. A feature's floor is the time of the forward passes
and training steps that it cannot do without. Every timing starts a new process, with only the
weights cached. It needs an idle machine.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from typing import Any, NamedTuple

from absl import app, flags
from side_by_side import training
from side_by_side.racing import Step, run_apart

import keras_cnnfam as cf
from keras_cnnfam._support import onednn
from keras_cnnfam._support.files import CACHE_VARIABLE
from keras_cnnfam._support.tables import format_table

_SIDE, _BATCH, _EPOCHS, _TRIALS = 224, 16, 2, 2
_STUDENT = "mobilenet_025"
_DOWNLOADS, _CACHE = "downloads", "cache"
_TEST_PASSES = 5  # one for each row of what `compress` reports, but the last


class Size(NamedTuple):
    weights: str
    every_nth_photo: int


class Facts(NamedTuple):
    """The photos in each set, and the seconds for one photo."""

    weights: str
    train: int
    test: int
    answer: float
    step: float
    students_step: float


class Feature(NamedTuple):
    """It runs in a folder with model.keras, photos/ and photo.jpg. Either way may be missing."""

    floor: Callable[[Facts], float]
    command: str | None
    call: Callable[[Facts], object] | None


def first_step(facts: Facts) -> None:
    training.CASES[name := facts.weights.partition(".")[0]] = training.Case(_BATCH)
    training.own_fit(name, "float32")()


SIZES = {
    "small": Size("mobilenetv3_small_100.lamb_in1k", 8),
    "large": Size("resnet34.a1_in1k", 1),
}
FEATURES = {
    "build": Feature(
        lambda x: x.answer, "summary {model}", lambda x: cf.create_model(x.weights.split(".")[0])
    ),
    "weights": Feature(lambda x: x.answer, None, lambda x: cf.create_model(x.weights)),
    "first step": Feature(lambda x: _BATCH * x.step, None, first_step),
    "evaluate": Feature(
        lambda x: x.test * x.answer,
        "evaluate model.keras --data photos --out out",
        lambda _: cf.evaluate("model.keras", "photos", out="out"),
    ),
    "explain": Feature(
        lambda x: x.answer,
        "explain model.keras photo.jpg",
        lambda _: cf.explain("model.keras", "photo.jpg"),
    ),
    "export": Feature(
        lambda x: x.answer,
        "export model.keras --out out",
        lambda _: cf.export("model.keras", "out"),
    ),
    "compress": Feature(
        lambda x: 2 * x.train * x.step + _TEST_PASSES * x.test * x.answer,
        "compress model.keras --data photos --out out --prune_epochs 1 --max_drop 1",
        lambda _: cf.compress(
            "model.keras", "out", data="photos", prune_epochs=1, max_drop=1, verbose=False
        ),
    ),
    "distill": Feature(
        lambda x: _EPOCHS * x.train * (x.answer + x.students_step) + x.test * x.answer,
        f"distill model.keras --student {_STUDENT} --data photos --out out --set epochs={_EPOCHS}",
        lambda _: cf.distill(
            "model.keras", _STUDENT, "photos", "out", overrides={"epochs": _EPOCHS}, verbose=False
        ),
    ),
    "similar": Feature(
        lambda x: x.test * x.answer,
        "similar model.keras photo.jpg --among photos/test",
        lambda _: cf.embed("model.keras", "photos/test"),
    ),
    "search": Feature(
        lambda x: _TRIALS * _EPOCHS * x.train * x.students_step,
        f"search {_STUDENT} --data photos --out out --choose dropout=0,0.2 --trials {_TRIALS} "
        f"--finalists 0 --child epochs={_EPOCHS} --child data.image_size={_SIDE}",
        None,
    ),
}

CHOSEN = flags.DEFINE_list("features", list(FEATURES), "What to time.")
CHOSEN_SIZES = flags.DEFINE_list("sizes", list(SIZES), "On which inputs.")


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def seconds_a_photo(step: Step) -> float:
    step()
    return min(seconds_of(step) for _ in range(3)) / _BATCH


def prepare(photos: Path, size: Size) -> Facts:
    """Write the inputs into the working folder, and time the networks."""
    onednn.choose(_BATCH)
    import tensorflow as tf

    counts = {}
    for role in ("train", "test"):
        files = sorted(photos.glob(f"{role}/*/*.jpg"))[:: size.every_nth_photo]
        for file in files:
            (folder := Path("photos", role, file.parent.name)).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / file.name)
        counts[role] = len(files)
    shutil.copyfile(file, "photo.jpg")
    names = sorted(each.name for each in Path("photos/train").iterdir())
    model = cf.create_model(size.weights, classes=len(names))
    cf.save(model, "model.keras", class_names=names)

    forward, images = tf.function(model), tf.random.uniform((_BATCH, _SIDE, _SIDE, 3), maxval=255)
    answer = seconds_a_photo(lambda: len(forward(images)))
    precision = "mixed_bfloat16" if onednn.has_fast_bfloat16() else "float32"
    step, students_step = (
        seconds_a_photo(training.ours(name, precision, training.Case(_BATCH)))
        for name in (size.weights.partition(".")[0], _STUDENT)
    )
    return Facts(size.weights, counts["train"], counts["test"], answer, step, students_step)


def call_after_importing(name: str, facts: Facts) -> float:
    onednn.choose(_BATCH)
    import keras  # noqa: F401

    call: Any = FEATURES[name].call
    return seconds_of(lambda: call(facts))


def run_python(*arguments: str) -> float:
    command = [sys.executable, *arguments]
    return seconds_of(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL))


def timed(name: str, facts: Facts) -> list[str]:
    def afresh(time_it: Callable[[], float]) -> str:
        for folder in ("out", _CACHE):
            shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(_DOWNLOADS, _CACHE)
        return f"{time_it():.1f}"

    feature, model = FEATURES[name], facts.weights.partition(".")[0]
    words = (feature.command or "").format(model=model).split()
    command = afresh(lambda: run_python("-m", "keras_cnnfam", *words)) if words else ""
    call = afresh(lambda: run_apart(call_after_importing, name, facts)) if feature.call else ""
    return [f"{feature.floor(facts):.1f}", command, call]


def main(arguments: list[str]) -> None:
    photos, rows = Path(arguments[1]).resolve(), {name: [name] for name in CHOSEN.value}
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    print(f"Importing Keras and TensorFlow takes {run_python('-c', 'import keras'):.1f} s.")
    headers = ["Seconds"]
    for size in CHOSEN_SIZES.value:
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            os.environ[CACHE_VARIABLE] = str(Path(scratch, _DOWNLOADS))
            facts = run_apart(prepare, photos, SIZES[size])
            os.environ[CACHE_VARIABLE] = str(Path(scratch, _CACHE))
            print(f"{size}: {facts.weights}, {facts.train} + {facts.test} photos", flush=True)
            for name, row in rows.items():
                row += timed(name, facts)
                print(*row, file=sys.stderr)
        headers += [f"Floor, {size}", "Command", "Python"]
    print(format_table(headers, list(rows.values()), range(1, len(headers))))


if __name__ == "__main__":
    app.run(main)
