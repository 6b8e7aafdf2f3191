"""Programs and files from release 0.1.0 keep working. Never write its record again."""

import json
import shutil

import numpy as np
import pytest
import release
from runs import assert_same_weights, untimed
from support import ROOT, infer

import keras_cnnfam as cf

STORED = ROOT / "tests/stored/0.1.0"
SURFACE = json.loads((STORED / "surface.json").read_text())
QUICK_VARIANTS = ("resnet20", "resnet18", "squeezenet_simple_bypass", "mobilenet_025", "lenet5")


def read(path):
    return json.loads(path.read_text())


def test_every_name_takes_its_arguments_with_their_defaults():
    now = release.public_names()
    for name, before in SURFACE["names"].items():
        # A correction: at this momentum, a short `fit()` gave a model that tested at chance.
        before = [[*x[:2], "0.9" if x[::2] == ["bn_momentum", "0.9997"] else x[2]] for x in before]
        positional = [each for each in before if each[1].startswith("POSITIONAL")]
        assert now[name][: len(positional)] == positional, name
        assert not [each for each in before if each not in now[name]], name
        added = [each for each in now[name] if each not in before]
        assert not [each for each in added if each[2] == "(required)" and "VAR" not in each[1]], (
            name
        )


def test_every_flag_weight_and_recipe_is_there():
    flags = release.flags()
    assert not {
        name: set(old) for name, old in SURFACE["flags"].items() if set(old) - {*flags[name]}
    }
    assert set(SURFACE["weights"]) <= set(cf.list_weights())
    for name, expected in SURFACE["recipes"].items():
        settings = cf.get_recipe(name).settings()
        kept = [k for k in settings if k in SURFACE["recipe_keys"] or k.startswith("model_args.")]
        assert release.digest({key: settings[key] for key in kept}) == expected, name


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(n, marks=[] if n in QUICK_VARIANTS else pytest.mark.slow)
        for n in SURFACE["layers"]
    ],
)
def test_layers_keep_their_names_and_shapes(name):
    assert release.layers_of(name) == SURFACE["layers"][name]


def assert_same_run(found, metrics, name):
    # Other processors round differently, and Adam magnifies that.
    assert_same_weights(found, STORED / name, atol=2e-4)
    assert untimed(found) == [pytest.approx(row, rel=1e-3) for row in untimed(STORED / name)]
    for key, value in read(STORED / name / "metrics.json").items():
        expected = pytest.approx(value, rel=1e-3, abs=1e-5) if isinstance(value, float) else value
        assert metrics[key] == expected or key == "training_seconds", key


@pytest.mark.slow
@pytest.mark.parametrize("name", release.RUNS)
def test_a_seeded_run_gives_the_same_weights(name, tmp_path):
    assert_same_run(tmp_path, release.RUNS[name](STORED, tmp_path), name)


@pytest.mark.parametrize("name", release.RUNS)
def test_a_finished_run_is_left_alone_and_an_unfinished_one_resumes(name, tmp_path):
    folder = shutil.copytree(STORED / name, tmp_path / "run")
    assert release.RUNS[name](STORED, folder) == read(STORED / name / "metrics.json")
    for file in ("metrics.json", "model.keras", "history.csv"):
        (folder / file).unlink()
    metrics = release.RUNS[name](STORED, folder)
    assert_same_run(folder, metrics, name)
    first_epochs = [
        (each / "history.csv").read_text().split()[1] for each in (folder, STORED / name)
    ]
    assert first_epochs[0] == first_epochs[1]  # to its seconds, so it was not trained again


def test_compression_gives_the_same_model_and_takes_up_its_folder(tmp_path):
    release.compress_run(STORED, tmp_path / "new")
    # Another processor rounds otherwise, and Adam makes a whole step of that.
    assert_same_weights(tmp_path / "new", STORED / "compressed", atol=2e-3)
    folder = shutil.copytree(STORED / "compressed", tmp_path / "old")
    assert release.compress_run(STORED, folder) == read(STORED / "compressed/results.json")


def test_a_sweep_takes_up_its_folder(tmp_path):
    (row,) = release.sweep_run(STORED, shutil.copytree(STORED / "sweep", tmp_path / "old"))["rows"]
    assert read(STORED / "sweep/results.json")["rows"][0].items() <= row.items()


def test_an_evaluation_has_the_same_figures_and_tables(tmp_path):
    cf.evaluate(STORED / "teacher.keras", STORED / "data.npz", out=tmp_path)
    found, expected = (read(each / "evaluation.json") for each in (tmp_path, STORED / "evaluation"))
    assert found.keys() == expected.keys()
    for key in ("format_version", "top1", "loss", "calibration_error", "images"):
        assert found[key] == pytest.approx(expected[key], rel=1e-4)
    for name in ("classes.csv", "confusion.csv"):
        assert (tmp_path / name).read_bytes() == (STORED / "evaluation" / name).read_bytes()


def test_a_file_that_names_our_classes_opens_with_its_optimiser():
    model = cf.load(STORED / "compiled.keras")
    assert isinstance(model.optimizer, cf.training.SGD)
    assert int(model.optimizer.iterations) == 3
    found = infer(model, np.load(STORED / "data.npz")["x_test"])
    np.testing.assert_allclose(found, np.load(STORED / "compiled_outputs.npy"), atol=1e-5)
