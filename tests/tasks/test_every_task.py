"""Every task of ours through every verb, on photos whose colour gives their targets away."""

import csv
import json
import signal
import subprocess
import sys
from dataclasses import dataclass
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf
from masked import write_masked
from PIL import Image
from runs import CNNFAM, assert_same_weights, checkpoint_steps, outcome, wait_until
from shapes import draw_scenes, tiny_recipe, write_coco
from stopping import stopped_after
from support import ROOT
from targets import learnt_body, write_shades

import keras_cnnfam as cf
from keras_cnnfam.cli.main import main
from keras_cnnfam.tasks.registry import TASKS
from keras_cnnfam.zoo.variants import VARIANTS


@dataclass(frozen=True)
class Expected:
    keys: set  # of a line of `predict`
    score: str
    least: float  # what a working model must reach
    solves_its_head: bool = True


EXPECTED = {
    "classification": Expected({"labels", "scores"}, "top1", 0.9),
    "detection": Expected({"labels", "scores", "boxes"}, "ap50", 0.7, solves_its_head=False),
    "segmentation": Expected({"labels", "areas"}, "mean_iou", 0.7, solves_its_head=False),
    "multilabel": Expected({"labels", "scores"}, "mean_ap", 0.95),
    "regression": Expected({"values"}, "mean_r2", 0.8),
    "embedding": Expected({"embedding"}, "recall_at_1", 0.8),
    "geolocation": Expected({"lat", "lon", "score"}, "mean_within", 0.7),
}
# A new task has no entry above, so its tests fail until it gets one.
OURS = sorted(
    name
    for name, task in TASKS.items()
    if task.__module__.startswith("keras_cnnfam.tasks.") and name != "outputs"
)
each_task = pytest.mark.parametrize("task", OURS)
# The others are fed as a classifier is. `test_reuse.py` resumes a detector.
RESUMED = ("classification", "embedding", "segmentation")
NOVELTY_KEYS = {"novelty", "unfamiliar"}


@pytest.fixture
def cnnfam(capsys):
    """Runs a command in this process, and gives what it printed."""

    def run(*words, status=0):
        capsys.readouterr()
        found = main([str(word) for word in words])
        printed = capsys.readouterr()
        assert found == status, printed.err[-3000:]
        return printed.out

    return run


def write_data(task, folder, photos, scenes):
    """Return the data, and one photo of it."""
    if task == "segmentation":
        return write_masked(folder, 12), folder / "test/images/0.png"
    if task != "detection":
        return write_shades(folder, photos)[task], folder / "20.png"
    write_coco(folder / "train", draw_scenes(scenes))
    write_coco(folder / "test", draw_scenes(8, seed=1))
    return folder, folder / "test/s1_0.png"


def finetuning_command(task, data, folder):
    """Return the words that fine-tune a tiny pretrained model for three epochs."""
    command = ["finetune", data, "--precision", "float32", "--epochs", 3, "keep=last"]
    if task == "detection":
        return [*command, "--weights", ROOT / "tests/stored/0.2.0/finished/detection"]
    if task == "segmentation":
        model = ["--model", "resnet8", "--weights", "none", "--image_size", 32, "batch_size=16"]
        return [*command, *model, "task_args.width=4"]
    if task == "embedding":  # Its table would otherwise be read as one of classes.
        command += ["--task", task]
    head = [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(7, "softmax")]
    model = keras.Sequential([keras.Input((8, 8, 3)), *learnt_body().layers, *head])
    cf.save(model, folder / "start.keras")
    return [*command, "--weights", folder / "start.keras", "batch_size=16"]


def numbers_of(row):
    """Return what a line says, as its text and its numbers."""
    if "values" in row:
        return [*row["values"]], [*row["values"].values()]
    keys = sorted(row.keys() - {"labels", "path"} - NOVELTY_KEYS)
    return row.get("labels"), np.concatenate([np.ravel(row[key]) for key in keys])


def untimed_history(run):
    """Return the rows as text, since the epoch of the head alone may leave cells blank."""
    with (run / "history.csv").open() as file:
        rows = list(csv.DictReader(file))
    return [{key: cell for key, cell in row.items() if "second" not in key} for row in rows]


def assert_same_runs(first, second):
    models = cf.load(first), cf.load(second)
    assert_same_weights(*models)
    assert cf.Card.of(models[0]) == cf.Card.of(models[1])
    assert untimed_history(first) == untimed_history(second)


def assert_same_answer(exported, row):
    (names, numbers), (expected_names, expected_numbers) = numbers_of(exported), numbers_of(row)
    assert names == expected_names
    assert len(expected_numbers) > 0
    np.testing.assert_allclose(numbers, expected_numbers, rtol=1e-3, atol=0.02)


def test_no_task_is_left_out():
    assert sorted(EXPECTED) == OURS


