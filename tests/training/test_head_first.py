"""The parts of fine-tuning from kept features, and its options from end to end."""

import csv
import json
import shutil
import time

import keras
import numpy as np
import pytest
from PIL import Image
from runs import history
from scipy import stats
from sklearn import metrics as reference
from sklearn.linear_model import LogisticRegression
from support import build, calibrate, pixels, write_colours
from targets import learnt_body, write_shades

import keras_cnnfam as cf
from keras_cnnfam.tasks import Classification
from keras_cnnfam.tasks.classification.discriminant_head import DiscriminantFit
from keras_cnnfam.tasks.classification.two_classes import TwoClasses, score_two_classes
from keras_cnnfam.tasks.earlier_head import EarlierHead
from keras_cnnfam.tasks.intervals import wilson_interval
from keras_cnnfam.tasks.summary import Pictures
from keras_cnnfam.training.head_first.contest import Contest
from keras_cnnfam.training.head_first.solving import Judged
from keras_cnnfam.training.selection import has_stalled, most_helpful

pytestmark = pytest.mark.usefixtures("without_exports")


def rows_of(*figures):
    keys = ("epoch", "val_accuracy", "val_loss")
    return [dict(zip(keys, (at, *each), strict=True)) for at, each in enumerate(figures, 1)]


def test_the_kept_epoch_is_never_clearly_below_the_head(rng):
    for _ in range(200):
        rows = rows_of(*((rng.integers(30, 41) / 40, rng.random()) for _ in range(6)))
        head, kept = rows[0]["val_accuracy"], most_helpful(rows, Classification.score, 40)
        assert kept["val_accuracy"] >= head - np.sqrt(head * (1 - head) / 40) - 1e-9
    assert most_helpful(rows_of((0.9, 0.4), (0.875, 0.3)), Classification.score, 40)["epoch"] == 2
    assert most_helpful(rows_of((0.9, 0.4), (0.925, 0.5)), Classification.score, 40)["epoch"] == 1


@pytest.mark.parametrize(
    ("losses", "stalls"), [((0.3, 0.4), False), ((0.3, 0.4, 0.4), True), ((0.8, 1.6, 1.0), False)]
)
def test_unfreezing_stops_unless_it_is_recovering(losses, stalls):
    rows = rows_of(*((0.5, loss) for loss in losses))
    assert has_stalled(rows, rows[0], 2) == stalls
    assert not has_stalled(rows, rows[0], 0)


def test_the_head_does_not_lose_classes_of_few_images(rng):
    means, model = (
        rng.normal(0, 0.3, (8, 200)),
        keras.Sequential([keras.Input((200,)), keras.layers.Dense(8)]),
    )
    labels, tested = np.repeat(range(8), [80, 40, *[4] * 6]), np.arange(800) % 8
    features, unseen = (means[x] + rng.normal(size=(len(x), 200)) for x in (labels, tested))
    fit = DiscriminantFit(model, 8, is_balanced=False)
    fit.add([(features[:, None], {"label": labels})])
    kernel, bias = fit.solve()
    peer = LogisticRegression().fit(features, labels).score(unseen, tested)
    assert np.mean((unseen @ kernel + bias).argmax(1) == tested) > peer


def test_intervals_and_roc_agree_with_the_references(rng):
    for hits, images in ((0, 5), (29, 30), (30, 30), (547, 636)):
        expected = stats.binomtest(hits, images).proportion_ci(method="wilson")
        assert [*wilson_interval(hits / images, np.arange(images)).values()] == pytest.approx(
            expected, abs=1e-6
        )
    truth = rng.random(200) < 0.3
    scores = np.round(0.3 * truth + 0.7 * rng.random(200), 1)
    found = score_two_classes(TwoClasses(("a",), truth, scores))
    assert found["roc_auc"] == pytest.approx(reference.roc_auc_score(truth, scores))
    for row in found["thresholds"]:
        assert row["sensitivity"] == reference.recall_score(truth, scores >= row["threshold"])


