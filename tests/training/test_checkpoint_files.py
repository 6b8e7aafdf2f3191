"""Checkpoint files, the claim on a run folder, and `Backup` in a user's `fit()`."""

import json
import warnings

import keras
import numpy as np
import pytest
from runs import AtEpoch, assert_same_weights, interrupt

import keras_cnnfam as cf
from keras_cnnfam._support import locking
from keras_cnnfam._support.files import locate
from keras_cnnfam.tasks import Classification
from keras_cnnfam.training.checkpoints import Checkpoints, RunState
from keras_cnnfam.training.selection import best_epoch


def write_epochs(folder, accuracies):
    """The variable holds the number of the epoch that wrote it."""
    variable, state = keras.Variable(np.zeros(20, "float32")), RunState()
    checkpoints = Checkpoints(folder, [variable], lambda x: best_epoch(x, Classification.score))
    for epoch, accuracy in enumerate(accuracies, 1):
        variable.assign(np.full(20, epoch))
        state.step = epoch
        state.history.append(
            {"epoch": epoch, "step": epoch, "val_loss": 1, "val_accuracy": accuracy}
        )
        checkpoints.save(state)
    return checkpoints, variable, state


def test_an_altered_checkpoint_is_never_misread(tmp_path, rng):
    checkpoints, variable, state = write_epochs(tmp_path, [0.1, 0.2])
    newest = max(tmp_path.iterdir())
    whole, passed_over = newest.read_bytes(), 0
    for trial in range(300):
        altered, place = bytearray(whole), rng.integers(len(whole))
        altered[place] ^= rng.integers(1, 256)
        newest.write_bytes(whole[:place] if trial % 3 == 0 else altered if trial > 1 else b"")
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            found = checkpoints.restore_newest()
        # Some bytes, such as an entry's date, do not matter.
        assert found.step == (1 if warned else 2)
        assert found.history == state.history[: found.step]
        assert (variable.numpy() == found.step).all()
        passed_over += bool(warned)
    assert passed_over > 200


def test_pruning_keeps_the_newest_two_and_the_best(tmp_path, rng):
    for trial in range(10):
        accuracies, folder = rng.random(8).tolist(), tmp_path / str(trial)
        checkpoints, variable, state = write_epochs(folder, accuracies)
        best = int(np.argmax(accuracies)) + 1
        kept = {int(path.stem[-9:]) for path in folder.iterdir()}
        assert kept == {7, 8, best, int(np.argmax(accuracies[:-1])) + 1}
        assert checkpoints.restore_best(state.history)["epoch"] == variable.numpy()[0] == best


def test_a_damaged_best_gives_way_to_the_best_that_is_left(tmp_path):
    checkpoints, variable, state = write_epochs(tmp_path, [0.9, 0.8, 0.5, 0.4])
    min(tmp_path.iterdir()).write_bytes(b"")
    with pytest.warns(UserWarning, match="Cannot keep epoch 1"):
        assert checkpoints.restore_best(state.history)["epoch"] == variable.numpy()[0] == 3


def test_a_later_format_is_refused_and_not_taken_for_damage(tmp_path):
    checkpoints, _, _ = write_epochs(tmp_path, [0.1])
    np.savez(tmp_path / "step-000000002.npz", header=json.dumps({"format_version": 99}))
    with pytest.raises(cf.UsageError, match="99"):
        checkpoints.restore_newest()


@pytest.mark.parametrize("is_remote", [False, True])
def test_a_claim_keeps_others_out_until_it_ends(is_remote, bucket, tmp_path, monkeypatch):
    monkeypatch.setattr(locking, "_RENEWAL_SECONDS", 0.2)
    path = locate(f"{bucket if is_remote else tmp_path}/.lock")
    (tmp_path / ".lock").write_text("left by a killed process")
    for _ in range(2):
        with locking.claim(path), pytest.raises(cf.UsageError, match="Another process"):
            locking.claim(path).__enter__()


@pytest.mark.slow
def test_backup_resumes_fit_with_its_data_order_and_dropout(small_npz, tmp_path):
    split = cf.data.load(small_npz).train

    def fit(folder, *callbacks):
        keras.utils.set_random_seed(0)
        layers = [
            keras.layers.Rescaling(1 / 255),
            keras.layers.Flatten(),
            keras.layers.Dropout(0.5),
        ]
        model = keras.Sequential(
            [keras.Input((14, 14, 1)), *layers, keras.layers.Dense(10, "softmax")]
        )
        model.compile(cf.training.SGD(0.1), "categorical_crossentropy", metrics=["accuracy"])
        backup = cf.training.Backup(folder)
        done = backup.restore(model)
        ops = cf.data.augmentation("pad_crop", 14)
        batches = cf.data.training_batches(split, ops, 16, first_epoch=done)
        options = {"shuffle": False, "verbose": 0}
        model.fit(batches, initial_epoch=done, epochs=4, callbacks=[backup, *callbacks], **options)
        return model, backup.history

    whole, expected = fit(tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        fit(tmp_path / "broken", AtEpoch(3, interrupt))
    max((tmp_path / "broken").iterdir()).write_bytes(b"")
    with pytest.warns(UserWarning, match="damaged"):
        resumed, rows = fit(tmp_path / "broken")
    assert rows == expected
    assert_same_weights(resumed, whole)
    with pytest.raises(cf.UsageError, match="initial_epoch"):
        resumed.fit(
            np.zeros((2, 14, 14, 1)), np.eye(10)[:2], callbacks=[cf.training.Backup(tmp_path)]
        )
