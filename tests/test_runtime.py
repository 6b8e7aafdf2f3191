"""Strategies, accumulation, precision and oneDNN."""

import json
import os

import keras
import numpy as np
import pytest
import tensorflow as tf
from support import build, pixels, tiny_recipe

import keras_cnnfam as cf
from keras_cnnfam import hardware
from keras_cnnfam.training import runtime
from keras_cnnfam.training.step import TrainStep


@pytest.mark.parametrize("clip_norm", [None, 0.05])
@pytest.mark.parametrize(("replicas", "accumulation"), [(1, 1), (1, 2), (2, 1), (2, 2)])
def test_any_division_of_the_batch_equals_stock_keras(replicas, accumulation, clip_norm, mirrored):
    def network():
        keras.utils.set_random_seed(0)
        layers = [cf.layers.Fire(2, 2, 2), keras.layers.Flatten(), keras.layers.Dense(4)]
        return keras.Sequential([keras.Input((4, 4, 3)), *layers])

    examples = pixels(24, 4, 4, 3) / 255, np.eye(4, dtype="float32")[np.arange(24) % 4]
    batches = tf.data.Dataset.from_tensor_slices(examples).batch(8, drop_remainder=True)
    reference = network()
    start = reference.get_weights()
    loss = keras.losses.CategoricalCrossentropy(from_logits=True)
    reference.compile(keras.optimizers.SGD(0.1, 0.9, global_clipnorm=clip_norm), loss)
    expected_loss = reference.fit(batches, shuffle=False, verbose=0).history["loss"][0]

    strategy = mirrored if replicas == 2 else tf.distribute.get_strategy()
    with strategy.scope():
        model = network()
        model.set_weights(start)
        optimizer = cf.training.SGD(0.1, global_clipnorm=clip_norm)
        step = TrainStep(model, optimizer, strategy, 8, accumulation)
    parts = step.feed(batches)
    assert np.mean([step(parts)[0] for _ in range(3)]) == pytest.approx(expected_loss, rel=1e-5)
    assert optimizer.iterations.numpy() == 3
    for found, expected in zip(model.get_weights(), reference.get_weights(), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_whole_mirrored_run(small_npz, tmp_path):
    recipe = tiny_recipe(small_npz, accumulation=2, epochs=8)
    metrics = cf.train(recipe, tmp_path, strategy="mirrored", verbose=False)
    record = json.loads((tmp_path / "recipe.json").read_text())["runtime"]
    assert (record["strategy"], record["replicas"]) == ("MirroredStrategy", 2)
    alone = cf.training.evaluate(cf.load(tmp_path), cf.data.load(small_npz).test)
    assert alone["loss"] == pytest.approx(metrics["loss"], rel=1e-4)
    assert metrics["top1"] > 0.25


def test_a_batch_must_divide_among_the_devices(mirrored):
    with pytest.raises(cf.UsageError, match="does not divide among 2 devices"):
        runtime.check_batch(6, 2, mirrored)


def test_several_gpus_are_mirrored(monkeypatch):
    assert runtime.make_strategy("auto", None).num_replicas_in_sync == 1
    over_cpus = runtime.make_strategy("mirrored", None)
    monkeypatch.setattr(tf.config, "list_logical_devices", lambda kind: ["GPU:0", "GPU:1"])
    assert runtime.make_strategy("auto", None) is over_cpus


def test_tpu_start_up_against_stand_ins(monkeypatch):
    calls = []
    monkeypatch.setattr(
        tf.distribute.cluster_resolver, "TPUClusterResolver", lambda tpu: f"<{tpu}>"
    )
    for owner, name in (
        (tf.config, "experimental_connect_to_cluster"),
        (tf.tpu.experimental, "initialize_tpu_system"),
        (tf.distribute, "TPUStrategy"),
    ):
        monkeypatch.setattr(owner, name, lambda found, name=name: calls.append(f"{name}{found}"))
    runtime.make_strategy("tpu", "pod")
    assert " ".join(calls) == (
        "experimental_connect_to_cluster<pod> initialize_tpu_system<pod> TPUStrategy<pod>"
    )


@pytest.fixture
def processor(monkeypatch):
    def pretend(*flags):
        monkeypatch.setattr(hardware, "cpu_flags", lambda: frozenset(flags))
        monkeypatch.setattr(hardware.platform, "machine", lambda: "x86_64")
        monkeypatch.setattr(os, "environ", {})

    return pretend


@pytest.mark.parametrize(
    ("flag", "batch", "users", "chosen"),
    [
        ("avx2", 2, None, "on"),
        ("avx2", 1, None, "off"),
        ("avx512f", 1, None, "on"),
        ("avx2", 8, "0", "off"),
    ],
)
def test_onednn_choice(flag, batch, users, chosen, processor):
    processor(flag)
    if users:
        os.environ[hardware.ONEDNN_VARIABLE] = users
    hardware.choose_onednn(batch)
    assert hardware.onednn_setting() == chosen


def test_training_on_single_images_in_the_trap_is_refused(processor):
    processor("avx2")
    os.environ[hardware.ONEDNN_VARIABLE] = "1"
    with pytest.raises(cf.UsageError, match="TF_ENABLE_ONEDNN_OPTS=0"):
        runtime.check_batch(4, 4, tf.distribute.get_strategy())


@pytest.mark.parametrize(
    ("flag", "family", "precision"),
    [
        ("avx512_bf16", "resnet", "mixed_bfloat16"),
        ("avx512_bf16", "mobilenet", "float32"),
        ("avx2", "resnet", "float32"),
    ],
)
def test_precision_choice(flag, family, precision, processor):
    model = build(family)
    processor(flag)
    assert runtime.choose_precision("auto", model, tf.distribute.get_strategy()) == precision


def test_set_precision_reaches_the_convolutions():
    model = build("resnet")
    runtime.set_precision(model, "mixed_bfloat16")
    function = tf.function(model).get_concrete_function(tf.zeros((2, 32, 32, 3)))
    dtypes = {op.outputs[0].dtype for op in function.graph.get_operations() if op.type == "Conv2D"}
    assert (dtypes, function.outputs[0].dtype) == ({tf.bfloat16}, tf.float32)
