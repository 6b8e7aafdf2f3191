"""A classifier's threshold: how it is chosen, judged and used. And what its last lines say."""

import json

import numpy as np
import pytest
from PIL import Image
from sklearn import metrics as reference
from support import open_runner
from targets import learnt_body

import keras_cnnfam as cf
from keras_cnnfam.cli.main import main
from keras_cnnfam.formats.card import OperatingPoint
from keras_cnnfam.tasks.classification.answers import Classes
from keras_cnnfam.tasks.classification.operating_point import choose_threshold
from keras_cnnfam.tasks.classification.scores import ClassScores
from keras_cnnfam.tasks.classification.two_classes import likely_positive
from keras_cnnfam.tasks.scoring import CHOSE, GROUP

NAMES = ("crack", "good", "stain")


def drawn(rng, groups, size=1):
    """Return scores, which are positive, and groups whose images score nearly alike."""
    numbers = np.repeat(range(groups), size)
    is_positive = numbers % 2 == 1
    logits = (rng.normal(size=groups)[numbers] + 0.2 * rng.normal(size=len(numbers))) * 2
    return 1 / (1 + np.exp(-logits - 3 * is_positive + 1.5)), is_positive, numbers


@pytest.mark.parametrize(("groups", "size"), [(20, 1), (30, 6), (120, 6), (2000, 1)])
def test_a_threshold_meets_its_target_on_new_images(groups, size, rng):
    scores, is_positive, _ = drawn(rng, 20_000)
    reached = []
    for _ in range(40):
        seen = drawn(rng, groups, size)
        low = choose_threshold(OperatingPoint(("x",), recall=0.95), *seen)
        high = choose_threshold(OperatingPoint(("x",), min_precision=0.8), *seen)
        reached.append((np.mean(scores[is_positive] >= low), is_positive[scores >= high].mean()))
    recall, precision = np.mean(reached, 0)
    assert 0.95 <= recall < 0.99 and 0.79 <= precision < 0.95


def test_figures_agree_with_scikit_learn_and_no_image_chooses_its_own_threshold(rng):
    labels, scores = rng.choice(3, 200, p=(0.1, 0.7, 0.2)), rng.dirichlet(np.ones(3), 200)
    point = OperatingPoint(("crack", "stain"), 0.6, recall=1)
    batch = {"label": labels, GROUP: np.arange(200)}
    figures = ClassScores(NAMES, point, None).run([(batch, {"probabilities": scores})])
    is_called, answers = 1 - scores[:, 1] >= 0.6, scores.argmax(1)
    assert figures["recall"] == pytest.approx(reference.recall_score(labels != 1, is_called))
    assert figures["precision"] == pytest.approx(reference.precision_score(labels != 1, is_called))
    assert figures["false_alarm_rate"] == pytest.approx(is_called[labels == 1].mean())
    assert figures["balanced_top1"] == pytest.approx(
        reference.balanced_accuracy_score(labels, answers)
    )
    assert figures["baseline_top1"] == np.mean(labels == 1)
    batch[CHOSE] = np.ones(200, bool)
    apart = ClassScores(NAMES, point, None).run([(batch, {"probabilities": scores})])
    assert 0.9 < apart["recall"] < 1  # The lowest positive falls below the others' threshold.


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    """Photos whose tint says something, but not all, of their class."""
    root, rng = tmp_path_factory.mktemp("parts"), np.random.default_rng(0)
    for label, (name, count) in enumerate(zip(NAMES, (30, 90, 30), strict=True)):
        (root / name).mkdir()
        for number in range(count):
            colour = 110 + 30 * np.eye(3)[label] + rng.normal(0, 12, 3)
            pixels = colour + rng.normal(0, 12, (8, 8, 3))
            Image.fromarray(pixels.astype("uint8")).save(root / name / f"{number}.png")
    return root


def test_the_point_is_kept_and_every_door_uses_it(parts, tmp_path, capsys):
    run, options = tmp_path / "run", {"model": learnt_body(), "head_only": True}
    metrics = cf.finetune(parts, run, positive="Crack,stain", recall=0.95, **options)
    printed = capsys.readouterr().out
    assert "commonest class gives 60.0%. The mean recall" in printed and "Worst recall" in printed
    assert "Positive: crack, stain, from" in printed and "top-5" not in printed
    threshold = cf.Card.of(cf.load(run)).operating_point.threshold
    assert metrics["recall"] > 0.9 and metrics["threshold"] == threshold < 0.5

    figures = cf.evaluate(run, parts, out=tmp_path / "report")
    assert figures["false_alarm_rate"] == pytest.approx(metrics["false_alarm_rate"], abs=0.02)
    assert "crack or stain" in (tmp_path / "report/report.html").read_text()

    rows = list(cf.predict(run, parts / "good", top=3))
    doubts = [1 - row["scores"][row["labels"].index("good")] for row in rows]
    expected = [doubt >= threshold for doubt in doubts]
    assert [row["positive"] for row in rows] == expected and 0 < sum(expected) < len(rows)
    assert [row["positive"] for row in cf.predict(run / "saved_model", parts / "good")] == expected
    images = np.stack([Image.open(row["path"]) for row in rows]).astype("float32")
    for name, extra in (("float", {}), ("int8", {"int8": True, "data": parts, "max_drop": 0.1})):
        cf.export(run, tmp_path / f"{name}.tflite", "litert", **extra)
        found = open_runner(tmp_path / f"{name}.tflite")(images=images)["positive"]
        assert np.mean((found > 0.5) == expected) >= (0.9 if extra else 1)

    assert main(["predict", str(run), rows[0]["path"], "--json", "--threshold", "0"]) == 0
    assert json.loads(capsys.readouterr().out)["positive"] is True


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"recall": 0.9}, "Say which classes"),
        ({"positive": "crak"}, "Did you mean 'crack'"),
        ({"positive": NAMES}, "every class"),
        ({"positive": "crack", "recall": 95}, "a fraction"),
        ({"positive": "crack", "recall": 0.9, "min_precision": 0.9}, "only one"),
    ],
)
def test_a_wrong_aim_is_refused_before_training(options, cause, parts, tmp_path):
    with pytest.raises(cf.UsageError, match=cause):
        cf.finetune(parts, tmp_path / "run", model=learnt_body(), **options)
    assert not (tmp_path / "run").exists()


@pytest.mark.usefixtures("without_exports")
def test_top_1_means_one_thing_when_classes_are_weighed(parts, tmp_path):
    options = {"model": learnt_body(), "head_only": True, "class_weights": True, "verbose": False}
    metrics = cf.finetune(parts, tmp_path, **options)
    assert metrics["head_top1"] == metrics["top1"] != metrics["balanced_top1"]


def test_the_class_to_catch_is_not_the_good_one():
    assert [likely_positive(x, (10, 5)) for x in (("bad", "good"), ("cat", "dog"))] == [0, 1]


def test_a_weak_heads_misses_are_not_the_doubtful_labels():
    """Half of the rare cracks are missed. One stain among sound answers has a wrong label."""
    labels = np.repeat([0, 1, 2], (20, 200, 40))
    answers = np.concatenate([[0, 1] * 10, [1] * 200, [1], [2] * 39])
    scores = np.where(np.eye(3)[answers], 0.98, 0.01)
    scores[220] = 0.05, 0.9, 0.05
    task = type("Named", (), {"class_names": NAMES})
    doubts = Classes(task).doubts({"label": labels}, {"probabilities": scores})
    assert np.flatnonzero(doubts.amounts > doubts.SUSPECT).tolist() == [220]
