"""Starting, interrupting and comparing training runs."""

import csv
import os
import subprocess
import sys
import time

import keras
import numpy as np

import keras_cnnfam as cf
from keras_cnnfam.data.opening import open_data
from keras_cnnfam.data.reading import Reading
from keras_cnnfam.data.splits.training import for_training

CNNFAM = "import sys; from keras_cnnfam.cli.main import main; sys.exit(main())"
# The start of a program that cannot import TensorFlow.
NO_TENSORFLOW = """
import sys
class Absent:
    def find_spec(name, *_):
        if name == "tensorflow":
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent)
"""
TINY = {"data.image_size": 14, "batch_size": 16, "epochs": 2}


class AtEpoch(keras.callbacks.Callback):
    def __init__(self, epoch, action):
        super().__init__()
        self.epoch, self.action = epoch, action

    def on_epoch_begin(self, epoch, logs=None):
        if epoch == self.epoch:
            self.action(self.model)


def interrupt(model):
    raise KeyboardInterrupt


def history(folder):
    with (folder / "history.csv").open() as file:
        return [{k: float(v) for k, v in row.items()} for row in csv.DictReader(file)]


def untimed(folder):
    return [{k: v for k, v in row.items() if "second" not in k} for row in history(folder)]


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_same_weights(first, second, atol=0.0):
    models = [each if isinstance(each, keras.Model) else cf.load(each) for each in (first, second)]
    for mine, theirs in zip(*(model.weights for model in models), strict=True):
        np.testing.assert_allclose(mine.numpy(), theirs.numpy(), 0, atol, False, mine.path)


def checkpoint_steps(folder):
    return sorted(int(path.stem[-9:]) for path in folder.glob("checkpoints/step-*.npz"))


def start_training(data, out, settings, *flags, env=None, program=CNNFAM):
    """`cnnfam train` on a tiny recipe in a process of its own, with both outputs in `stdout`."""
    values = {k: v for k, v in TINY.items() if k != "epochs" or "steps" not in settings} | settings
    command = [
        "train",
        "quickstart",
        "--data",
        data,
        "--out",
        out,
        "--precision",
        "float32",
        *flags,
    ]
    return subprocess.Popen(
        [
            sys.executable,
            "-c",
            program,
            *map(str, command),
            *(f"{k}={v}" for k, v in values.items()),
        ],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | (env or {}),
    )


def outcome(process, status=0, seconds=600):
    """Its output, once it has ended with `status`."""
    try:
        output = process.communicate(timeout=seconds)[0]
    finally:
        process.kill()
    assert process.returncode == status, output[-3000:]
    return output


def wait_until(condition, process, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process.poll() is None, process.communicate()[0][-3000:]
        assert time.monotonic() < deadline
        time.sleep(0.001)


def scored_arrays(npz):
    """Return the test images and labels that are no near copies of training images."""
    scored = for_training(open_data(npz, Reading(["classes"])), holdout=0).scored
    return scored.pixels.array[scored.rows].astype("float32"), scored.labels[scored.rows]
