from types import SimpleNamespace

import pytest

import keras_cnnfam as cf


@pytest.mark.parametrize(("logs", "rate"), [({}, "4.0"), ({"images_per_second": 7}, "7.0")])
def test_a_short_epochs_line_has_the_rate(logs, rate, monkeypatch, capsys):
    now = SimpleNamespace(seconds=0)
    monkeypatch.setattr("tqdm.std.time", lambda: now.seconds)
    progress = cf.training.Progress(4)
    progress.set_params({"epochs": 1, "steps": 2})
    progress.on_epoch_begin(0)
    for now.seconds in (1, 2):
        progress.on_train_batch_end(now.seconds - 1, {"loss": 1})
    progress.on_epoch_end(0, {"loss": 1, **logs})
    progress.on_train_end()
    assert capsys.readouterr().out == f"Epoch 1/1: loss 1 ({rate} images/s)\n"
