from types import SimpleNamespace

import pytest

import keras_cnnfam as cf
from keras_cnnfam._support import waiting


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


def test_a_long_pass_writes_a_line_to_a_log_now_and_then(monkeypatch, capsys):
    now = SimpleNamespace(seconds=0)
    monkeypatch.setattr(waiting, "time", SimpleNamespace(monotonic=lambda: now.seconds))
    with waiting.counting("Running the network", 1000, is_shown=True) as count:
        for now.seconds in range(5, 45, 5):
            count(50)
    assert capsys.readouterr() == ("Running the network: 250 of 1,000 images, 01:15 left\n", "")
