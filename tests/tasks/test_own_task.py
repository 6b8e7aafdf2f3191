"""applications/own_task.py gets everything from the trainer and the tools, with no code for it."""

import json
import os
import runpy
import signal
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import ops
from PIL import Image
from runs import (
    NO_TENSORFLOW,
    assert_same_weights,
    checkpoint_steps,
    history,
    outcome,
    untimed,
    wait_until,
)
from support import ROOT, infer, open_runner

import keras_cnnfam as cf
from keras_cnnfam.cli.main import main
from keras_cnnfam.recipes.overrides import apply_overrides
from keras_cnnfam.tasks.base import TASKS

SCRIPT = ROOT / "applications/own_task.py"
EXAMPLE = runpy.run_path(str(SCRIPT))
HandAngle, RECIPE = EXAMPLE["HandAngle"], EXAMPLE["RECIPE"]
QUICK = {"precision": "float32", "verbose": False}
SHORT = apply_overrides(RECIPE, {"steps": 3, "keep": "last"})
WITHOUT_TENSORFLOW = (
    NO_TENSORFLOW + "import runpy; runpy.run_path(sys.argv.pop(1), None, '__main__')"
)


def start(out, *python, **env):
    command, pipes = [sys.executable, *python, SCRIPT, out], {"stderr": subprocess.STDOUT}
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | env, **pipes
    )


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("hand")
    cf.train(RECIPE, out, task=HandAngle, verbose=False)
    return out


@pytest.fixture
def noon(tmp_path):
    """Drawn in another way than the task's own images."""
    image = np.zeros((16, 16), "uint8")
    image[1:8, 7:9] = 200
    Image.fromarray(image).save(tmp_path / "noon.png")
    return str(tmp_path / "noon.png")


@pytest.mark.slow
def test_a_killed_run_ends_as_an_unbroken_one_and_is_served(run, tmp_path, noon):
    process = start(out := tmp_path / "run")
    wait_until(lambda: max(checkpoint_steps(out), default=0) > 0, process)
    process.send_signal(signal.SIGKILL)
    outcome(process, -9)
    assert "Resuming from step" in outcome(start(out))
    assert_same_weights(run, out)
    assert untimed(run) == untimed(out)
    metrics, rows = json.loads((out / "metrics.json").read_text()), history(out)
    assert metrics["degrees_off"] < 2
    assert metrics["val_degrees_off"] == min(row["val_degrees_off"] for row in rows)
    served = tf.saved_model.load(str(out / "saved_model")).signatures["predict_bytes"]
    (degrees,) = served(image_bytes=tf.io.read_file(noon)[None])["degrees"]
    assert float(degrees) == pytest.approx(90, abs=10)


@pytest.mark.slow
def test_it_runs_on_jax_without_tensorflow(tmp_path, noon):
    outcome(start(tmp_path / "run", "-c", WITHOUT_TENSORFLOW, KERAS_BACKEND="jax"))
    cf.export(cf.load(tmp_path / "run"), tmp_path / "m.tflite", "litert")
    images = np.asarray(Image.open(noon), "float32")[None, ..., None]
    assert open_runner(tmp_path / "m.tflite")(images=images)["degrees"] == pytest.approx(90, abs=10)


