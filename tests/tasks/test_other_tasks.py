"""Tags, numbers, embeddings and places, with models that the user built."""

import json
import os

import keras
import numpy as np
import pytest
from PIL import Image
from support import colour_model, write_colours
from targets import CHANNELS, CITIES, PALETTE, learnt_body, shades, targets_of, write_shades

import keras_cnnfam as cf
from keras_cnnfam.cli.main import main
from keras_cnnfam.serving import similarity
from keras_cnnfam.serving.embedding import Embedder
from keras_cnnfam.tasks.registry import make_task
from keras_cnnfam.training.run_data import borrowed_for

pytestmark = pytest.mark.usefixtures("without_exports")

IMAGES, WHICH = shades(252)
TARGETS = targets_of(WHICH)


def solved(name, labels=None, model=None, **overrides):
    """Return the task and the metrics of one epoch on the head alone."""
    data = IMAGES, TARGETS[name] if labels is None else labels
    options = {"model": model or learnt_body(), "precision": "float32", "verbose": False}
    task = make_task(name)
    plan = cf.finetune(data, "unused", task=task, head_only=True, dry_run=True, **options)
    settings = plan["settings"] | {"model": "resnet8"} | overrides
    recipe = cf.get_recipe("quickstart", settings)
    return task, cf.train(recipe, None, task=task, data=data, **options)


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    return write_shades(tmp_path_factory.mktemp("shades"), 42)


def test_numbers_come_in_their_own_units():
    task, metrics = solved("regression", **{"transfer.refit_head": False})
    (row,) = cf.predict(task.model, IMAGES[5])
    wanted = dict(zip(("value_1", "value_2"), TARGETS["regression"][5], strict=True))
    assert row["values"] == pytest.approx(wanted, rel=0.05)
    assert metrics["mae"]["value_1"] < 3000 and metrics["mae"]["value_2"] < 0.003
    figures = cf.evaluate(task.model, (IMAGES, TARGETS["regression"]))
    assert "kept from training" in figures["data"]
    assert figures["mae"] == pytest.approx(metrics["mae"], rel=1e-3)


def test_tags_pass_thresholds_that_are_saved(tmp_path):
    task, metrics = solved("multilabel")
    cf.save(task.model, tmp_path / "tags.keras")
    assert (
        metrics["mean_ap"] == 1
        and len(cf.Card.of(cf.load(tmp_path / "tags.keras")).thresholds) == 3
    )
    rows = list(cf.predict(tmp_path / "tags.keras", IMAGES[:42]))
    wanted = [np.flatnonzero(tags).astype(str).tolist() for tags in TARGETS["multilabel"][:42]]
    assert [sorted(row["labels"]) for row in rows] == wanted and [] in wanted
    assert len(next(cf.predict(task.model, IMAGES[0], threshold=0))["labels"]) == 3
    half = np.concatenate([np.tile([235, 20, 20], (8, 4, 1)), np.tile([20, 20, 235], (8, 4, 1))], 1)
    for label, side in (("0", 0), ("2", -1)):
        assert cf.explain(task.model, half, label=label).heatmap[:, side].min() > 0.9


def test_validation_holds_out_whole_identities():
    task, metrics = solved("embedding", **{"task_args.loss": "softmax", "task_args.width": 5})
    sets = [set(x.labels[x.rows]) for x in (task.data.train, task.data.validation, task.data.test)]
    assert sum(map(len, sets)) == len(set.union(*sets)) == len(PALETTE)
    assert metrics["recall_at_1"] > 0.9 and -1 < cf.Card.of(task.model).threshold < 1
    vectors = cf.embed(task.model, IMAGES[:3])
    assert vectors.shape == (3, 5)
    np.testing.assert_allclose(vectors, task.model(IMAGES[:3]), atol=1e-5)


@pytest.mark.parametrize("form", ["folders", "arrays"])
def test_the_test_sets_identities_may_be_new(form, tmp_path):
    if form == "folders":
        write_colours(tmp_path / "train", dict.fromkeys("ab", 2))
        data = write_colours(tmp_path / "test", dict.fromkeys("xyz", 2)).parent
    else:
        data = (
            (IMAGES[:4], [-7, -7, 10**9, 10**9]),
            (IMAGES[[0, 42, 20, 62, 40, 82]], [1, 1, 2, 2, 3, 3]),
        )
    assert len(cf.data.load(data, identities=True).class_names) == 5
    figures = cf.evaluate(colour_model("rgb"), data, task="embedding")
    assert (figures["identities"], figures["images"]) == (3, 6)


def test_a_classifiers_recipe_does_not_mirror_numbers():
    recipe = cf.get_recipe("quickstart", {"data.mixup": 0.2})
    borrowed = borrowed_for(recipe, cf.tasks.Regression())
    assert (borrowed.task, borrowed.data.augmentation) == ("regression", "whole")
    assert (borrowed.data.label_smoothing, borrowed.data.mixup) == (0, 0.2)


def test_a_photo_is_placed_at_the_mean_of_its_cell():
    task, metrics = solved("geolocation", **{"task_args.most_photos": 80})
    assert metrics["within_km"]["25"] == 1 > metrics["within_km"]["1"]
    (row,) = cf.predict(task.model, np.tile(np.uint8([20, 235, 20]), (8, 8, 1)))
    assert (row["lat"], row["lon"]) == pytest.approx(CITIES[1], abs=0.1)


