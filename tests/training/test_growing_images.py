"""`data.first_size`, under Muon as the fast recipes have it."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from runs import AtEpoch, assert_same_weights, interrupt, outcome, start_training, untimed
from support import tiny_recipe

import keras_cnnfam as cf
from keras_cnnfam._support import waiting
from keras_cnnfam.finetuning import time_limit
from keras_cnnfam.tasks.classification.task import Classification
from keras_cnnfam.training import run, trainer

pytestmark = pytest.mark.usefixtures("without_exports")

GROWING = {"data.first_size": 10, "epochs": 3, "batch_size": 48, "optimizer.name": "muon"}
GROWING |= {"optimizer.lr": 0.03, "optimizer.weight_decay": 0, "optimizer.nesterov": False}
QUIET = {"precision": "float32", "verbose": False}


def test_the_sides_of_the_epochs():
    recipe = cf.get_recipe("resnet20_cifar10_short", {"data.first_size": 24, "epochs": 20})
    assert [recipe.training_size(x, 100) for x in range(20)] == [24] * 7 + [28] * 7 + [32] * 6
    with pytest.raises(cf.UsageError, match="can only grow"):
        cf.get_recipe("resnet20_cifar10_short", {"data.first_size": 33})
    with pytest.raises(cf.UsageError, match="looks like a plateau"):
        cf.get_recipe("alexnet_imagenet", {"data.first_size": 128, "data.normalization": "channel"})


def test_images_reach_the_last_size_though_the_score_stalls(small_npz, monkeypatch, capsys):
    sides, losses = set(), Classification.losses

    def watched(task, batch, outputs):
        sides.add(batch["image"].shape[1])
        return losses(task, batch, outputs)

    monkeypatch.setattr(Classification, "losses", watched)
    monkeypatch.setattr(trainer, "has_stalled", lambda history, *_: bool(history))
    recipe = tiny_recipe(small_npz, **GROWING | {"transfer.patience": 1})
    metrics = cf.train(recipe, None, task=(task := Classification()), precision="float32")
    assert "input 14x14x1, growing from 10 pixels" in capsys.readouterr().out
    assert sides == {10, 12, 14}
    assert task.model.input_shape == (None, 14, 14, 1)
    found = cf.training.evaluate(task.model, cf.data.load(small_npz).test)
    assert found["loss"] == pytest.approx(metrics["loss"], rel=1e-4)


@pytest.mark.parametrize(("sides", "left"), [([8, 8, 8], "00:29"), ([8, 8, 16], "00:59")])
def test_the_time_left_allows_for_larger_images(sides, left, monkeypatch, capsys):
    now = SimpleNamespace(seconds=0)
    monkeypatch.setattr("tqdm.std.time", lambda: now.seconds)
    monkeypatch.setattr(waiting, "SECONDS_BETWEEN_LOG_LINES", -1)
    progress = cf.training.Progress(4)
    progress.set_params({"epochs": 3, "steps": 10, "sides": sides})
    progress.on_epoch_begin(0)
    for now.seconds in (1, 2):
        progress.on_train_batch_end(now.seconds - 1, {"loss": 1})
    progress.on_train_end()
    assert f"4.00 images/s, {left} left, loss 1.000" in capsys.readouterr().out


def test_a_time_budget_allows_for_larger_images(tmp_path, monkeypatch):
    def time_an_epoch(self, epoch):
        return {40: 100, 64: 300}[self._job.recipe.training_size(epoch, 1)]

    monkeypatch.setattr(trainer.Trainer, "time_an_epoch", time_an_epoch)
    monkeypatch.setattr(time_limit, "_FORWARD_SHARE", 0)
    monkeypatch.setattr(run.Run, "carry_out", lambda run, recipe, *_: recipe.epochs)
    data = np.zeros((40, 8, 8, 3), "uint8"), np.arange(40) % 2
    options = {"model": "resnet8", "weights": None, "overrides": {"data.first_size": 40}}
    assert cf.finetune(data, tmp_path, minutes=36, image_size=64, **options, **QUIET) == 10
    # Nor is the first size refused before the images have settled the last.
    data = np.zeros((40, 128, 128, 3), "uint8"), data[1]
    options = {"model": "squeezenet1_1", "weights": None, "overrides": {"data.first_size": 112}}
    assert cf.finetune(data, tmp_path, epochs=3, **options, **QUIET) == 3


@pytest.mark.slow
def test_a_resumed_run_ends_as_an_unbroken_one(small_npz, tmp_path):
    recipe, whole, broken = tiny_recipe(small_npz, **GROWING), tmp_path / "a", tmp_path / "b"
    cf.train(recipe, whole, **QUIET)
    with pytest.raises(KeyboardInterrupt):
        cf.train(recipe, broken, callbacks=[AtEpoch(1, interrupt)], **QUIET)
    cf.train(recipe, broken, **QUIET)
    assert untimed(whole) == untimed(broken)
    assert_same_weights(whole, broken)
    cf.compress(whole, tmp_path / "small", prune_epochs=1, share_epochs=0)
    assert cf.load(tmp_path / "small/model.cnnz").input_shape == (None, 14, 14, 1)


@pytest.mark.slow
def test_jax_ends_as_tensorflow_does(small_npz, tmp_path):
    """With all images in one batch, the backends' different shuffles do not matter."""
    settings = GROWING | {"batch_size": 100, "data.holdout": 0, "keep": "last"}
    settings |= {"data.augmentation": "none", "model_args.activation": "silu"}
    recipe, stays, moves = tiny_recipe(small_npz, **settings), tmp_path / "a", tmp_path / "b"
    with pytest.raises(KeyboardInterrupt):
        cf.train(recipe, stays, callbacks=[AtEpoch(1, interrupt)], **QUIET)
    shutil.copytree(stays, moves)
    process = start_training(small_npz, moves, settings, env={"KERAS_BACKEND": "jax"})
    expected = cf.train(recipe, stays, **QUIET)
    outcome(process)
    found = json.loads((moves / "metrics.json").read_text())
    assert found["loss"] == pytest.approx(expected["loss"], rel=2e-3)


