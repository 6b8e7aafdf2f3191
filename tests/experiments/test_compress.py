import json
from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf
from runs import assert_same_weights, snapshot
from support import tiny_recipe, write_colours

import keras_cnnfam as cf
from keras_cnnfam._support.quantities import parse_budget, parse_bytes
from keras_cnnfam.cli.main import main
from keras_cnnfam.experiments.compression.kernels import kernel_variables
from keras_cnnfam.experiments.compression.retraining import HeldWeights
from keras_cnnfam.formats.card import Card, View, attach_card


@pytest.fixture(scope="module")
def own(small_npz):
    """A user's model, trained in their own code."""
    keras.utils.set_random_seed(0)
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input((14, 14, 1)),
            layers.Rescaling(1 / 255),
            layers.Conv2D(8, 3, 2, activation="relu", name="conv"),
            layers.BatchNormalization(momentum=0.95, name="norm"),
            layers.Flatten(),
            layers.Dense(64, "relu", name="hidden"),
            layers.Dense(10, "softmax", name="head"),
        ]
    )
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy")
    arrays = np.load(small_npz)
    model.fit(arrays["x_train"], arrays["y_train"], 10, 15, verbose=0)
    return model


def kernels(model):
    return {name: variable.numpy() for name, variable in kernel_variables(model).items()}


def test_every_stage_on_a_users_model_and_resuming(own, small_npz, tmp_path):
    before = kernels(own)
    options = {"sparsity": {"*": 0.8, "conv": 0}, "bits": {"*": 3, "he?d": 32}, "data": small_npz}
    options |= {"precision": "float32", "overrides": {"batch_size": 16}, "verbose": False}
    options |= {"max_drop": 1}
    results = cf.compress(own, tmp_path, **options)
    rows = {row["stage"]: row for row in results["rows"]}
    assert list(rows) == ["original", "pruned", "retrained", "shared", "tuned", "coded"]
    assert results["bytes"] == (tmp_path / "model.cnnz").stat().st_size < rows["tuned"]["bytes"]
    assert results["ratio"] == pytest.approx(4 * cf.cost(own).params / results["bytes"])
    assert results["ratio"] > 7  # The digests of 100 images take 3 kB of it.

    model, retrained = cf.load(tmp_path), kernels(cf.load(tmp_path / "prune"))
    found, test = kernels(model), cf.data.load(small_npz).test
    assert rows["coded"]["top1"] == cf.training.evaluate(model, test)["top1"] > 0.45
    assert [len(np.unique(kernel)) <= 8 for kernel in found.values()] == [True, True, False]
    assert found["conv"].all() and model.get_layer("norm").momentum == 0.95
    assert np.mean(np.append(found["hidden"], found["head"]) == 0) == pytest.approx(0.8, abs=1e-3)
    for name in before:
        np.testing.assert_array_equal(found[name] == 0, retrained[name] == 0)
        np.testing.assert_array_equal(kernels(own)[name], before[name])
        assert not np.isin(retrained[name][retrained[name] != 0], before[name]).all()
    assert_same_weights(model, tmp_path / "share", atol=1e-6)

    finished = snapshot(tmp_path / "prune")
    for name in ("model.cnnz", "share/metrics.json"):
        (tmp_path / name).unlink()
    assert [row["top1"] for row in cf.compress(own, tmp_path, **options)["rows"]] == [
        row["top1"] for row in results["rows"]
    ]
    assert_same_weights(model, tmp_path)
    assert snapshot(tmp_path / "prune") == finished
    with pytest.raises(cf.UsageError, match="prune_epochs was 3, is 4"):
        cf.compress(own, tmp_path, prune_epochs=4, **options)


def test_a_centroid_gets_the_sum_of_its_members_gradients_and_a_zero_none(small_npz):
    head = keras.layers.Dense(2, use_bias=False, name="d")
    model = keras.Sequential([keras.Input((1, 1, 2)), head])
    model.set_weights([np.array([[1.0, 0], [1, 2]])])
    task = HeldWeights(cf.tasks.Classification(), model, ["d"])
    data = cf.data.load(small_npz)
    task.start(
        tiny_recipe("", data__image_size=1), replace(data, train=replace(data.train, channels=2))
    )
    (found,) = task.adjust_gradients([tf.constant([[1.0, 2], [4, 8]])], task.build_model().weights)
    np.testing.assert_array_equal(found, [[5, 0], [5, 8]])


def test_a_budget_is_met_closely_or_refused(own, tmp_path):
    for budget in (6_000, "12 kB"):
        size = cf.compress(own, tmp_path / str(budget), budget=budget)["bytes"]
        assert 0.8 * parse_bytes(budget) < size <= parse_bytes(budget)
    with pytest.raises(cf.UsageError, match="1,000 bytes are too few"):
        cf.compress(own, tmp_path / "none", budget="1kB")
    assert not (tmp_path / "none").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sparsity": 50}, "a fraction"),
        ({"sparsity": {"hiden": 0.5}}, "Did you mean 'hidden'"),
        ({"bits": 16}, "from 2 to 8"),
        ({"bits": 4, "budget": 9000}, "not both"),
        ({"budget": "3ms"}, "is a size"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(options, message, own, tmp_path):
    with pytest.raises(cf.UsageError, match=message):
        cf.compress(own, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_budgets_as_users_type_them(rng):
    units = {" MB": ("megabytes", 1), "KiB": ("megabytes", 1024e-6), "M params": ("params", 1e6)}
    units |= {"GMACs": ("macs", 1e9), " ms": ("milliseconds", 1), "k parameters": ("params", 1e3)}
    for unit, (measure, factor) in units.items():
        for number in rng.integers(1, 10**7, 10):
            for text in (f"{number}", f"{number:,}", f" {number:_}.0"):
                assert parse_budget(text + unit) == (measure, pytest.approx(number * factor))
    for text in ("0,5MB", "0,500MB", "5", "5M", "-1MB", "MB", "nanMB"):
        with pytest.raises(cf.UsageError, match="a number and a unit"):
            parse_budget(text)


@pytest.mark.slow
def test_the_commands_open_the_file(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photos = write_colours(tmp_path / "photos", dict.fromkeys(("r", "g", "b"), 12))
    layers = [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(3, "softmax", name="head")]
    model = keras.Sequential([keras.Input((16, 16, 3)), *layers])
    model.set_weights([np.eye(3) / 20, np.zeros(3)])
    attach_card(model, Card(View(16), ("r", "g", "b")))  # not the folders' order
    cf.save(model, "m.keras")
    flags = "--sparsity 0 --bits head=4 --nohuffman --precision float32"
    assert main(f"compress m.keras --out photos/small --data photos {flags}".split()) == 0
    assert "saves storage" in capsys.readouterr().out
    rows = json.loads((photos / "small/results.json").read_text())["rows"]
    assert [(row["stage"], row["top1"]) for row in rows[1:]] == [
        ("shared", 1),
        ("tuned", 1),
        ("coded", 1),
    ]
    assert main(["predict", "photos/small/model.cnnz", "photos/g/0.jpg", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["labels"][0] == "g"
    assert main(["export", "photos/small", "--out", "m.tflite"]) == 0
    assert cf.data.load(photos).class_names == ("b", "g", "r")