def test_the_users_own_head_is_kept():
    layers = [learnt_body(), keras.layers.Flatten(), keras.layers.Dense(1, name="mine")]
    model = keras.Sequential([keras.Input((8, 8, 3)), *layers])
    task, metrics = solved("regression", TARGETS["regression"][:, 0], model)
    assert [layer.name for layer in task.model.layers[-2:]] == ["mine", "to_units"]
    assert metrics["mean_r2"] > 0.95


def dense_on_means(kernel, bias, activation=None):
    layers = [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(len(bias), activation)]
    model = keras.Sequential([keras.Input((8, 8, 3)), *layers])
    model.set_weights([np.array(kernel), np.array(bias)])
    return model


def test_a_model_from_the_users_own_fit_is_scored_by_the_datas_task(tables, tmp_path):
    numbers = dense_on_means([[1000, 0], [0, 0.001], [0, 0]], [50_000, -3])
    figures = cf.evaluate(numbers, tables["regression"], out=tmp_path / "numbers")
    assert figures["mean_r2"] > 0.99 and figures["images"] == 42
    cf.save(
        dense_on_means(np.eye(3), [-128] * 3, "sigmoid"), tmp_path / "a.keras", class_names=CHANNELS
    )
    figures = cf.evaluate(tmp_path / "a.keras", tables["multilabel"], out=tmp_path / "tags")
    assert figures["exact_match"] == 1
    assert [row["label"] for row in figures["labels"]] == list(CHANNELS)


def test_a_lone_tag_is_its_own_probability():
    model = dense_on_means([[1], [0], [0]], [-128], "sigmoid")
    data = IMAGES[:42], TARGETS["multilabel"][:42, 0]
    assert cf.evaluate(model, data, task="multilabel")["f1"] == 1


@pytest.mark.parametrize(
    ("task", "overrides", "message"),
    [
        ("embedding", {"task_args.margn": 1}, "Did you mean 'margin'"),
        ("embedding", {"batch_size": 4}, "only one identity"),
        ("regression", {"task_args.margin": 1}, "no use for task_args.margin"),
        ("regression", {"data.mixup": 1}, "no use for data.mixup"),
        ("geolocation", {"task_args.least_photos": 500}, "two are needed"),
    ],
)
def test_a_wrong_setting_is_named(task, overrides, message):
    with pytest.raises(cf.UsageError, match=message):
        solved(task, **overrides)


def test_any_classifier_embeds_by_what_its_head_reads():
    images = np.ones((1, 16, 16, 3)) * [30, 40, 0]
    np.testing.assert_allclose(cf.embed(colour_model("rgb"), images), [[0.6, 0.8, 0]], atol=1e-6)
    with pytest.raises(cf.UsageError, match="Cannot read image 1"):
        cf.embed(colour_model("rgb"), [images[0], b"text"])


@pytest.mark.converts
def test_similar_embeds_only_what_has_changed(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(os, "environ", dict(os.environ, CNNFAM_WEIGHTS=str(tmp_path / "cache")))
    photos, model = write_colours(tmp_path / "photos", dict.fromkeys("rgb", 3)), colour_model("rgb")
    cf.save(model, tmp_path / "a.keras")
    command = ["similar", tmp_path / "a.keras", photos / "g/0.jpg", "--among", photos, "--json"]
    assert main([*map(str, command), "--top", "3"]) == 0
    found = [x["path"] for x in json.loads(capsys.readouterr().out)["matches"]]
    assert sorted(found[:2]) == [str(photos / f"g/{n}.jpg") for n in (1, 2)]

    monkeypatch.setattr("keras_cnnfam.cli.similar.BEST_FEATURES", str(command.pop(1)))
    assert main([*map(str, command), "--top", "3"]) == 0
    assert [x["path"] for x in json.loads(capsys.readouterr().out)["matches"]] == found

    def embedded():
        embedder, files = Embedder(model), []
        run = embedder.map
        embedder.map = lambda x, **options: files.extend(x if options else ()) or run(x)
        kept, vectors = similarity.vectors_of(embedder, photos)
        np.testing.assert_allclose(vectors, cf.embed(model, kept), atol=1e-3)
        return sorted(file.relative_to(photos).as_posix() for file in files)

    Image.new("RGB", (9, 9), "yellow").save(photos / "r/0.jpg")
    (photos / "b/1.jpg").rename(photos / "b/7.jpg")
    assert embedded() == ["b/7.jpg", "r/0.jpg"]
    model.set_weights([model.get_weights()[0] * [1, 1, 1.01], model.get_weights()[1]])
    assert len(embedded()) == 9


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "task"),
    [
        ("075_stanford_dogs", "classification"),
        ("025_celeba", "multilabel"),
        ("planet", "geolocation"),
    ],
)
def test_the_papers_set_ups_run_on_a_stand_in(name, task, tables):
    small = {"model_args.weights": None, "data.image_size": 96, "batch_size": 16, "steps": 3}
    recipe = cf.get_recipe(f"mobilenet_{name}", small)
    metrics = cf.train(recipe, None, data=tables[task], verbose=False)
    assert np.isfinite(metrics["loss"]) and make_task(task).score.name in metrics