@pytest.mark.slow
def test_two_replicas_train_as_one_without_a_folder(mirrored, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = {"model_args.batch_norm": False, "optimizer.name": "sgd", "optimizer.lr": 0.02}
    recipe = apply_overrides(SHORT, settings)
    one, two = HandAngle(), HandAngle()
    expected = cf.train(recipe, None, task=one, **QUICK)
    found = cf.train(recipe, None, task=two, strategy=mirrored, **QUICK)
    assert_same_weights(one.model, two.model, atol=1e-5)
    assert found["degrees_off"] == pytest.approx(expected["degrees_off"], rel=1e-3)
    assert not list(tmp_path.iterdir())


def test_commands_find_the_task_by_its_module_alone(run, noon, tmp_path, capsys, monkeypatch):
    monkeypatch.delitem(TASKS, "hand_angle")
    assert main(["predict", str(run), noon, "--json"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["outputs"] == pytest.approx([0, 1], abs=0.2)
    assert "--module" in printed.err
    evaluate = ["evaluate", str(run), "--out", str(tmp_path / "report")]
    assert main(evaluate) == 2
    assert (
        main([*evaluate, "--module", "absent.py"]) == main([*evaluate, "--module", "absent"]) == 2
    )

    assert main([*evaluate, "--module", str(SCRIPT), "--json"]) == 0
    expected = json.loads((run / "metrics.json").read_text())["degrees_off"]
    assert json.loads(capsys.readouterr().out)["degrees_off"] == pytest.approx(expected, rel=1e-2)
    assert "degrees off" in (tmp_path / "report/report.html").read_text().lower()
    assert main(["predict", str(run), noon]) == 0
    assert float(capsys.readouterr().out.split("degrees ")[1]) == pytest.approx(90, abs=10)


@pytest.mark.slow
def test_compression_wraps_it(run, tmp_path):
    options = {"sparsity": 0.85, "bits": 32, "prune_epochs": 2, "max_drop": 5, **QUICK}
    errors = {r["stage"]: r["degrees_off"] for r in cf.compress(run, tmp_path, **options)["rows"]}
    assert errors["coded"] == pytest.approx(errors["retrained"])
    assert errors["retrained"] < errors["pruned"] / 2
    kernels = [w.numpy().ravel() for w in cf.load(tmp_path).weights if len(w.shape) > 1]
    assert (np.concatenate(kernels) == 0).mean() == pytest.approx(0.85, abs=0.001)


@pytest.mark.slow
def test_distillation_wraps_it(run, tmp_path):
    recipe = apply_overrides(RECIPE, {"epochs": 2})
    metrics = cf.distill(run, "resnet8", "drawn", tmp_path, recipe=recipe, **QUICK)
    teachers = json.loads((run / "metrics.json").read_text())["degrees_off"]
    assert metrics["teacher_degrees_off"] == pytest.approx(teachers, rel=1e-2)
    assert metrics["degrees_off"] < 5 and metrics["explained_variance"] > 0.99
    assert cf.Card.of(cf.load(tmp_path)).task == "hand_angle"


class Brightness(cf.tasks.Task):
    """One weight, and two losses that pull it to 1 and to 3."""

    def load_data(self, settings):
        images = np.arange(40, dtype="uint8")[:, None, None] * np.ones((16, 16), "uint8")
        return cf.data.from_arrays({"image": images, "row": np.arange(40.0)})

    def build_model(self, input_shape):
        steps = [keras.layers.Rescaling(0, 1), keras.layers.GlobalAveragePooling2D()]
        return keras.Sequential(
            [keras.Input(input_shape), *steps, keras.layers.Dense(1, None, False)]
        )

    def losses(self, batch, outputs):
        return {"low": ops.square(outputs[:, 0] - 1), "high": ops.square(outputs[:, 0] - 3)}

    def metrics(self, batch, outputs):
        return {"row": batch["row"], "mismatch": ops.abs(batch["row"] - batch["image"][:, 0, 0, 0])}


def test_named_losses_add_up_and_batches_follow_the_tasks_order(tmp_path):
    class InOrder(Brightness):
        def order(self, epoch):
            return np.full(len(self.data.train), epoch)

    settings = {"optimizer.name": "sgd", "optimizer.momentum": 0, "optimizer.lr": 0.2}
    settings |= {"optimizer.weight_decay": 0, "batch_size": 4, "epochs": 2}
    cf.train(apply_overrides(RECIPE, settings), tmp_path, task=(task := InOrder()), **QUICK)
    assert infer(task.model, np.zeros((2, 16, 16, 1))) == pytest.approx(2, abs=0.01)
    rows = history(tmp_path)
    assert [row["row"] for row in rows] == list(task.data.train.rows[:2])
    assert [row["mismatch"] for row in rows] == [0, 0]
    assert rows[1]["loss"] == pytest.approx(rows[1]["low_loss"] + rows[1]["high_loss"])


@pytest.mark.parametrize(
    ("changes", "settings", "message"),
    [
        ({}, {"data.mixup": 0.2}, "no use for data.mixup"),
        ({}, {"transfer.head_first": True}, "no use for transfer.head_first"),
        ({"losses": lambda *_: {"mean": ops.zeros(())}}, {}, "one value an image"),
        ({"losses": lambda *_: ops.zeros(4)}, {}, "dict of named terms"),
        ({"score": cf.tasks.Score("rows")}, {}, "Did you mean 'row'"),
        ({"load_data": lambda *_: np.zeros(3)}, {}, "load_data must return"),
    ],
)
def test_a_tasks_mistakes_are_named(changes, settings, message):
    task = type("Mistaken", (Brightness,), changes)
    with pytest.raises(cf.UsageError, match=message):
        cf.train(apply_overrides(SHORT, settings), None, task=task, **QUICK)


def test_a_folder_belongs_to_one_task(tmp_path):
    cf.train(SHORT, tmp_path, task=Brightness, **QUICK)
    with pytest.raises(cf.UsageError, match="task was 'Brightness', is 'Other'"):
        cf.train(SHORT, tmp_path, task=type("Other", (Brightness,), {}), **QUICK)
