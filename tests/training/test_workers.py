"""Real worker processes on loopback."""

import json
import signal
import socket
import time

import numpy as np
import pytest
from runs import (
    CNNFAM,
    assert_same_weights,
    checkpoint_steps,
    outcome,
    start_training,
    untimed,
    wait_until,
)
from support import tiny_recipe

import keras_cnnfam as cf
from keras_cnnfam.training.on_tensorflow import workers

# Python-level writes under the run folder end the process.
READ_ONLY = f"""
import os, sys
out = sys.argv[sys.argv.index("--out") + 1]
def watch(event, arguments):
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if (writes or event in ("os.mkdir", "os.remove", "os.rename")) and out in str(arguments[0]):
        print("wrote", arguments, flush=True)
        os._exit(9)
sys.addaudithook(watch)
{CNNFAM}
"""


def cluster():
    """A `TF_CONFIG` for each of two workers."""
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as two,
    ):
        jobs = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in (one, two)]}
    return [json.dumps({"cluster": jobs, "task": {"type": "worker", "index": i}}) for i in (0, 1)]


@pytest.fixture
def start_pair(small_npz):
    started = []

    def start(out, settings, *flags, data=small_npz, other_out=None):
        first, second = ({"TF_CONFIG": each} for each in cluster())
        started.append(start_training(data, out, settings, *flags, env=first))
        started.append(
            start_training(data, other_out or out, settings, *flags, env=second, program=READ_ONLY)
        )
        return started[-2:]

    yield start
    for process in started:
        process.kill()


@pytest.mark.slow
def test_two_workers_equal_one_device_and_only_the_chief_writes(start_pair, small_npz, tmp_path):
    settings = {"steps": 8, "synchronized_bn": True, "optimizer.lr": 0.02, "keep": "last"}
    settings |= {"data.mixup": 0.4, "optimizer.clip_norm": 1.0}
    one, two = tmp_path / "1", tmp_path / "2"
    pair = start_pair(two, settings, "--strategy", "multi_worker")
    expected = cf.train(tiny_recipe(small_npz, **settings), one, precision="float32", verbose=False)
    assert all("2 x CPU on 2 workers" in outcome(process) for process in pair)
    assert_same_weights(one, two, atol=1e-5)
    metrics = json.loads((two / "metrics.json").read_text())
    assert (metrics["top1"], metrics["loss"]) == pytest.approx(
        (expected["top1"], expected["loss"]), rel=1e-5
    )
    for found, row in zip(untimed(two), untimed(one), strict=True):
        assert found == pytest.approx(row, rel=1e-5)


@pytest.mark.parametrize("count", [2, 4])
def test_shards_make_up_each_batch_and_decode_only_their_own(count, small_npz):
    import tensorflow as tf

    split, decoded = cf.data.load(small_npz).train, []

    def note(image, seed):
        with tf.control_dependencies(
            [tf.numpy_function(lambda s: decoded.append(s[1]) or 0, [seed], tf.int64)]
        ):
            return tf.identity(image)

    def images(ops, **options):
        batches = cf.data.training_batches(split, ops, 20, epoch=3, **options)
        return np.stack([each for each, _ in batches])

    for index in range(count):
        images([note], shard=(index, count))
        assert len(decoded) == (index + 1) * 100 // count
    assert sorted(decoded) == list(range(100))
    ops, mixing = cf.data.augmentation("pad_crop", 14), {"mixup": 1.0, "cutmix": 1.0}
    parts = [images(ops, shard=(index, count), first_step=2, **mixing) for index in range(count)]
    np.testing.assert_array_equal(np.concatenate(parts, 1), images(ops, **mixing)[2:])


@pytest.mark.slow
def test_a_lost_or_stopped_worker_ends_both_and_the_run_resumes(start_pair, tmp_path):
    settings = {"epochs": 60, "model": "densenet_bc_40_12", "model_args.depth": 10}
    settings["model_args.dropout"] = 0.2
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    for process in start_pair(whole, settings):
        outcome(process)

    for victim, step in ((1, 20), (0, 80)):
        pair = start_pair(broken, settings)
        wait_until(lambda: max(checkpoint_steps(broken), default=0) >= step, pair[0])  # noqa: B023
        pair[victim].kill()
        output = outcome(pair[1 - victim], status=1, seconds=60)
        assert output.splitlines()[-1].startswith("cnnfam: error: Another worker has stopped")
    pair = start_pair(broken, settings)
    wait_until(lambda: max(checkpoint_steps(broken)) >= 150, pair[0])
    pair[1].send_signal(signal.SIGTERM)
    assert all("Stopped at step" in outcome(process, 128 + signal.SIGTERM) for process in pair)

    assert all("Resuming from step" in outcome(process) for process in start_pair(broken, settings))
    assert_same_weights(whole, broken)
    assert untimed(whole) == untimed(broken)


@pytest.mark.slow
def test_workers_must_share_the_run_folder(start_pair, tmp_path):
    flags = ("--worker_timeout", 20)
    chief, other = start_pair(tmp_path / "a", {}, *flags, other_out=tmp_path / "b")
    assert "All workers need the same run folder" in outcome(other, status=2)
    assert "Another worker has stopped" in outcome(chief, status=1, seconds=60)


@pytest.mark.slow
def test_two_workers_train_the_quick_start_as_well_as_one(start_pair, tmp_path):
    recipe = cf.get_recipe("quickstart")
    settings = {key: recipe.settings()[key] for key in ("data.image_size", "batch_size", "epochs")}
    for process in start_pair(tmp_path / "2", settings, data="quickstart"):
        outcome(process)
    alone = cf.train(recipe, tmp_path / "1", precision="float32", verbose=False)["top1"]
    together = json.loads((tmp_path / "2/metrics.json").read_text())["top1"]
    print(f"One worker {alone:.1%}, two {together:.1%}")
    assert together > alone - 0.02


def test_a_worker_that_never_arrives_is_named(small_npz, tmp_path, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", config := cluster()[0])
    missing, started = json.loads(config)["cluster"]["worker"][1], time.monotonic()
    with pytest.raises(ConnectionError, match=f"No worker arrived at {missing} within 0.5 seconds"):
        cf.train(tiny_recipe(small_npz), tmp_path / "run", worker_timeout=0.5)
    assert time.monotonic() - started < 10
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("jobs", "task", "message"),
    [
        ({"worker": ["a:1", "b:1"]}, {"type": "worker", "index": 2}, "is not valid"),
        ({"worker": ["a", "b"]}, {"type": "worker", "index": 0}, "a is not host:port"),
        ({"worker": ["a:1", "a:1"]}, {"type": "worker", "index": 0}, "an address twice"),
        ({"worker": ["a:1"], "ps": ["b:1"]}, {"type": "worker", "index": 0}, "but not 'ps'"),
        ([], {}, "is not valid"),
    ],
)
def test_a_wrong_tf_config_is_explained(jobs, task, message, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": jobs, "task": task}))
    with pytest.raises(cf.UsageError, match=message):
        workers.read_cluster()


def test_a_cluster_of_one_is_a_lone_process(monkeypatch):
    config = {"cluster": {"chief": ["a:1"]}, "task": {"type": "chief", "index": 0}}
    monkeypatch.setenv("TF_CONFIG", json.dumps(config))
    assert not workers.are_configured()