def test_kept_rows_are_the_earlier_ones_and_a_new_class_keeps_its_standing(rng):
    old, solved = ([rng.normal(size=(4, 3)), rng.normal(size=3)] for _ in range(2))
    names = ("new", "C", "a")
    kernel, bias = EarlierHead(("a", "b", "c"), old, True).blended(solved, names, 1)
    np.testing.assert_allclose(kernel[:, 1:], old[0][:, [2, 0]])
    assert bias[0] - bias[1:].mean() == pytest.approx(solved[1][0] - solved[1][1:].mean())


@pytest.mark.parametrize(
    ("side", "aspect", "shape"),
    [(430, 1, [256]), (28, 1, [160]), (55, 3, [96, 288]), (900, 1 / 4, [512, 128])],
)
def test_the_input_suits_the_pictures(side, aspect, shape):
    assert [*Pictures(side, aspect, False).shape(256, 160).values()] == shape


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    keras.utils.set_random_seed(0)
    path = tmp_path_factory.mktemp("start") / "start.keras"
    cf.save(calibrate(build("resnet", classes=3), pixels(8, 32, 32, 3)), path)
    return {"model": "resnet8", "weights": path, "precision": "float32", "verbose": False}


@pytest.mark.slow
def test_strips_are_not_cropped_and_two_classes_get_a_roc_curve(start, tmp_path, rng):
    images, labels = rng.integers(0, 99, (80, 32, 96, 3), "uint8"), np.arange(80) % 2
    images[labels == 1, :, :12, 0] = 255
    run, data = tmp_path / "run", (images, labels)
    assert cf.finetune(data, run, epochs=2, **start | {"weights": None})["epochs"] == 2
    assert cf.load(run).input_shape[1:3] == (32, 96)
    assert cf.finetune(data, tmp_path / "head", head_only=True, **start)["top1"] > 0.95
    figures = cf.evaluate(tmp_path / "head", data, out=tmp_path / "report")
    assert (figures["images"], figures["roc_auc"] > 0.95) == (80, True)
    page = (tmp_path / "report/report.html").read_text("utf-8")
    assert ("ROC curve" in page, "Top-5" in page) == (True, False)
    with pytest.raises(cf.UsageError, match="has learnt from every image"):
        cf.evaluate(tmp_path / "head/model.keras", data)
    with pytest.warns(UserWarning, match="cuts 67% off"):
        cf.finetune(data, tmp_path / "cut", head_only=True, image_size=32, framing="crop", **start)


@pytest.mark.slow
def test_wrong_labels_and_copies_are_listed(start, tmp_path):
    write_colours(tmp_path / "photos/train", dict.fromkeys("rgb", 20))
    write_colours(tmp_path / "photos/test", dict.fromkeys("rgb", 4))
    (tmp_path / "photos/train/r/0.jpg").rename(tmp_path / "photos/train/g/=<b>.jpg")
    Image.open(tmp_path / "photos/train/b/3.jpg").save(tmp_path / "photos/test/b/copy.png")
    cf.finetune(tmp_path / "photos", run := tmp_path / "run", head_only=True, **start)
    assert "copy.png" in (run / "near_copies.csv").read_text("utf-8")
    with (run / "doubtful_labels.csv").open(encoding="utf-8-sig") as file:
        first, *others = csv.DictReader(file)
    assert (first["image"][-8:], first["predicted"], len(others)) == ("=<b>.jpg", "r", 59)
    assert "=&lt;b&gt;.jpg" in (run / "review.html").read_text("utf-8")


