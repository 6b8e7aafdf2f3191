"""Optimisers and schedules against hand calculations."""

import math

import keras
import numpy as np
import pytest
from support import build, pixels

import keras_cnnfam as cf
from keras_cnnfam.training import SGD, RMSprop, StepDecay, WarmUp, make_callbacks, make_optimizer


def path_of(optimizer, gradients):
    weight, values = keras.Variable([1.0]), []
    for gradient in gradients:
        optimizer.apply([keras.ops.array([gradient])], [weight])
        values.append(float(weight[0]))
    return values


# With decay 0.5 and a gradient of 1.5, the first full gradient is 2. The rate is 0.1, then 0.01.
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"style": "caffe"}, [0.8, 0.8 - (0.9 * 0.2 + 0.01 * 1.9)]),
        ({"style": "torch"}, [0.8, 0.8 - 0.01 * (0.9 * 2 + 1.9)]),
        ({"style": "caffe", "nesterov": True}, [0.62, 0.62 - 0.0181 - 0.9 * (0.18 + 0.0181)]),
        ({"style": "torch", "nesterov": True}, [0.62, 0.62 - 0.01 * (1.81 + 0.9 * (1.8 + 1.81))]),
    ],
)
def test_sgd_by_hand(options, expected):
    optimizer = SGD(StepDecay(0.1, [1]), 0.9, coupled_decay=0.5, **options)
    assert path_of(optimizer, [1.5, 1.5]) == pytest.approx(expected)


def test_rmsprop_by_hand():
    first = 0.1 * 2 / math.sqrt(0.9 + 0.4 + 1)
    gradient = 1.5 + 0.5 * (1 - first)
    second = 0.9 * first + 0.1 * gradient / math.sqrt(0.9 * 1.3 + 0.1 * gradient**2 + 1)
    optimizer = RMSprop(0.1, coupled_decay=0.5)
    assert path_of(optimizer, [1.5, 1.5]) == pytest.approx([1 - first, 1 - first - second])


def test_the_private_keras_method_that_we_rely_on():
    optimizer, variables = SGD(), [keras.Variable([1.0]), keras.Variable([2.0])]
    optimizer.build(variables)
    assert optimizer._get_variable_index(variables[1].value) == 1


def test_coupled_decay_equals_an_l2_penalty_in_a_mirrored_fit(mirrored, rng):
    x, y = rng.normal(size=(2, 16, 3)).astype("float32")

    def fit(penalty, make):
        keras.utils.set_random_seed(0)
        model = keras.Sequential(
            [keras.Input((3,)), keras.layers.Dense(3, kernel_regularizer=penalty)]
        )
        model.compile(make(model), "mse")
        model.fit(x, y, batch_size=4, epochs=2, shuffle=False, verbose=0)
        return np.vstack(model.get_weights())

    def coupled(model):
        return SGD(0.1, coupled_decay=0.3, decayed=cf.training.select_weights(model, ["dense"]))

    expected = fit(keras.regularizers.L2(0.15), lambda model: keras.optimizers.SGD(0.1, 0.9))
    with mirrored.scope():
        np.testing.assert_allclose(fit(None, coupled), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("recipe", "family", "is_decayed"),
    [
        ("resnet20_cifar10", "resnet", lambda path: path.endswith("conv/kernel")),
        ("densenet_40_12_cifar10", "densenet", lambda path: True),
        ("squeezenet_imagenet", "squeezenet", lambda path: True),
        (
            "mobilenet_imagenet",
            "mobilenet",
            lambda path: "kernel" in path and "depthwise" not in path,
        ),
    ],
)
def test_each_paper_decays_its_own_variables(recipe, family, is_decayed):
    model = build(family, classes=2)
    weights = model.trainable_weights
    for weight in weights:
        weight.assign(np.ones(weight.shape))
    optimizer = make_optimizer(cf.get_recipe(recipe), model, 100)
    optimizer.apply([keras.ops.zeros(weight.shape) for weight in weights], weights)
    assert [w.numpy().max() < 1 for w in weights] == [is_decayed(w.path) for w in weights]


def test_decay_that_would_silently_do_something_else_is_refused():
    with pytest.raises(ValueError, match="coupled_decay"):
        SGD(weight_decay=1e-4)
    with pytest.raises(ValueError, match="names no weight"):
        SGD(coupled_decay=1e-4, decayed=["stem_conv"]).build(build("resnet").trainable_weights)


