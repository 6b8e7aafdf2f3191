"""Programs from earlier releases keep working, and so do the files of release 0.1.0.

Never write a release's record again. `zoo/test_registry.py` holds each variant's layers to it.
"""

import json
import shutil

import numpy as np
import pytest
import release
from runs import assert_same_weights, history
from stopping import assert_resumed_from, variables_at_first_step
from support import ROOT, infer

import keras_cnnfam as cf

pytestmark = pytest.mark.usefixtures("without_exports")

STORED = ROOT / "tests/stored/0.1.0"
# Their arguments now come in the order of keras.applications. CHANGELOG.md has the upgrade.
REORDERED = (".MobileNet", ".NASNetMobile", ".NASNetLarge")
# CHANGELOG.md has the upgrade for these too.
CHANGED_DEFAULTS = {
    (".finetune", "model"): "None",
    (".Recipe", "transfer"): repr(cf.recipes.Transfer()),
    (".recipes.Recipe", "transfer"): repr(cf.recipes.Transfer()),
}
each_release = pytest.mark.parametrize("version", release.RELEASES)


def read(path):
    return json.loads(path.read_text())


@each_release
def test_every_name_takes_its_arguments_with_their_defaults(version):
    now = release.public_names((*release.PUBLIC, ".tasks"))
    for name, before in release.surface_of(version)["names"].items():
        # A correction: at this momentum, a short `fit()` gave a model that tested at chance.
        before = [[*x[:2], "0.9" if x[::2] == ["bn_momentum", "0.9997"] else x[2]] for x in before]
        before = [[*x[:2], CHANGED_DEFAULTS.get((name, x[0]), x[2])] for x in before]
        if name.endswith(REORDERED):
            assert {(x[0], x[2]) for x in before} <= {(x[0], x[2]) for x in now[name]}, name
            continue
        positional = [each for each in before if each[1].startswith("POSITIONAL")]
        assert now[name][: len(positional)] == positional, name
        assert not [each for each in before if each not in now[name]], name
        added = [each for each in now[name] if each not in before]
        assert not [each for each in added if each[2] == "(required)" and "VAR" not in each[1]], (
            name
        )


@each_release
def test_every_flag_weight_and_model_is_there(version):
    surface, flags = release.surface_of(version), release.flags()
    for command, before in surface["flags"].items():
        assert set(before) <= set(flags[command]), command
    assert set(surface["weights"]) <= set(cf.list_weights())
    assert set(surface["layers"]) <= {*cf.list_models(), *cf.list_models("detection")}


def settings_as_released(name):
    """A recipe's settings, with the two that trained a new head by gradient descent."""
    settings = {"transfer.head_fraction": 0.0, "transfer.head_lr": 0.02}
    settings |= cf.get_recipe(name).settings()
    if settings["transfer.head_first"]:
        # The recipes that solve their head first once trained it for a tenth of the run.
        settings |= {"transfer.head_first": False, "transfer.head_fraction": 0.1}
    return settings


@each_release
def test_every_recipe_keeps_its_values(version):
    surface = release.surface_of(version)
    for name, expected in surface["recipes"].items():
        kept = {
            key: value
            for key, value in settings_as_released(name).items()
            if key in surface["recipe_keys"] or key.startswith(("model_args.", "task_args."))
        }
        assert release.digest(kept) == expected, name


@pytest.mark.parametrize("name", release.RUNS)
def test_a_finished_run_is_left_alone_and_an_unfinished_one_resumes(name, tmp_path):
    stored = STORED / name
    folder = shutil.copytree(stored, tmp_path / "run")
    assert release.RUNS[name](STORED, folder) == read(stored / "metrics.json")
    assert (folder / "model.keras").read_bytes() == (stored / "model.keras").read_bytes()
    assert all(np.isfinite(weight).all() for weight in cf.load(folder).get_weights())

    shutil.copytree(stored, folder, dirs_exist_ok=True)  # with the checkpoints that were tidied
    for file in ("metrics.json", "model.keras", "history.csv"):
        (folder / file).unlink()
    with variables_at_first_step() as variables:
        metrics = release.RUNS[name](STORED, folder)
    step = assert_resumed_from(stored, variables)
    # Each row has its seconds, so an epoch that was trained again would differ.
    rows, stored_rows = history(folder), history(stored)
    for row, stored_row in zip(rows, stored_rows, strict=True):
        assert row["step"] == stored_row["step"]
        if row["step"] <= step:
            assert stored_row.items() <= row.items()
    assert (
        metrics["test_images"] + metrics["left_out"] == read(stored / "metrics.json")["test_images"]
    )


def test_a_compression_takes_up_its_folder(tmp_path):
    folder = shutil.copytree(STORED / "compressed", tmp_path / "old")
    assert release.compress_run(STORED, folder) == read(STORED / "compressed/results.json")
    assert_same_weights(folder, STORED / "compressed")


def test_a_sweep_takes_up_its_folder(tmp_path):
    (row,) = release.sweep_run(STORED, shutil.copytree(STORED / "sweep", tmp_path / "old"))["rows"]
    assert read(STORED / "sweep/results.json")["rows"][0].items() <= row.items()


def test_an_evaluation_has_the_same_figures_and_tables(tmp_path):
    cf.evaluate(STORED / "teacher.keras", STORED / "data.npz", out=tmp_path)
    found, expected = (read(each / "evaluation.json") for each in (tmp_path, STORED / "evaluation"))
    assert found.keys() >= expected.keys()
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