@pytest.mark.slow
def test_an_earlier_run_is_a_start_for_other_classes(start, tmp_path, capsys):
    write_colours(tmp_path / "first", dict.fromkeys("rg", 20))
    cf.finetune(tmp_path / "first", run := tmp_path / "run", head_only=True, **start)
    second = write_colours(tmp_path / "second", dict.fromkeys("rgb", 10))
    options = {"weights": run, "precision": "float32"}
    assert cf.finetune(second, tmp_path / "next", epochs=2, image_size=24, **options)["top1"] == 1
    assert "rows for the classes that remain were" in capsys.readouterr().out
    assert cf.Card.of(cf.load(tmp_path / "next")).class_names == ("b", "g", "r")
    with pytest.raises(cf.UsageError, match="To train it further"):
        cf.finetune(tmp_path / "first", run, epochs=3, **start)
    assert "unscored" in cf.finetune(tmp_path / "first", tmp_path / "more", epochs=2, **options)


@pytest.mark.slow
def test_folds_resume_and_a_time_budget_is_kept(start, tmp_path):
    photos, run = write_colours(tmp_path / "photos", {"r": 30, "g": 10, "b": 10}), tmp_path / "run"
    others = {"overrides": {"optimizer.name": "adam", "data.rand_augment": 9}, "balanced": True}
    began = time.monotonic()
    cf.finetune(photos, run, minutes=1, **start | others | {"weights": None})
    assert (time.monotonic() - began < 80, len(history(run)) > 1) == (True, True)

    shutil.rmtree(run)
    metrics = cf.finetune(photos, run, head_only=True, folds=3, **start)
    assert metrics["folds"] == {"count": 3, "scores": [1, 1, 1], "mean": 1, "std": 0}
    (run / "metrics.json").write_text(
        json.dumps(metrics | {"folds": {"count": 3, "scores": [0, 0.5]}})
    )
    assert cf.finetune(photos, run, head_only=True, folds=3, **start)["folds"]["mean"] == 0.5


@pytest.mark.slow
@pytest.mark.parametrize("task", ["multilabel", "regression", "embedding", "geolocation"])
@pytest.mark.parametrize("epochs", [1, 3])
def test_every_pooled_task_agrees_with_its_evaluation(task, epochs, start, tmp_path, mirrored):
    data, run = write_shades(tmp_path / "data", 240)[task], tmp_path / "run"
    options = {"epochs": epochs, "image_size": 16, "overrides": {"keep": "last"}}
    options |= {"precision": "float32" if epochs == 1 else "mixed_bfloat16"}
    metrics = cf.finetune(data, run, task=task, strategy=mirrored, **start | options)
    figures = cf.evaluate(run, data, out=tmp_path / "report")
    assert figures["images"] == metrics["test_images"]
    assert figures["loss"] == pytest.approx(metrics["loss"], rel=1e-3, abs=1e-4)
    assert metrics["interval"]["low"] <= metrics["interval"]["high"]
    assert next(cf.predict(run, tmp_path / "data/0.png"))["novelty"] > 0


def test_few_identities_told_apart_do_not_end_the_run(tmp_path, capsys):
    data, body = write_shades(tmp_path / "data", 120)["embedding"], learnt_body()
    options = {"epochs": 2, "overrides": {"transfer.ends_if_faultless": True}, "model": body}
    metrics = cf.finetune(data, tmp_path / "run", task="embedding", precision="float32", **options)
    assert "the head alone: recall@1 100.00%" in capsys.readouterr().out
    assert metrics["epochs"] == 2


def test_no_image_chooses_the_head_that_answers_for_it():
    def judged(outputs):
        return Judged(np.arange(40), {}, np.float32(outputs))

    folds = np.arange(40) // 10
    # The trained head is right only where the other is wrong, and in one fold.
    contest = Contest(
        judged([1] * 10 + [0, 1] * 15), judged([0] * 10 + [0, 1] * 15), lambda x: x.outputs.mean()
    )
    assert contest.challenger_wins()
    assert contest.cross_fitted(folds).outputs.mean() == contest.favourite.outputs.mean()
    everywhere = Contest(judged([1] * 40), contest.favourite, contest.merit)
    assert everywhere.cross_fitted(folds).outputs.all()
