"""Runs, exports and a search that release 0.2.0 wrote open whole. Never write them again."""

import copy
import json
import shutil

import pytest
import stored_runs
from runs import history, snapshot
from stopping import assert_resumed_from, variables_at_first_step
from support import ROOT, quick_first

import keras_cnnfam as cf

STORED = ROOT / "tests/stored/0.2.0"
ANSWERS = json.loads((STORED / "answers.json").read_text())


def read(path):
    return json.loads(path.read_text())


def assert_holds(found, stored, tolerance, where="answers"):
    """Check that all that was stored is found again. A later release may say more."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_holds(found[key], value, tolerance, f"{where}.{key}")
    elif isinstance(stored, list):
        assert len(found) == len(stored), where
        for index, value in enumerate(stored):
            assert_holds(found[index], value, tolerance, f"{where}[{index}]")
    elif isinstance(stored, float):
        # Corners are rounded to a hundredth of a pixel, and may round the other way.
        margin = 0.011 if ".boxes[" in where else tolerance
        assert found == pytest.approx(stored, rel=tolerance, abs=margin), where
    else:
        assert found == stored, where


def assert_same_answers(name, task, model=None):
    stored, tolerance, model = copy.deepcopy(ANSWERS[name]), 1e-3, model or STORED / name
    # That release scored the export of a cross-validated run on the images that it had learnt.
    is_scored = name == f"finished/{task}" or not cf.Card.of(cf.load(model)).cross_validated
    found = stored_runs.answers_of(STORED, model, task, is_scored)
    if not is_scored:
        stored["evaluate"] = {}
        with pytest.raises(cf.UsageError, match="has learnt from every image"):
            cf.evaluate(model, stored_runs.data_of(STORED, task))
    elif task == "multilabel":  # Its thresholds were judged on the answers that chose them.
        stored["evaluate"] = {key: stored["evaluate"][key] for key in ("images", "loss", "mean_ap")}
    if "int8" in name:
        # Processors differ by a step of the output, which reorders the unlikely classes.
        tolerance = 0.02
        for row in (*found["predict"], *stored["predict"]):
            row["labels"] = row["labels"][0]
    assert_holds(found, stored, tolerance)


@pytest.mark.parametrize("task", stored_runs.TASKS)
def test_a_finished_run_gives_its_answers_and_is_left_alone(task, tmp_path):
    run = shutil.copytree(STORED / "finished" / task, tmp_path / "run")
    files = snapshot(run)
    assert stored_runs.finished_run(STORED, task, run) == read(run / "metrics.json")
    assert snapshot(run) == files
    assert cf.Card.of(cf.load(run)).task == task
    assert_same_answers(f"finished/{task}", task, run)


@pytest.mark.parametrize("task", quick_first(*stored_runs.TASKS))
def test_a_runs_saved_model_gives_its_answers(task):
    assert_same_answers(f"finished/{task}/saved_model", task)


@pytest.mark.parametrize("file", stored_runs.EXPORTS)
def test_an_export_gives_its_answers(file):
    task, _ = stored_runs.EXPORTS[file]
    assert cf.Card.of(cf.load(STORED / "exports" / file)).task == task
    assert_same_answers(f"exports/{file}", task)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] if name == "detection" else [])
        for name in stored_runs.STOPPED_AFTER
    ],
)
def test_an_interrupted_run_resumes_with_nothing_lost(name, tmp_path, capsys):
    stored = STORED / "unfinished" / name
    run = shutil.copytree(stored, tmp_path / "run")
    with variables_at_first_step() as variables:
        metrics = stored_runs.unfinished_run(STORED, name, run)

    step = assert_resumed_from(stored, variables)
    assert f"Resuming from step {step} " in capsys.readouterr().out

    # Each row has its seconds, so an epoch that was trained again would differ.
    rows_before, rows = history(stored), history(run)
    assert_holds(rows[: len(rows_before)], rows_before, 0)
    before = read(stored / "recipe.json")
    assert len(rows_before) < len(rows) == metrics["epochs"] == before["recipe"]["epochs"]
    assert rows[-1]["step"] == len(rows) * rows[0]["step"]
    # It went on with the same images in each set, so none that it learnt from tests it.
    assert_holds(read(run / "images.json"), read(stored / "images.json"), 0)
    train, validation, test = (before["data"][x]["images"] for x in ("train", "validation", "test"))
    is_cross_validated = test == train + validation
    if is_cross_validated and metrics["kept_epoch"] > 1:
        assert metrics["test_images"] == validation  # The body has learnt from all the others.
    else:
        assert metrics["test_images"] == test
    assert cf.load(run).weights


@pytest.mark.parametrize("run", ["finished/detection", "unfinished/descent_on_the_body"])
def test_the_recipe_of_a_named_model_is_read(run):
    recipe, stored = cf.get_recipe(STORED / run), read(STORED / run / "recipe.json")["recipe"]
    assert (recipe.model, recipe.epochs) == (stored["model"], stored["epochs"])
    assert recipe.optimizer.lr == stored["optimizer"]["lr"]
    assert recipe.data.image_size == stored["data"]["image_size"]


def test_a_search_goes_on_with_its_trials(tmp_path):
    tried = []

    def objective(choices):
        tried.append(choices)
        return stored_runs.closeness_to_100(choices)

    folder = shutil.copytree(STORED / "search", tmp_path / "search")
    found = cf.search(stored_runs.SEARCH_SPACE, objective, trials=6, out=folder)
    assert [[trial.choices, trial.score] for trial in found.trials[:4]] == ANSWERS["search"]
    assert [trial.choices for trial in found.trials[4:]] == tried
    assert len(tried) == 2
    assert not [choices for choices, _ in ANSWERS["search"] if choices in tried]
