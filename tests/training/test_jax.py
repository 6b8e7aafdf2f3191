"""Recipes on the JAX backend, in processes that cannot import TensorFlow."""

import json
import shutil
import signal
from dataclasses import replace

import jax
import numpy as np
import pytest
import tensorflow as tf
from runs import (
    CNNFAM,
    NO_TENSORFLOW,
    AtEpoch,
    assert_same_weights,
    checkpoint_steps,
    interrupt,
    outcome,
    start_training,
    untimed,
    wait_until,
)
from support import pixels, tiny_recipe
from targets import shades, targets_of

import keras_cnnfam as cf
from keras_cnnfam.cli.main import main
from keras_cnnfam.data import views
from keras_cnnfam.data.augmentations import make_ops, steps_of
from keras_cnnfam.recipes.schema import Data
from keras_cnnfam.training.on_jax import ops
from keras_cnnfam.training.on_jax.engine import JaxEngine
from keras_cnnfam.training.options import Options

ON_JAX = {
    "env": {"KERAS_BACKEND": "jax", "JAX_NUM_CPU_DEVICES": "2"},
    "program": NO_TENSORFLOW + CNNFAM,
}
PLAIN = Data("x.npz", 4, 8, "none")


@pytest.mark.slow
def test_a_tensorflow_run_ends_alike_on_two_jax_devices(small_npz, tmp_path):
    """With all images in one batch, the backends' different shuffles do not matter."""
    settings = {"batch_size": 100, "data.holdout": 0, "keep": "last", "epochs": 4}
    settings |= {"data.augmentation": "none", "data.label_smoothing": 0.1, "optimizer.lr": 0.02}
    settings["model_args.activation"] = "silu"  # at the kink of a ReLU, rounding would grow
    recipe, options = tiny_recipe(small_npz, **settings), {"precision": "float32", "verbose": False}
    stays, moves = tmp_path / "stays", tmp_path / "moves"
    with pytest.raises(KeyboardInterrupt):
        cf.train(recipe, stays, callbacks=[AtEpoch(1, interrupt)], **options)
    shutil.copytree(stays, moves)
    process = start_training(small_npz, moves, settings, "--strategy", "mirrored", **ON_JAX)
    expected = cf.train(recipe, stays, **options)
    output = outcome(process)
    for part in ("2 x CPU", "Resuming from step 1 of 4", "cnnfam export"):
        assert part in output
    assert_same_weights(stays, moves, atol=1e-4)
    found = json.loads((moves / "metrics.json").read_text())
    assert found["loss"] == pytest.approx(expected["loss"], rel=1e-4)

    assert main(["export", str(moves), "--out", str(moves / "saved_model")]) == 0
    served = cf.evaluate(moves / "saved_model", small_npz)
    assert served["loss"] == pytest.approx(found["loss"], rel=1e-4)


@pytest.mark.slow
def test_transfer_stages_train_the_same_arrays_as_on_tensorflow(small_npz, tmp_path):
    settings = {"transfer.stages": 1, "steps": 2}
    process = start_training(small_npz, tmp_path / "jax", settings, **ON_JAX)
    cf.train(tiny_recipe(small_npz, **settings), tmp_path / "tf", precision="float32")
    outcome(process)

    def trained(run):
        """A checkpoint's first arrays are the model's."""
        start, model = np.load(run / "checkpoints/step-000000000.npz"), cf.load(run)
        moved = (w for n, w in enumerate(model.variables) if (w.numpy() != start[str(n)]).any())
        return [weight.path for weight in moved if weight.trainable]

    assert trained(tmp_path / "jax") == trained(tmp_path / "tf")
    assert len(trained(tmp_path / "jax")) == 8


@pytest.mark.slow
def test_a_stopped_and_a_killed_run_end_as_an_unbroken_one(small_npz, tmp_path):
    settings = {"model": "densenet_bc_40_12", "model_args.depth": 10, "model_args.dropout": 0.2}
    settings |= {"data.mixup": 0.2, "optimizer.averaging": 0.5, "accumulation": 2, "epochs": 40}
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    outcome(start_training(small_npz, whole, settings, **ON_JAX))
    for number, status, step in ((signal.SIGTERM, 143, 12), (signal.SIGKILL, -9, 83)):
        process = start_training(small_npz, broken, settings, "--checkpoint_minutes", 0, **ON_JAX)
        wait_until(lambda: max(checkpoint_steps(broken), default=0) >= step, process)  # noqa: B023
        process.send_signal(number)
        outcome(process, status)
    outcome(start_training(small_npz, broken, settings, **ON_JAX))
    assert untimed(whole) == untimed(broken)
    assert_same_weights(whole, broken)


