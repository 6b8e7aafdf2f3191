import json

import keras
import numpy as np
import pytest
from runs import history
from support import build, infer, randomize_statistics

import keras_cnnfam as cf
from keras_cnnfam.cli.main import main
from keras_cnnfam.experiments.studies.depth import verdict
from keras_cnnfam.experiments.studies.reuse import reuse_maps

TINY = {"data.image_size": 14, "batch_size": 20, "epochs": 1}


@pytest.mark.parametrize(
    ("deep", "expected"),
    [
        ((0.15, 0.25), "degradation"),
        ((0.02, 0.25), "overfitting"),
        ((0.05, 0.15), "neither"),
        ((0.101, 0.205), "neither"),
    ],
)
def test_verdicts(deep, expected):
    rows = [{"training_error": a, "test_error": b} for a, b in ((0.1, 0.2), deep)]
    assert verdict(rows, 50_000, 10_000) == expected


@pytest.mark.slow
def test_twins_at_two_depths(small_npz, tmp_path):
    results = cf.studies.degradation(
        small_npz, tmp_path, depths=(8, 14), overrides=TINY | {"epochs": 2}
    )
    assert [(row["network"], row["depth"]) for row in results["rows"]] == [
        (twin, depth) for twin in ("plain", "residual") for depth in (8, 14)
    ]
    (run,) = tmp_path.glob("points/depth=14_shortcut=none*/seed-0")
    assert results["rows"][1]["training_error"] == 1 - history(run)[-1]["accuracy"]
    assert not any(isinstance(layer, keras.layers.Add) for layer in cf.load(run).layers)
    assert [len(curve["gradients_at_end"]) for curve in results["curves"]] == [7, 13] * 2
    assert set(results["verdicts"].values()) <= {"degradation", "overfitting", "neither"}


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "count", "depth"), [("shortcuts", 7, 8), ("orderings", 5, 14)])
def test_every_ablation_trains(kind, count, depth, small_npz, tmp_path):
    # With one unit a stage, every pre-activation feeds both paths, and so equals an ending.
    rows = cf.studies.ablations(kind, small_npz, tmp_path, depth=depth, overrides=TINY)["rows"]
    assert [row["status"] for row in rows] == ["done"] * count
    assert rows[0]["published_error"] == pytest.approx(0.0661)
    losses = {json.loads(path.read_text())["loss"] for path in tmp_path.rglob("metrics.json")}
    assert len(losses) == count


@pytest.mark.slow
def test_ablations_of_the_users_own_network(small_npz, tmp_path):
    asked = set()

    def mine(depth, variant):
        asked.add((depth, variant))
        steps = [keras.layers.Flatten(), keras.layers.Dense(10, "softmax")]
        return keras.Sequential([keras.Input((14, 14, 1)), *steps])

    overrides = {"batch_size": 20, "epochs": 1}
    rows = cf.studies.ablations(
        "orderings", small_npz, tmp_path, model=mine, depth=9, overrides=overrides
    )["rows"]
    assert (
        asked == {(9, row["variant"]) for row in rows if row["status"] == "done"}
        and len(asked) == 5
    )


def test_responses_are_after_bn_and_before_the_relu(small_npz, tmp_path):
    model = randomize_statistics(build("resnet", input_shape=(14, 14, 1)))
    rows = cf.studies.responses({"$_$": model}, small_npz, tmp_path)["rows"]
    outputs = [model.get_layer(row["layer"].replace("_conv", "_bn")).output for row in rows]
    expected = infer(keras.Model(model.input, outputs), np.load(small_npz)["x_test"])
    assert len(rows) == 7
    assert [row["std"] for row in rows] == pytest.approx([x.std() for x in expected], rel=1e-4)
    by_rank = [row["std"] for row in sorted(rows, key=lambda row: row["rank"])]
    assert by_rank == sorted(by_rank, reverse=True)


def test_reuse_finds_each_sources_channels(tmp_path, capsys):
    model = build("densenet")  # two layers a block, of 12 channels, after a stem of 24
    for name in ("block1_layer2_1x1_conv", "transition1_1x1_conv"):
        kernel = model.get_layer(name).kernel
        sources = np.repeat([1.0, -2, 3], [24, 12, 12])[: kernel.shape[2], None]
        kernel.assign(np.broadcast_to(sources, kernel.shape))
    maps = reuse_maps(model)
    assert [each.shape for each in maps.values()] == [(3, 3)] * 3
    np.testing.assert_array_equal(maps["block1"][:, 1:], [[1, 1], [2, 2], [np.nan, 3]])

    cf.save(model, tmp_path / "m.keras")
    command = ["study", "reuse", str(tmp_path / "m.keras"), "--out", str(tmp_path / "out")]
    assert main(command) == 0
    assert len(json.loads((tmp_path / "out/results.json").read_text())["rows"]) == 18
    assert main([*command, "--depths", "8"]) == 2
    assert "takes no --depths" in capsys.readouterr().err


def test_gates_that_read_the_class_are_told_from_those_that_do_not(tmp_path, rng):
    labels = np.arange(200) % 2
    colours = np.stack([rng.uniform(0, 255, 200), 60 + 120 * labels, np.zeros(200)], 1)
    images = np.tile(colours[:, None, None], (1, 4, 4, 1)).astype("uint8")
    x = pixels = keras.Input((4, 4, 3))
    pooled = keras.layers.GlobalAveragePooling2D(keepdims=True)(pixels)
    for name, channel in (("early", 0), ("late", 1)):
        gate = keras.layers.Dense(3, "sigmoid")
        x = keras.layers.Multiply(name=name)([x, gate(pooled)])
        gate.set_weights([np.eye(3)[[channel] * 3].T / 60, np.full(3, -2.0)])
    data = {"x_train": images[:4], "y_train": labels[:4], "x_test": images, "y_test": labels}
    done = cf.studies.excitations(keras.Model(pixels, x), data, tmp_path / "a")
    early, late = done["rows"]
    assert early["class_share"] < 0.03 and late["class_share"] == pytest.approx(1)
    assert np.array(done["means"]["late"])[:, 0] == pytest.approx([0.2689, 0.7311], abs=1e-3)
    assert late["class_spread"] == pytest.approx(0.231, abs=0.002)

    ours = keras.Sequential(
        [keras.Input((4, 4, 3)), cf.layers.ResidualBlock(4, reduction=2, name="b")]
    )
    assert len(cf.studies.excitations(ours, data, tmp_path / "b")["rows"]) == 1
    with pytest.raises(cf.UsageError, match="no squeeze"):
        cf.studies.excitations(keras.Model(pixels, pooled), data, tmp_path / "c")