@each_task
def test_a_task_is_finetuned_resumed_scored_and_exported(task, cnnfam, tmp_path):
    expected, run, broken = EXPECTED[task], tmp_path / "run", tmp_path / "broken"
    data, photo = write_data(task, tmp_path / "data", photos=126, scenes=20)
    command = finetuning_command(task, data, tmp_path)

    printed = cnnfam(*command, "--out", run)
    assert f"Task: {task}\n" in printed
    assert ("the head alone" in printed) == expected.solves_its_head
    metrics = json.loads((run / "metrics.json").read_text())
    assert metrics["epochs"] == len(untimed_history(run)) == 3

    if task in RESUMED:
        with stopped_after(3):
            cnnfam(*command, "--out", broken, status=130)
        step = checkpoint_steps(broken)[-1]
        ends_of_epochs = [int(row["step"]) for row in untimed_history(run)]
        assert step not in ends_of_epochs
        with mock.patch("keras_cnnfam.training.run.Run._export"):
            assert f"Resuming from step {step} " in cnnfam(*command, "--out", broken)
        assert_same_runs(run, broken)

    row = json.loads(cnnfam("predict", run, photo, "--json"))
    assert row.keys() - NOVELTY_KEYS == {"path", *expected.keys}

    assert "Report: " in cnnfam("evaluate", run)
    figures = json.loads((run / "evaluation/evaluation.json").read_text())
    assert figures["images"] == metrics["test_images"]
    assert figures[expected.score] == pytest.approx(metrics[expected.score], abs=1e-4)
    assert (run / "evaluation/report.html").read_text().count("data:image/") >= 2

    # Converting the larger models to LiteRT takes too long for this test.
    export = run / "saved_model" if not expected.solves_its_head else tmp_path / "model.tflite"
    if not export.exists():
        cnnfam("export", run, "--out", export)
    assert_same_answer(json.loads(cnnfam("predict", export, photo, "--json")), row)


def small_network(input_shape):
    layers = [keras.Input(input_shape), keras.layers.Rescaling(1 / 64, offset=-2)]
    for _ in range(2):
        layers += [keras.layers.Conv2D(32, 1), keras.layers.BatchNormalization(momentum=0.9)]
        layers.append(keras.layers.ReLU())
    return keras.Sequential(layers)


@pytest.fixture
def small():
    """The name of a network that has learnt nothing."""
    with mock.patch.dict(VARIANTS):
        cf.register_model("small", small_network, input_size=8)
        yield "small"


@pytest.mark.slow
@each_task
def test_a_task_is_learnt_from_scratch_and_kept_in_every_form(task, small, cnnfam, tmp_path):
    expected, run = EXPECTED[task], tmp_path / "run"
    data, photo = write_data(task, tmp_path / "data", photos=240, scenes=40)
    quick = ["optimizer.lr=0.01", "--precision", "float32"]
    if task == "segmentation":
        model = ["--model", "resnet8", "--weights", "none", "--image_size", 48, "--epochs", 10]
        cnnfam("finetune", data, "--out", run, *model, *quick)
    elif task == "detection":
        cf.train(tiny_recipe(data, epochs=20), run, precision="float32", verbose=False)
    else:
        model = ["--model", small, "--weights", "none", "--image_size", 8, "--epochs", 10]
        cnnfam("finetune", data, "--task", task, "--out", run, *model, *quick)
    score = json.loads((run / "metrics.json").read_text())[expected.score]
    assert score >= expected.least
    assert cf.get_recipe(run).data.source == str(data)

    row = json.loads(cnnfam("predict", run, photo, "--json"))
    assert cnnfam("predict", run, photo).startswith(f"{photo}: ")
    for _ in range(2):  # The second time, it writes over its own table.
        cnnfam("predict", run, photo, "--csv", tmp_path / "answers.csv")
    with (tmp_path / "answers.csv").open(encoding="utf-8-sig") as file:
        assert next(csv.DictReader(file))["path"] == str(photo)

    card = cf.Card.of(cf.load(run))
    for export in (run / "saved_model", tmp_path / "a.tflite", tmp_path / "a.onnx"):
        if not export.exists():
            cnnfam("export", run, "--out", export)
        assert cf.Card.of(cf.load(export)) == card
        assert_same_answer(json.loads(cnnfam("predict", export, photo, "--json")), row)
        assert cf.evaluate(export, data)[expected.score] == pytest.approx(score, abs=0.01)
    signatures = tf.saved_model.load(str(run / "saved_model")).signatures
    (name,) = (name for name in signatures if name.endswith("_bytes"))
    keys = {"mask_bytes"} if task == "segmentation" else expected.keys
    assert keys <= signatures[name](image_bytes=tf.constant([photo.read_bytes()])).keys()
    if task == "detection":  # `test_detection.py` quantises, compresses and distils one.
        return

    int8 = ["--out", tmp_path / "b.tflite", "--int8", "--max_drop", 0.2]
    assert "in int8" in cnnfam("export", run, *int8)
    rows = cf.compress(run, tmp_path / "small", prune_epochs=2, share_epochs=0, verbose=False)
    assert cf.evaluate(tmp_path / "small", data)[expected.score] > expected.least - 0.2, rows
    student = tmp_path / "student"
    if task == "segmentation":
        cnnfam("distill", run, "--student", small, "--out", student, status=2)
        return
    settings = ["data.image_size=8", "epochs=15", *quick]
    cnnfam("distill", run, "--student", small, "--out", student, *settings)
    assert cf.evaluate(student, data)[expected.score] > expected.least - 0.2
    assert next(cf.predict(student, Image.open(photo))).keys() == {"index", *expected.keys}


@pytest.mark.slow
def test_a_killed_finetune_ends_as_an_unbroken_one(tmp_path):
    """One task stands for all here, since the trainer that saves and restores knows none."""
    run, broken = tmp_path / "run", tmp_path / "broken"
    data, _ = write_data("embedding", tmp_path / "data", photos=126, scenes=0)
    command = [*finetuning_command("embedding", data, tmp_path), "--epochs", 12]

    def start(out):
        words = [sys.executable, "-c", CNNFAM, *command, "--out", out]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen([str(word) for word in words], **pipes)

    outcome(start(run))
    process = start(broken)
    wait_until(lambda: max(checkpoint_steps(broken), default=0) > 10, process)
    process.kill()
    outcome(process, -signal.SIGKILL)
    assert "Resuming from step" in outcome(start(broken))
    assert_same_runs(run, broken)