@pytest.mark.parametrize(
    ("recipe", "overrides", "rates"),
    [
        ("resnet20_cifar10", {}, {0: 0.1, 31_999: 0.1, 32_000: 0.01, 47_999: 0.01, 48_000: 0.001}),
        ("resnet110_cifar10", {}, {0: 0.01, 399: 0.01, 400: 0.1, 31_999: 0.1, 32_000: 0.01}),
        ("resnet20_cifar10", {"epochs": 4}, {199: 0.1, 200: 0.01, 300: 0.001}),
        ("densenet_40_12_cifar10", {}, {14_999: 0.1, 15_000: 0.01, 22_500: 0.001}),
        ("densenet121_imagenet", {}, {2_999: 0.1, 3_000: 0.01, 5_999: 0.01, 6_000: 0.001}),
        ("squeezenet_imagenet", {}, {0: 0.04, 85_000: 0.02, 127_500: 0.01, 170_000: 0}),
        ("mobilenet_imagenet", {}, {199: 0.045, 200: 0.045 * 0.94, 650: 0.045 * 0.94**3}),
        (
            "quickstart",
            {"epochs": 10, "optimizer.lr": 1, "schedule.warmup_fraction": 0.2},
            {0: 0.005, 99: 0.5, 199: 1, 200: 1, 600: 0.5, 1000: 0},
        ),
        (
            "quickstart",
            {
                "epochs": 10,
                "optimizer.lr": 1,
                "schedule.name": "cosine",
                "schedule.warmup_steps": 100,
            },
            {49: 0.5, 100: 1, 400: 0.75, 550: 0.5, 1000: 0},
        ),
    ],
)
def test_schedules_by_hand(recipe, overrides, rates):
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    optimizer = make_optimizer(cf.get_recipe(recipe, overrides), model, steps_per_epoch=100)
    for step, rate in rates.items():
        optimizer.iterations.assign(step)
        assert float(optimizer.learning_rate) == pytest.approx(rate, rel=1e-5, abs=1e-8), step


def test_plateau_drops_by_hand():
    recipe = cf.get_recipe("resnet18_imagenet", {"schedule.patience": 2, "schedule.max_drops": 2})
    model = build("resnet")
    model.compile(make_optimizer(recipe, model, 10))
    callbacks = keras.callbacks.CallbackList(make_callbacks(recipe), model=model)
    callbacks.on_train_begin()
    rates = []
    for epoch, accuracy in enumerate([0.3, 0.4, 0.4, 0.35, 0.5, 0.5, 0.5, 0.5, 0.5]):
        callbacks.on_epoch_end(epoch, {"val_accuracy": accuracy})
        rates.append(float(model.optimizer.learning_rate))
    assert rates == pytest.approx([0.1] * 3 + [0.01] * 3 + [0.001] * 3)


def test_a_compiled_model_trains_on_after_a_reload(tmp_path):
    model, batch = build("resnet"), (pixels(4, 32, 32, 3), np.arange(4))
    decayed = cf.training.select_weights(model, ["conv"])
    schedule = WarmUp(StepDecay(0.1, [1]), 1, 0.05)
    optimizer = SGD(schedule, nesterov=True, coupled_decay=0.1, decayed=decayed, style="torch")
    model.compile(optimizer, "sparse_categorical_crossentropy")
    model.train_on_batch(*batch)
    model.save(tmp_path / "m.keras")
    reloaded = cf.load(tmp_path / "m.keras")
    for each in (model, reloaded):
        each.train_on_batch(*batch)
    for mine, theirs in zip(model.get_weights(), reloaded.get_weights(), strict=True):
        np.testing.assert_allclose(mine, theirs, atol=1e-6)


def test_a_first_cycle_falls_to_zero_and_a_second_one_starts():
    settings = {"epochs": 4, "schedule.name": "cosine", "schedule.first_cycle": 1}
    settings |= {"schedule.warmup_fraction": 0, "optimizer.lr": 1.0}
    optimizer = make_optimizer(cf.get_recipe("quickstart", settings), build("resnet"), 10)
    stored = type(optimizer).from_config(optimizer.get_config())
    for each in (optimizer, stored):
        rates = []
        for step in (0, 5, 10, 25, 40):
            each.iterations.assign(step)
            rates.append(float(each.learning_rate))
        assert rates == pytest.approx([1, 0.5, 1, 0.5, 0], abs=1e-6)
