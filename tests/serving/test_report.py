"""`cf.evaluate`: its figures, the images that it picks, and the files that it writes."""

import csv
import shutil
from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np
import pytest
from support import colour_model, quick_first, write_colours

import keras_cnnfam as cf
from keras_cnnfam.tasks.classification.report import Report

NAMES = ("=1+1", '<img src=x onerror="1">', "é & $x$")


@pytest.fixture
def photos(tmp_path):
    """Two of the first class's photos are filed under the second."""
    root = write_colours(tmp_path / "photos", dict.fromkeys(NAMES, 5))
    for number in range(2):
        (root / NAMES[0] / f"{number}.jpg").rename(root / NAMES[1] / f"misfiled{number}.jpg")
    return root


def test_figures_by_hand():
    probabilities = np.array([[0.9, 0.1, 0], [0.9, 0.1, 0], [0.2, 0.5, 0.3]])
    batch = {"label": np.array([0, 1, 1])}, {"probabilities": probabilities}
    figures = Report(tuple("abc"), None, None).run([batch])
    assert figures["top1"] == pytest.approx(2 / 3)
    assert figures["balanced_top1"] == pytest.approx(0.75)
    assert figures["loss"] == pytest.approx(-np.log(0.9 * 0.1 * 0.5) / 3)
    assert figures["calibration_error"] == pytest.approx(2 / 3 * 0.4 + 1 / 3 * 0.5)
    assert figures["classes"] == [
        {"class": "a", "images": 1, "precision": 0.5, "recall": 1, "f1": 2 / 3},
        {"class": "b", "images": 2, "precision": 1, "recall": 0.5, "f1": 2 / 3},
    ]


def test_the_most_confident_mistake_of_each_group_is_kept(rng):
    split = SimpleNamespace(kin=lambda: np.arange(300) // 2)
    probabilities, report = rng.dirichlet(np.ones(4), 300), Report(tuple("abcd"), None, split)
    report.add({"label": np.zeros(300, int)}, {"probabilities": probabilities})
    wrong = [n for n in np.argsort(-probabilities.max(1)) if probabilities[n].argmax()]
    firsts = [n for at, n in enumerate(wrong) if n ^ 1 not in wrong[:at]]
    assert [guess.position for guess in report.worst_mistakes()] == firsts[:24] != wrong[:24]


def test_the_report_stands_alone_and_names_stay_text(photos, tmp_path):
    figures = cf.evaluate(colour_model(NAMES), photos, out=tmp_path / "out")
    assert figures["top1"] == pytest.approx(13 / 15)
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed((tmp_path / "out/report.html").read_text("utf-8"))
    assert {*NAMES, "misfiled0.jpg", "86.7%"} <= set(texts)
    sources = [attributes["src"] for _, attributes in tags if "src" in attributes]
    assert [source[:15] for source in sources] == ["data:image/jpeg"] * 2 + ["data:image/png;"]

    tables = {}
    for path in (tmp_path / "out").glob("*.csv"):
        with path.open(encoding="utf-8-sig") as file:
            tables[path.stem] = list(csv.reader(file))
    assert not [c for rows in tables.values() for row in rows for c in row if c.startswith("=")]
    assert tables["confusion"][1:3] == [["'=1+1", "3", "0", "0"], [NAMES[1], "2", "5", "0"]]
    assert (len(tables["predictions"]), len(tables["classes"])) == (16, 4)


@pytest.mark.parametrize("protocol", quick_first("1-crop", "10-crop", "dense"))
def test_an_ensemble_averages_by_class_name(protocol, photos, tmp_path):
    first, turned = colour_model(NAMES), colour_model(NAMES[::-1], size=8)
    turned.layers[-1].set_weights([np.eye(3)[::-1] / 20])
    confidences = []
    for models in (first, turned, [first, turned]):
        cf.evaluate(models, photos, protocol=protocol, scales=(8,), out=tmp_path / "out")
        with (tmp_path / "out/predictions.csv").open(encoding="utf-8-sig") as file:
            confidences.append([float(row["confidence"]) for row in csv.DictReader(file)])
    np.testing.assert_allclose(np.mean(confidences[:2], axis=0), confidences[2], atol=1e-5)


def test_classes_are_matched_by_name_or_number(photos):
    shutil.rmtree(photos / NAMES[0])
    shutil.rmtree(photos / NAMES[1])
    assert cf.evaluate(colour_model(NAMES), photos)["top1"] == 1
    (photos / NAMES[2]).rename(photos / "2")
    assert cf.evaluate(colour_model(NAMES), photos)["top1"] == 1
    with pytest.raises(cf.UsageError, match="Unknown class '2'"):
        cf.evaluate(colour_model(["1", "10", "100"]), photos)


def test_mistakes_are_refused(photos, tmp_path):
    with pytest.raises(cf.UsageError, match="same classes"):
        cf.evaluate([colour_model(NAMES), colour_model("abc")], photos)
    (tmp_path / "classes.csv").write_text("mine")
    with pytest.raises(cf.UsageError, match="not from an earlier report"):
        cf.evaluate(colour_model(NAMES), photos, out=tmp_path)