@pytest.mark.parametrize(("reuse", "waits"), [(1, 0), (2, 2.5)])
def test_an_epoch_is_timed_with_as_many_waits_as_it_has(reuse, waits, tmp_path, monkeypatch):
    """A pipeline starts once a run, but frozen layers hold up every round of reused images."""
    now, found = SimpleNamespace(seconds=0), []
    time_an_epoch = trainer.Trainer.time_an_epoch

    def step(feed, count):
        now.seconds += count + 100 * (not feed)
        feed.append(count)

    def timed(self, epoch):
        self._step, self._engine.feed = step, lambda *_: []
        found.append(time_an_epoch(self, epoch) - self._job.steps_per_epoch)
        return 1

    monkeypatch.setattr(trainer, "time", SimpleNamespace(perf_counter=lambda: now.seconds))
    monkeypatch.setattr(trainer.Trainer, "time_an_epoch", timed)
    monkeypatch.setattr("keras_cnnfam.training.on_tensorflow.reuse._PIXELS_A_ROUND", 16 * 32 * 32)
    monkeypatch.setattr(run.Run, "carry_out", lambda *_: None)
    arrays = {"x": np.zeros((40, 32, 32, 3), "uint8"), "y": np.arange(40) % 2}
    data = {f"{x}_{role}": arrays[x] for x in arrays for role in ("train", "val", "test")}
    settings = {"transfer.reuse": reuse, "batch_size": 2}
    options = {"model": "resnet8", "weights": None, "image_size": 32, "overrides": settings}
    cf.finetune(data, tmp_path, minutes=9, **options, **QUIET)
    assert found == [pytest.approx(100 * waits)]
