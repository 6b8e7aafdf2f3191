"""Kills, signals, full disks and changes of place must not change a run's result."""

import errno
import json
import os
import shutil
import signal
import time

import keras
import numpy as np
import pytest
from runs import (
    AtEpoch,
    assert_same_weights,
    checkpoint_steps,
    history,
    outcome,
    snapshot,
    start_training,
    untimed,
    wait_until,
)
from support import tiny_recipe
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

import keras_cnnfam as cf
from keras_cnnfam._support import locking
from keras_cnnfam.cli.main import main

pytestmark = pytest.mark.usefixtures("without_exports")

# Every kind of state: dropout, augmentation, momentum, averages, plateau drops and a best epoch.
STATEFUL = {
    "model": "densenet_bc_40_12",
    "model_args.depth": 10,
    "model_args.dropout": 0.2,
    "data.mixup": 0.2,
    "data.cutout": 3,
    "optimizer.lr": 0.05,
    "optimizer.averaging": 0.5,
    "schedule.name": "plateau",
    "schedule.patience": 1,
    "schedule.factor": 0.8,
    "schedule.warmup_fraction": 0,
    "epochs": 6,
}
QUIET = {"precision": "float32", "verbose": False}


class Signal(keras.callbacks.Callback):
    def __init__(self, number, after_steps):
        super().__init__()
        self.number, self.left = number, after_steps

    def on_train_batch_end(self, batch, logs=None):
        self.left -= 1
        if self.left == 0:
            os.kill(os.getpid(), self.number)


@pytest.fixture(scope="module")
def recipe(small_npz):
    return tiny_recipe(small_npz, **STATEFUL)


@pytest.fixture(scope="module")
def whole(recipe, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    cf.train(recipe, folder, **QUIET)
    assert len({row["learning_rate"] for row in history(folder)}) > 1
    return folder


def assert_same_run(found, expected):
    assert untimed(found) == untimed(expected)
    assert_same_weights(found, expected)


def test_signals_and_damage_within_epochs_change_nothing(recipe, whole, tmp_path, capsys):
    # A shell starts a background job with Ctrl-C ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number, error, steps in (
        (signal.SIGTERM, SystemExit, 8),
        (signal.SIGINT, KeyboardInterrupt, 14),
    ):
        with pytest.raises(error):
            cf.train(recipe, tmp_path, callbacks=[Signal(number, steps)], tensorboard=True, **QUIET)
    assert checkpoint_steps(tmp_path)[-2:] == [20, 22]
    max((tmp_path / "checkpoints").iterdir()).write_bytes(b"")
    with pytest.warns(UserWarning, match="damaged"):
        cf.train(recipe, tmp_path, precision="float32", tensorboard=True)
    assert "Resuming from step 20 of 30" in capsys.readouterr().out
    assert_same_run(tmp_path, whole)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Tensors("val_loss")
    assert [event.step for event in events] == [5, 10, 15, 20, 25, 30]


@pytest.mark.parametrize(
    ("kills", "epochs"), [(2, 6), pytest.param(20, 40, marks=pytest.mark.slow)]
)
@pytest.mark.slow
def test_sigkill_at_random_moments_changes_nothing(kills, epochs, small_npz, tmp_path, rng):
    settings, whole, broken = STATEFUL | {"epochs": epochs}, tmp_path / "whole", tmp_path / "broken"
    unbroken, cut_checkpoints = start_training(small_npz, whole, settings), 0

    def drafts():
        return set(broken.glob("checkpoints/.partial-*"))

    for kill in range(kills):
        step = max(checkpoint_steps(broken), default=0) + rng.integers(1, 7)
        process = start_training(small_npz, broken, settings, "--checkpoint_minutes", 0)
        wait_until(lambda: max(checkpoint_steps(broken), default=0) >= step, process)  # noqa: B023
        if kill == 0:
            process.send_signal(signal.SIGSTOP)
            with pytest.raises(cf.UsageError, match="Another process is training"):
                cf.train(tiny_recipe(small_npz, **settings), broken)
            process.send_signal(signal.SIGCONT)
        if kill % 2:
            wait_until(drafts, process)
        else:
            time.sleep(rng.uniform(0, 0.06))
        process.kill()
        outcome(process, -signal.SIGKILL)
        cut_checkpoints += bool(drafts())
    assert "Resuming from step" in outcome(start_training(small_npz, broken, settings))
    outcome(unbroken)
    print(f"{cut_checkpoints} of {kills} kills cut a checkpoint short")
    assert cut_checkpoints >= kills // 4
    assert not list(broken.rglob(".*"))
    assert_same_run(broken, whole)


def test_a_full_disk_keeps_what_was_there(recipe, whole, tmp_path, monkeypatch):
    before = {}

    def write_a_part(file, **arrays):
        file.write_bytes(b"PK")
        raise OSError(errno.ENOSPC, "No space left on device")

    def fill_the_disk(model):
        before.update(snapshot(tmp_path / "checkpoints"))
        monkeypatch.setattr(np, "savez", write_a_part)

    with pytest.raises(OSError, match=r"no room to write.*same command resumes"):
        cf.train(recipe, tmp_path, callbacks=[AtEpoch(2, fill_the_disk)], **QUIET)
    assert snapshot(tmp_path / "checkpoints") == before
    assert untimed(tmp_path) == untimed(whole)[: len(history(tmp_path))]


@pytest.mark.filterwarnings("ignore:TensorFlow reads")
@pytest.mark.slow
def test_a_run_resumes_on_other_devices_at_a_url(
    recipe, whole, tmp_path, bucket, monkeypatch, capsys
):
    monkeypatch.setattr(locking, "_RENEWAL_SECONDS", 0.1)
    folder = shutil.copytree(whole, tmp_path / "run [1]")
    for path in (
        folder / "metrics.json",
        folder / "model.keras",
        max(folder.glob("checkpoints/*")),
    ):
        path.unlink()
    shutil.copy(recipe.data.source, tmp_path / "data.npz")
    url, data = f"{bucket}/{folder.name}", f"{bucket}/data.npz"
    metrics = cf.train(recipe, url, data=data, strategy="mirrored", precision="mixed_float16")
    assert "Resuming from step 25 of 30" in capsys.readouterr().out
    assert untimed(folder)[:5] == untimed(whole)[:5]
    assert history(folder)[5]["loss"] == pytest.approx(history(whole)[5]["loss"], rel=0.1)
    (resumed,) = json.loads((folder / "recipe.json").read_text())["resumed_with"]
    assert resumed["runtime"]["replicas"] == 2
    assert {p.name for p in folder.iterdir()} == {p.name for p in whole.iterdir()}
    assert main(["evaluate", url, "--json", "--out", str(tmp_path / "report")]) == 0
    assert json.loads(capsys.readouterr().out)["loss"] == pytest.approx(metrics["loss"], rel=1e-4)