@pytest.mark.parametrize(
    ("name", "shape"), [("none", (8, 8)), ("none", (20, 13)), ("lenet", (7, 7))]
)
def test_framing_is_tensorflows(name, shape):
    images, view = pixels(2, *shape, 3), cf.data.view_for(name, 8)
    expected = [views.one_crop(tf.constant(image), view) for image in images]
    np.testing.assert_allclose(ops.frame(images, view), expected, atol=0.51)


def augment(images, mean=0.0, **settings):
    keys = jax.random.split(jax.random.key(0), len(images))
    targets = np.eye(4, dtype="float32")[np.arange(len(images)) % 4]
    data = replace(PLAIN, **settings)
    steps = steps_of(data.augmentation, 8, data.padding, mean)
    chain = make_ops(steps + [("cutout", data.cutout, mean)] * bool(data.cutout), ops)
    compiled = jax.jit(lambda batch: ops.augment(batch, keys, chain, dict, data))
    batch = jax.device_get(compiled({"image": images, "target": targets}))
    return batch["image"], batch["target"]


def test_pad_crop_draws_every_shift_and_flip_and_pads_with_the_mean():
    image = pixels(8, 8, 1)
    padded = np.pad(image, [(1, 1), (1, 1), (0, 0)], constant_values=50)
    crops = [padded[y : y + 8, x : x + 8] for y in range(3) for x in range(3)]
    found, _ = augment(np.stack([image] * 400), 50, augmentation="pad_crop", padding=1)
    expected = {each.tobytes() for crop in crops for each in (crop, crop[:, ::-1])}
    assert {each.tobytes() for each in found} == expected


def test_cutout_fills_a_square_that_may_overhang():
    found, _ = augment(np.ones((200, 8, 8, 1), "float32"), 7, cutout=4)
    assert set((found == 7).sum((1, 2, 3))) == {4, 6, 8, 9, 12, 16}


@pytest.mark.parametrize("kind", ["mixup", "cutmix"])
def test_labels_are_mixed_as_the_pixels_are(kind):
    images = np.tile(np.eye(4, dtype="float32")[:, None, None], (50, 8, 8, 1))
    found, targets = augment(images, **{kind: 1.0})
    np.testing.assert_allclose(found.mean((1, 2)), targets, atol=1e-5)
    assert 0.5 < targets[np.arange(200), np.arange(200) % 4].mean() + 0.1 < 0.9
    assert np.isin(found, (0, 1)).all() == (kind == "cutmix")


@pytest.mark.parametrize(
    ("name", "message"),
    [("resnet18_imagenet", "KERAS_BACKEND=tensorflow"), ("resnet20_cifar10", r"\.npz file")],
)
def test_what_jax_cannot_run_is_refused(name, message):
    engine = JaxEngine.__new__(JaxEngine)  # its set-up needs Keras on JAX
    engine.options, engine.replicas = Options(), 1
    with pytest.raises(cf.UsageError, match=message):
        engine.check(cf.get_recipe(name))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "score"),
    [
        ("multilabel", "mean_ap"),
        ("regression", "mean_r2"),
        ("embedding", "recall_at_1"),
        ("geolocation", "mean_within"),
    ],
)
def test_the_other_tasks_learn_on_two_jax_devices(task, score, tmp_path):
    images, which = shades(480)
    np.savez(data := tmp_path / "shades.npz", x=images, y=targets_of(which)[task])
    settings = {"task": task, "epochs": 8, "batch_size": 32, "data.image_size": 8}
    settings |= {"data.augmentation": "whole", "data.classes": 0}
    outcome(start_training(data, tmp_path / "run", settings, "--strategy", "mirrored", **ON_JAX))
    assert json.loads((tmp_path / "run/metrics.json").read_text())[score] > 0.7
