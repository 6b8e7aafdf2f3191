"""Files written in each released format must keep opening. Never regenerate them."""

import json
import shutil

import numpy as np
import pytest
from runs import untimed
from support import ROOT, infer

import keras_cnnfam as cf
from keras_cnnfam.formats.card import Card
from keras_cnnfam.recipes.schema import flatten_settings

pytestmark = pytest.mark.usefixtures("without_exports")

V1, V2 = ROOT / "tests/stored/v1", ROOT / "tests/stored/v2"


@pytest.mark.parametrize(("name", "path"), [("run", "run"), ("blocks", "blocks.keras")])
def test_models_give_their_outputs(name, path):
    outputs = infer(cf.load(V1 / path), np.load(V1 / "data.npz")["x_test"])
    np.testing.assert_allclose(outputs, np.load(V1 / "outputs.npz")[name], rtol=1e-3, atol=1e-4)


def test_the_card_is_read():
    assert Card.of(cf.load(V1 / "run")).class_names == ("even", "odd")


def test_a_compressed_model_gives_its_outputs(tmp_path):
    outputs = infer(cf.load(V1 / "compressed"), np.load(V1 / "data.npz")["x_test"])
    np.testing.assert_allclose(
        outputs, np.load(V1 / "compressed_outputs.npy"), rtol=1e-3, atol=1e-4
    )
    folder = shutil.copytree(V1 / "compressed", tmp_path / "compressed")
    results = cf.compress(cf.load(V1 / "run"), folder, sparsity=0.6, bits=4)
    assert results["bytes"] == (V1 / "compressed/model.cnnz").stat().st_size


def assert_trained_alike(run, stored):
    """Scores differ, since BN's statistics are now measured after so few steps."""
    for row, stored_row in zip(untimed(run), untimed(stored), strict=True):
        for key in ("step", "loss", "accuracy", "learning_rate"):
            assert row[key] == pytest.approx(stored_row[key], rel=1e-3)


def test_a_run_resumes_within_an_epoch_from_a_second_version_checkpoint(tmp_path, capsys):
    run = shutil.copytree(V2 / "run", tmp_path / "run")
    cf.train(run, run, data=V1 / "data.npz", precision="float32")
    assert "Resuming from step 4 of 6" in capsys.readouterr().out
    assert_trained_alike(run, V2)


def test_a_run_resumes_from_its_checkpoint(tmp_path, capsys):
    run = shutil.copytree(V1 / "run", tmp_path / "run")
    for path in (run / "metrics.json", run / "model.keras", max((run / "checkpoints").iterdir())):
        path.unlink()
    settings = flatten_settings(json.loads((run / "recipe.json").read_text())["recipe"])
    recipe = cf.get_recipe("quickstart", settings)
    cf.train(recipe, run, data=V1 / "data.npz", precision="float32")
    assert "Resuming from step 3 of 6" in capsys.readouterr().out
    assert_trained_alike(run, V1 / "run")
