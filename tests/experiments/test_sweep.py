import csv
import threading
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
from runs import snapshot

import keras_cnnfam as cf
from keras_cnnfam.cli import sweep as command
from keras_cnnfam.cli.flags import parse_lists
from keras_cnnfam.cli.main import main
from keras_cnnfam.experiments.sweeps.frontier import knee, pareto_front
from keras_cnnfam.experiments.sweeps.grids import PRESETS
from keras_cnnfam.experiments.sweeps.space import Space
from keras_cnnfam.graph.measuring import measure

# Millions of multiply-adds, or parameters, from the papers' tables and released models.
TABLES = {
    "squeezenet_squeeze_ratio": ("params", [1_248_424, 1_967_080, 3_404_392, 4_841_704, 6_279_016]),
    "squeezenet_bypass": ("params", [1_248_424, 1_248_424, 1_589_672]),
    "mobilenet_width_resolution": (
        "macs",
        [
            *(568.7, 418.1, 290.7, 186.4, 325.4, 239.3, 166.4, 106.8),
            *(149.5, 110.0, 76.5, 49.2, 41.0, 30.2, 21.1, 13.6),
        ],
    ),
}


def costs_of(preset, name):
    space = Space(preset, {}, None, {})
    return [measure(space.build(point, None), times=False)[name] for point in space.points]


def test_a_preset_is_counted_and_timed(tmp_path):
    rows = cf.sweep("mobilenet_thin_shallow", tmp_path)["rows"]
    assert [round(row["macs"] / 1e6, 1) for row in rows] == [325.4, 307.3]
    assert all(row["milliseconds"] > 0.1 for row in rows)


@pytest.mark.slow
@pytest.mark.parametrize("preset", TABLES)
def test_presets_give_the_papers_tables(preset):
    name, expected = TABLES[preset]
    found = costs_of(preset, name)
    assert [each if name == "params" else round(each / 1e6, 1) for each in found] == expected


@pytest.mark.slow
def test_resnexts_cardinalities_cost_about_the_same():
    assert costs_of("resnext_cardinality", "macs") == pytest.approx([4.2e9] * 5, rel=0.05)


def test_every_preset_names_real_arguments_and_is_in_the_help():
    for name in PRESETS:
        assert len(Space(name, {}, None, {}).points) > 1
        assert name in command.__doc__


def test_the_front_and_its_knee(rng):
    for _ in range(200):
        pairs = [tuple(pair) for pair in rng.integers(0, 8, (rng.integers(1, 10), 2))]
        unbeaten = {
            (cost, score)
            for cost, score in pairs
            if not any(c <= cost and s >= score and (c, s) != (cost, score) for c, s in pairs)
        }
        assert [pairs[index] for index in pareto_front(pairs)] == sorted(unbeaten)
        assert knee(pairs) in (None, *pareto_front(pairs)[1:-1])
        assert knee(pairs) == knee([(8 * cost + 3, score / 4) for cost, score in pairs])
    assert knee([(1, 80), (2, 84), (3, 86), (9, 86.1), (5, 70)]) == 2
    assert knee([(1, 1), (2, 2), (3, 3)]) is knee([(1, 1), (2, 1.1), (3, 3)]) is None


def test_grids_as_typed():
    assert parse_lists("--grid", ["a=1, 0.5,None", "b = (1,2),[3],x,", "a=true"]) == {
        "a": [1, 0.5, None, True],
        "b": [(1, 2), [3], "x"],
    }


