"""The same model however a batch is spread: in `TrainStep`, in a run, and in a user's `fit()`."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf
from runs import assert_same_weights, untimed
from support import pixels, tiny_recipe

import keras_cnnfam as cf
from keras_cnnfam.graph.precision import set_precision
from keras_cnnfam.layers.batch_norm import BatchNormalization
from keras_cnnfam.training import SGD, TrainStep

pytestmark = pytest.mark.usefixtures("without_exports")

LOSS = keras.losses.CategoricalCrossentropy(from_logits=True)


@pytest.fixture
def strategies(mirrored):
    return {1: tf.distribute.get_strategy(), 2: mirrored}


def network(*middle):
    keras.utils.set_random_seed(0)
    first = keras.layers.Conv2D(4, 3, activation="tanh", kernel_regularizer="l2")
    layers = [first, *middle, keras.layers.Flatten(), keras.layers.Dense(4)]
    return keras.Sequential([keras.Input((4, 4, 3)), *layers])


def batches(count):
    examples = pixels(count, 4, 4, 3) / 255, np.eye(4, dtype="float32")[np.arange(count) % 4]
    return tf.data.Dataset.from_tensor_slices(examples).batch(8, drop_remainder=count % 8 == 0)


def stock(count, *middle, **options):
    model = network(*middle)
    model.compile(keras.optimizers.SGD(0.1, 0.9, **options), LOSS, metrics=["accuracy"])
    return model, model.fit(batches(count), shuffle=False, verbose=0).history


@pytest.mark.parametrize(
    ("replicas", "accumulation", "per_call", "options"),
    [
        (1, 2, 1, {}),
        (1, 1, 3, {"global_clipnorm": 0.05, "xla": True}),
        (2, 1, 3, {"global_clipnorm": 0.05}),
        (2, 1, 1, {"global_clipnorm": 0.05, "kind": keras.optimizers.SGD}),
        (2, 2, 3, {"use_ema": True, "ema_momentum": 0.5, "xla": True}),
    ],
)
def test_any_division_of_the_batch_equals_stock_keras(
    replicas, accumulation, per_call, options, strategies
):
    options = dict(options)
    xla, kind = options.pop("xla", False), options.pop("kind", SGD)
    reference, logs = stock(64, **options)
    with strategies[replicas].scope():
        model, optimizer = network(), kind(0.1, 0.9, **options)
        step = TrainStep(model, optimizer, accumulation=accumulation, xla=xla)
    feed = step.feed(batches(64))
    rows = [row for done in range(0, 8, per_call) for row in step(feed, min(per_call, 8 - done))]
    assert optimizer.iterations.numpy() == len(rows) == 8
    for name in ("loss", "accuracy"):
        assert np.mean([row[name] for row in rows]) == pytest.approx(logs[name][0], rel=1e-5)
    optimizer.finalize_variable_values(model.trainable_weights)
    assert_same_weights(model, reference, atol=1e-5)


@pytest.mark.parametrize(("count", "accumulation"), [(9, 1), (9, 2), (13, 2)])
def test_a_short_last_batch_is_exact(count, accumulation, mirrored):
    reference, logs = stock(count)
    with mirrored.scope():
        model = network()
        step = TrainStep(model, SGD(0.1), accumulation=accumulation)
    rows = step(step.feed(batches(count)), 2)
    for name in ("loss", "accuracy"):
        mean = np.average([row[name] for row in rows], weights=[8, count - 8])
        assert mean == pytest.approx(logs[name][0], rel=1e-5)
    assert_same_weights(model, reference, atol=1e-5)


def on_each_replica(variable, strategy):
    return [each.numpy() for each in strategy.experimental_local_results(variable.value)]


@pytest.mark.parametrize(
    ("loop", "kind"), [("step", keras.layers.BatchNormalization), ("fit", BatchNormalization)]
)
def test_an_empty_replica_leaves_bn_finite(loop, kind, mirrored):
    with mirrored.scope():
        # No convolution: in stock fit(), oneDNN's fails on an empty batch.
        layers = [
            norm := kind(momentum=0.5),
            keras.layers.GlobalAveragePooling2D(),
            keras.layers.Dense(4),
        ]
        model = keras.Sequential([keras.Input((4, 4, 3)), *layers])
        model.compile(SGD(0.1), LOSS)
    if loop == "fit":
        model.fit(batches(9), shuffle=False, verbose=0)
    else:
        step = TrainStep(model, model.optimizer)
        step(step.feed(batches(9)), 2)
        np.testing.assert_array_equal(*on_each_replica(norm.moving_mean, mirrored))
    assert norm.moving_mean.numpy().any()
    assert all(np.isfinite(on_each_replica(w, mirrored)).all() for w in model.weights)


@pytest.mark.slow
def test_synchronised_bn_and_clipping_in_fit_equal_one_device(mirrored):
    reference, _ = stock(64, keras.layers.BatchNormalization(), global_clipnorm=0.1)
    with mirrored.scope():
        model = network(BatchNormalization())
        cf.training.synchronize_batch_norm(model)
        model.compile(SGD(0.1, global_clipnorm=0.1), LOSS)
    model.fit(batches(64), shuffle=False, verbose=0)
    assert_same_weights(model, reference, atol=1e-5)
    with pytest.raises(cf.UsageError, match="XLA cannot"):
        TrainStep(model, model.optimizer, xla=True)


@pytest.mark.parametrize("loop", ["step", "fit", "fit without the callback"])
def test_replicas_draw_their_own_dropout_masks(loop, mirrored):
    """Of two like images, a weight learns from neither, one or both. One takes unlike masks."""
    with mirrored.scope():
        dense = keras.layers.Dense(2, kernel_initializer="zeros")
        model = keras.Sequential([keras.Input((64,)), keras.layers.Dropout(0.5), dense])
        model.compile(SGD(1.0), LOSS)
    batch = tf.data.Dataset.from_tensors((tf.ones((2, 64)), tf.one_hot([0, 0], 2)))
    if loop == "step":
        step = TrainStep(model, model.optimizer)
        step(step.feed(batch))
    else:
        callbacks = [cf.training.DistinctDropout()] if loop == "fit" else []
        model.fit(batch, shuffle=False, callbacks=callbacks, verbose=0)
    expected = {0, 1} if "without" in loop else {0, 0.5, 1}
    assert set(dense.kernel.numpy()[:, 0].round(4)) == expected


def test_float16_scales_the_loss_and_all_replicas_skip_an_overflow(mirrored):
    reference, _ = stock(16, global_clipnorm=0.1)
    with mirrored.scope():
        model = network()
        set_precision(model, "mixed_float16")
        step = TrainStep(model, SGD(0.1, global_clipnorm=0.1), accumulation=2)
    step(step.feed(batches(16)), 2)
    assert_same_weights(model, reference, atol=2e-4)

    before, (scale, _) = model.get_weights(), step.scaling_variables
    images, targets = next(iter(batches(8)))
    on_the_second_replica = targets * np.repeat([1, 1e9], 4)[:, None]
    step(step.feed(tf.data.Dataset.from_tensors((images, on_the_second_replica))))
    assert on_each_replica(scale, mirrored) == [2**14] * 2
    for weight, expected in zip(model.weights, before, strict=True):
        np.testing.assert_array_equal(on_each_replica(weight, mirrored), [expected] * 2)


@pytest.mark.slow
def test_a_run_on_two_replicas_equals_one(small_npz, tmp_path):
    recipe = tiny_recipe(
        small_npz, steps=8, synchronized_bn=True, accumulation=2, optimizer__lr=0.02, keep="last"
    )
    one, two, options = tmp_path / "1", tmp_path / "2", {"precision": "float32", "verbose": False}
    expected = cf.train(recipe, one, **options)
    metrics = cf.train(recipe, two, strategy="mirrored", steps_per_call=3, **options)
    record = json.loads((two / "recipe.json").read_text())["runtime"]
    assert (record["strategy"], record["replicas"]) == ("MirroredStrategy", 2)
    assert_same_weights(one, two, atol=3e-5)
    # The 33 test images leave a replica's last batch empty.
    assert (metrics["top1"], metrics["loss"]) == pytest.approx(
        (expected["top1"], expected["loss"]), rel=1e-5
    )
    for found, row in zip(untimed(two), untimed(one), strict=True):
        assert found == pytest.approx(row, rel=1e-5)
