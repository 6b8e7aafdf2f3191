"""AP against published cases, and against pycocotools on the files themselves."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from shapes import DETECTION, needs_real_data

import keras_cnnfam as cf
from keras_cnnfam.tasks.detection.coco_scores import CocoScores
from keras_cnnfam.tasks.detection.report import Report
from keras_cnnfam.tasks.detection.scenes import Scene
from keras_cnnfam.tasks.detection.scores import Ranking

CASES = DETECTION / "metric_cases"
TWELVE = ["ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large"]
TWELVE += ["ar1", "ar10", "ar100", "ar_small", "ar_medium", "ar_large"]


def scene(truth, found, crowd=(), difficult=()):
    """Rows are corners and a class, then for a detection its score."""
    truth, found = (
        np.reshape(truth, (-1, 5)).astype(float),
        np.reshape(found, (-1, 6)).astype(float),
    )
    found, rows = found[np.argsort(-found[:, 5], kind="stable")], np.arange(len(truth))
    flags = np.isin(rows, crowd), np.isin(rows, difficult), (truth[:, 2:4] - truth[:, :2]).prod(1)
    labels, classes = truth[:, 4].astype(int), found[:, 4].astype(int)
    return Scene(
        np.array([500, 500]), truth[:, :4], labels, *flags, found[:, :4], classes, found[:, 5]
    )


def report_on(source, split, detections_for, folder=None):
    """Score rows of corners, class and score, given for each position of a split."""
    report = Report(source.class_names, split, 0.5)
    for at, (_, record) in enumerate(split.records()):
        batch = {key: value.numpy()[None] for key, value in split.example(record).items()}
        rows = np.reshape(sorted(detections_for(at), key=lambda row: -row[5]), (1, -1, 6))
        boxes = rows[..., :4] / np.tile(batch["size"][0, ::-1], 2)
        report.add(batch, {"boxes": boxes, "classes": rows[..., 4], "scores": rows[..., 5]})
    figures = report.result()
    return figures, folder and report.write_details(folder)


@needs_real_data
def test_cocos_figures_on_the_published_case():
    truth, found, wanted = (
        json.loads((CASES / name).read_text())
        for name in ("val2014_truth.json", "val2014_detections.json", "expected.json")
    )

    def rows(entries, image):
        own = [x for x in entries if x["image_id"] == image]
        corners = [np.cumsum(np.reshape(x["bbox"], (2, 2)), 0).ravel() for x in own]
        return [
            [*c, x["category_id"], *[x.get("score")] * ("score" in x)]
            for c, x in zip(corners, own, strict=True)
        ]

    images = sorted(image["id"] for image in truth["images"])
    summary = CocoScores(
        [scene(rows(truth["annotations"], x), rows(found, x)) for x in images], 91
    ).summary()
    published = {key.lower(): value for key, value in wanted["val2014_detections.json"].items()}
    assert [summary[key] for key in TWELVE] == pytest.approx(
        [published[k] for k in TWELVE], abs=1e-6
    )


@needs_real_data
@pytest.mark.filterwarnings("ignore:Reading the VOC")
@pytest.mark.slow
def test_vocs_figures_on_the_published_case():
    source = cf.data.load(DETECTION / "voc100")
    with (CASES / "voc100_detections.csv").open() as file:
        found = list(csv.reader(file))[1:]

    def detections_for(at):
        own = (row for row in found if row[0] == Path(source.undivided.describe(at)).stem)
        return [[*map(float, x[3:]), source.class_names.index(x[1]), float(x[2])] for x in own]

    figures, _ = report_on(source, source.undivided, detections_for)
    assert (figures["voc07_ap"], figures["voc_ap"]) == pytest.approx((0.607511, 0.613875), abs=1e-6)


@needs_real_data
@pytest.mark.filterwarnings("ignore:No training image")
def test_crowds_mask_areas_and_original_ids_against_pycocotools(tmp_path, rng):
    source = cf.data.load(DETECTION / "coco_tiny")
    listed = list(source.test.sizes_and_objects())

    def detections_for(at):
        (height, width), rows = listed[at]
        rows = np.repeat(rows, 3, 0)
        boxes = rows[:, :4] * [width, height, width, height]
        boxes += rng.normal(0, 0.1, boxes.shape) * np.tile(boxes[:, 2:] - boxes[:, :2], 2)
        return np.column_stack([boxes, rows[:, 4], rng.random(len(rows))]).tolist()

    figures, _ = report_on(source, source.test, detections_for, tmp_path)
    truth = COCO(DETECTION / "coco_tiny/annotations/instances_val2017.json")
    peer = COCOeval(truth, truth.loadRes(str(tmp_path / "coco_results.json")), "bbox")
    for step in (peer.evaluate, peer.accumulate, peer.summarize):
        step()
    assert sum(each["iscrowd"] for each in truth.anns.values()) == 5 and figures["ap"] > 0.2
    assert [figures[key] for key in TWELVE] == pytest.approx(peer.stats, abs=1e-6)


def test_crowds_and_difficult_objects_count_neither_way():
    truth = [[0, 0, 10, 10, 0], [100, 100, 200, 200, 0], [300, 0, 320, 20, 0]]
    found = [[110, 110, 120, 120, 0, 0.9], [300, 0, 320, 20, 0, 0.8], [0, 0, 10, 10, 0, 0.7]]
    scenes = [scene(truth, found, crowd=[1], difficult=[2])]
    assert CocoScores(scenes, 1).summary()["ap"] == pytest.approx(1)
    assert Ranking.of(scenes).voc_figures() == {"voc_ap": 1, "voc07_ap": 1}
    assert Ranking.of([scene(truth, found[::2])]).voc_figures()["voc_ap"] == pytest.approx(1 / 6)


def test_no_detections_and_crowded_images():
    grid = [[10 * n, 0, 10 * n + 9, 9, 0] for n in range(130)]
    assert CocoScores([scene(grid, [])], 1).summary()["ap"] == 0
    crowded = CocoScores([scene(grid, [[*row, 0.5] for row in grid])], 1, by_size=False)
    assert (crowded.limit, crowded.summary()["ap"]) == (130, pytest.approx(1))


def test_the_threshold_parts_hits_from_false_alarms():
    truth = [[0, 0, 10, 10, 0], [20, 0, 30, 10, 1]]
    found = [[*truth[0], 0.9], [*truth[1], 0.4], [*truth[0], 0.2], [50, 50, 60, 60, 1, 0.1]]
    ranking = Ranking.of([scene(truth, found)])
    assert ranking.best_threshold() == pytest.approx(0.3)
    assert ranking.at(0.15) == {"precision": 2 / 3, "recall": 1}


def test_localisation_allows_one_box_for_each_of_the_best_classes():
    box, elsewhere = [0, 0, 50, 50], [90, 90, 99, 99]
    second = scene([[*box, 3]], [[*box, 1, 0.9], [*box, 3, 0.8]])
    assert (second.localisation_error(1), second.localisation_error(5)) == (1, 0)
    assert scene([[*box, 3]], [[*elsewhere, 3, 0.9], [*box, 3, 0.8]]).localisation_error(5) == 1
