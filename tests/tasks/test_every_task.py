"""Every task of ours through every verb, on photos whose colour gives their targets away."""

import csv
import json
import signal
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from runs import CNNFAM, assert_same_weights, checkpoint_steps, outcome, untimed, wait_until
from shapes import draw_scenes, tiny_recipe, write_coco
from targets import write_shades

import keras_cnnfam as cf
from keras_cnnfam.cli.main import main
from keras_cnnfam.recipes.reading import show
from keras_cnnfam.tasks.base import TASKS

pytestmark = pytest.mark.filterwarnings("ignore:The model and its exports store")

# By task: the keys of a line of `predict`, its score, and what a working model must reach.
EXPECTED = {
    "classification": ({"labels", "scores"}, "top1", 0.9),
    "detection": ({"labels", "scores", "boxes"}, "ap50", 0.7),
    "multilabel": ({"labels", "scores"}, "mean_ap", 0.95),
    "regression": ({"values"}, "mean_r2", 0.8),
    "embedding": ({"embedding"}, "recall_at_1", 0.8),
    "geolocation": ({"lat", "lon", "score"}, "mean_within", 0.7),
}


def test_no_task_is_left_out():
    ours = {name for name, task in TASKS.items() if task.__module__.startswith("keras_cnnfam.")}
    assert ours - {"outputs"} == EXPECTED.keys()


def training(task, folder):
    """Return the data, a photo of it, and the command that trains on it."""
    if task == "detection":
        write_coco(folder / "train", draw_scenes(40))
        write_coco(folder / "test", draw_scenes(8, seed=1))
        (recipe := folder.parent / "recipe.txt").write_text(show(tiny_recipe(folder, epochs=20)))
        return folder, next(folder.rglob("s1_0.png")), ["train", recipe]
    data = write_shades(folder, 240)[task]
    options = ["--model", "resnet8", "--weights", "none", "--image_size", 8, "--epochs", 10]
    options += ["--task", task] * (task == "embedding") + ["optimizer.lr=0.01"]
    return data, folder / "0.png", ["finetune", data, *options]


def numbers_of(row):
    """Return what a line says, as its text and its numbers."""
    if "values" in row:
        return [*row["values"]], [*row["values"].values()]
    numbers = [np.ravel(x) for key, x in sorted(row.items()) if key not in ("labels", "path")]
    return row.get("labels"), np.concatenate(numbers)


@pytest.mark.slow
@pytest.mark.parametrize("task", EXPECTED)
def test_a_task_is_trained_resumed_scored_and_served(task, tmp_path, capsys):
    (keys, score, least), run, broken = EXPECTED[task], tmp_path / "run", tmp_path / "broken"
    data, photo, command = training(task, tmp_path / "data")

    def start(out):
        words = [sys.executable, "-c", CNNFAM, *command, "--precision", "float32", "--out", out]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen([*map(str, words)], **pipes)

    def cnnfam(*words):
        capsys.readouterr()
        assert main([*map(str, words)]) == 0
        return capsys.readouterr().out

    assert f"Task: {task}\n" in outcome(start(run))
    process = start(broken)
    wait_until(lambda: max(checkpoint_steps(broken), default=0) > 10, process)
    process.kill()
    outcome(process, -signal.SIGKILL)
    assert "Resuming from step" in outcome(start(broken))
    assert_same_weights(run, broken)
    assert untimed(run) == untimed(broken)
    assert cf.Card.of(cf.load(run)) == cf.Card.of(cf.load(broken))
    metrics = json.loads((run / "metrics.json").read_text())
    assert metrics[score] >= least
    assert cf.get_recipe(run).data.source == str(data)

    row = json.loads(cnnfam("predict", run, photo, "--json"))
    assert row.keys() == {"path", *keys}
    assert cnnfam("predict", run, photo).startswith(f"{photo}: ")
    for _ in range(2):  # the second time over its own table
        cnnfam("predict", run, photo, "--csv", tmp_path / "answers.csv")
    with (tmp_path / "answers.csv").open(encoding="utf-8-sig") as file:
        assert next(csv.DictReader(file))["path"] == str(photo)

    assert "Report: " in cnnfam("evaluate", run)
    figures = json.loads((run / "evaluation/evaluation.json").read_text())
    assert figures["images"] == metrics["test_images"]
    assert figures[score] == pytest.approx(metrics[score], abs=1e-4)
    assert (run / "evaluation/report.html").read_text().count("data:image/png") >= 2

    names, numbers = numbers_of(row)
    for export in (run / "saved_model", tmp_path / "a.tflite", tmp_path / "a.onnx"):
        if not export.exists():
            cnnfam("export", run, "--out", export)
        assert cf.Card.of(cf.load(export)) == cf.Card.of(cf.load(run))
        exported = json.loads(cnnfam("predict", export, photo, "--json"))
        assert numbers_of(exported)[0] == names
        np.testing.assert_allclose(numbers_of(exported)[1], numbers, 1e-3, 0.02)
        assert cf.evaluate(export, data)[score] == pytest.approx(metrics[score], abs=0.01)
    signatures = tf.saved_model.load(str(run / "saved_model")).signatures
    (name,) = (name for name in signatures if name.endswith("_bytes"))
    assert keys <= signatures[name](image_bytes=tf.constant([photo.read_bytes()])).keys()
    if task == "detection":
        return

    assert "in int8" in cnnfam(
        "export", run, "--out", tmp_path / "b.tflite", "--int8", "--max_drop", 0.2
    )
    rows = cf.compress(run, tmp_path / "small", prune_epochs=2, share_epochs=0, verbose=False)
    assert cf.evaluate(tmp_path / "small", data)[score] > least - 0.2, rows
    quick = ["data.image_size=8", "epochs=15", "optimizer.lr=0.01", "--precision", "float32"]
    cnnfam("distill", run, "--student", "resnet8", "--out", tmp_path / "student", *quick)
    assert cf.evaluate(tmp_path / "student", data)[score] > least - 0.2
    assert next(cf.predict(tmp_path / "student", Image.open(photo))).keys() == {"index", *keys}