@pytest.mark.slow
def test_shares_failures_and_a_growing_grid_on_a_users_model(small_npz, tmp_path):
    def build(width):
        steps = [keras.layers.Rescaling(1 / 255), keras.layers.Flatten(), keras.layers.Dense(width)]
        return keras.Sequential(
            [keras.Input((14, 14, 1)), *steps, keras.layers.Dense(10, "softmax")]
        )

    options = {"data": small_npz, "seeds": 2, "precision": "float32", "verbose": False}
    options["overrides"] = {"epochs": 4, "optimizer.lr": 0.02, "data.augmentation": "none"}
    grid = {"width": ["=1", 1, 16]}
    first = cf.sweep(build, tmp_path, grid=grid, share=(1, 2), **options)["rows"]
    assert [row["status"] for row in first] == ["failed", "waiting", "done"]
    (done,) = tmp_path.glob("points/width=16*")
    before = snapshot(done)
    results = cf.sweep(
        build, tmp_path, grid={"width": ["=1", 1, 16]}, budget="4000 params", **options
    )
    _, narrow, wide = results["rows"]
    assert snapshot(done) == before
    scores = [
        cf.training.evaluate(cf.load(run), cf.data.load(small_npz).test)["top1"]
        for run in done.glob("seed-*")
    ]
    assert wide["top1"] == pytest.approx(sum(scores) / 2)
    assert wide["top1"] > narrow["top1"] and wide["pareto"] and narrow["pareto"]
    assert [row["params"] for row in results["fit"]] == [3322, 217]
    with (tmp_path / "results.csv").open(encoding="utf-8-sig") as file:
        assert next(csv.DictReader(file))["width"] == "'=1"
    with pytest.raises(cf.UsageError, match="epochs was '4', is '5'"):
        cf.sweep(build, tmp_path, grid=grid, **options | {"overrides": {"epochs": 5}})


def test_workers_in_one_folder_divide_the_points_and_a_failure_is_tried_again(tmp_path):
    built, both_are_busy = [], threading.Barrier(2, timeout=60)

    def build(width):
        built.append(width)
        both_are_busy.wait()
        return keras.Sequential([keras.Input((2, 2, 1)), keras.layers.Conv2D(width, 1)])

    def sweep(target, widths):
        return cf.sweep(target, tmp_path, grid={"width": widths}, verbose=False)["rows"]

    with ThreadPoolExecutor() as pool:
        first, second = pool.map(sweep, [build] * 2, [[1, 2]] * 2)
    assert sorted(built) == [1, 2] and first == second
    assert [row["params"] for row in first] == [2, 4]

    both_are_busy.abort()
    assert sweep(build, [1, 3])[1]["error"] == "BrokenBarrierError:"
    both_are_busy = threading.Barrier(1)
    assert [row["status"] for row in sweep(build, [1, 3])] == ["done", "done"]
    assert built[2:] == [3, 3]


def test_the_command_says_what_fits(tmp_path, capsys):
    start = ["sweep", "resnet8", "--out", str(tmp_path), "--grid"]
    assert main([*start, "depth=8,9,14", "--budget", "0.5MB"]) == 0
    table, fitting = capsys.readouterr().out.split("largest first:")
    assert "6n+2" in table
    assert [line.split() for line in fitting.splitlines()[2:-1]] == [["8", "0.30"]]
    assert main([*start, "depth=8", "--budget", "1kB"]) == 0
    assert "None fits 1kB" in capsys.readouterr().out
    assert main([*start, "depth=9"]) == 1
    assert main([*start, "dept=8"]) == 2
    assert "Did you mean 'depth'" in capsys.readouterr().err


def test_points_are_ranked_on_held_out_images_and_never_on_the_test_set(tmp_path):
    """The test labels are the wrong way round, so learning nothing scores best there."""
    labels = np.arange(60) % 2
    noise = np.random.default_rng(0).integers(0, 20, (2, 60, 8, 8))
    train, test = (235 * labels[:, None, None] + noise).astype("uint8")
    np.savez(tmp_path / "x.npz", x_train=train, y_train=labels, x_test=test, y_test=1 - labels)

    def build():
        steps = [keras.layers.Rescaling(1 / 128, -1), keras.layers.Flatten()]
        head = keras.layers.Dense(2, "softmax", kernel_initializer="zeros")
        model = keras.Sequential([keras.Input((8, 8, 1)), *steps, head])
        head.bias.assign([0.5, 0])
        return model

    options = {"data": tmp_path / "x.npz", "recipe": "resnet20_cifar10", "verbose": False}
    options |= {"grid": {"optimizer.lr": [1e-9, 0.1]}, "budget": "1MB"}
    settings = {"epochs": 3, "data.augmentation": "none", "data.holdout": 0}
    with pytest.warns(UserWarning, match="not ranked"):
        assert cf.sweep(build, tmp_path / "a", overrides=settings, **options)["best"] is None
    del settings["data.holdout"]
    assert not cf.get_recipe(options["recipe"]).data.holdout
    results = cf.sweep(build, tmp_path / "b", overrides=settings, **options)
    assert [(r["val_top1"], r["top1"], r["pareto"]) for r in results["rows"]] == [
        (0.5, 0.5, False),
        (1, 0, True),
    ]
    assert results["best"]["optimizer.lr"] == 0.1
