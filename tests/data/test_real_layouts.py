"""Data that is ambiguous or incomplete: the cause is named, and the remedy that we offer works."""

import io
import json
import shutil
import sqlite3
import tarfile
import zipfile

import keras
import numpy as np
import pytest
from PIL import Image
from shapes import coco_content, draw_scenes, objects_of, put, save_images, write_voc, write_yolo
from sklearn.metrics import average_precision_score
from support import SHARED_DATA, colour_model, write_colours, write_images
from tools_exports import write_table

import keras_cnnfam as cf
from keras_cnnfam.cli.main import main
from keras_cnnfam.data import checked_files
from keras_cnnfam.data.opening import open_data
from keras_cnnfam.data.reading import Reading
from keras_cnnfam.layers.detection.suppression import suppress
from keras_cnnfam.tasks.multilabel.scores import score_tags

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SCENES = draw_scenes(6)
TILES = SHARED_DATA / "segmentation/magnetic-tile"
FROM_SCRATCH = {"model": "resnet8", "weights": None, "image_size": 16, "verbose": False}


def opened(data, **reading):
    return open_data(data, Reading(**reading))


def names_in(split):
    return sorted(split.describe(at) for at in range(len(split)))


def boxes_in(data, **reading):
    found = opened(data, **reading)
    return objects_of(found.sets["train"], found.names)


def table_of(folder, header, rows):
    write_images(folder, *(f"{number}.png" for number in range(len(rows))))
    lines = ([f"{number}.png", *row] for number, row in enumerate(rows))
    write_table(folder / "labels.csv", [["path", *header], *lines])
    return folder / "labels.csv"


@pytest.mark.skipif(not TILES.exists(), reason="needs the magnetic tiles")
def test_real_masks_are_left_out_and_their_photos_kept():
    names = names_in(open_data(TILES, Reading(["classes"])).sets["train"])
    assert len(names) == 542 and all(name.endswith(".jpg") for name in names)


def test_photos_that_only_share_a_name_or_look_flat_are_kept(tmp_path):
    write_colours(tmp_path, {"mask": 4, "no_mask": 4})
    for number in range(4):
        Image.new("L", (36, 36), 9 * number).save(tmp_path / f"mask/blank{number}.png")
        Image.fromarray(SCENES[f"s0_{number}.png"][0]).save(tmp_path / f"mask/{number}.png")
        Image.fromarray(~SCENES[f"s0_{number}.png"][0]).save(tmp_path / f"mask/{number}_2.png")
    assert opened(tmp_path).sets["train"].class_counts().tolist() == [16, 4]
    Image.open(tmp_path / "mask/0.jpg").save(tmp_path / "mask/0.webp", lossless=True)
    assert "0.webp (of 0.jpg)" in opened(tmp_path).left_out["Masks or other twins of photos"][0]


def test_photos_and_their_masks_are_not_two_classes(tmp_path):
    save_images(tmp_path / "images", SCENES)
    masks = {name: (pixels[..., 0] // 200, ()) for name, (pixels, _) in SCENES.items()}
    save_images(tmp_path / "masks", masks)
    with pytest.raises(cf.UsageError, match="has 1 class"), pytest.warns(match="Masks or other"):
        open_data(tmp_path, Reading(["classes"]))


def test_exclude_holds_in_every_command_and_for_the_runs_own_data(
    tmp_path, capsys, without_exports
):
    photos = write_colours(tmp_path / "my old photos", {"r": 12, "g": 12, "Old": 2})
    write_images(photos, "r/x_bad.png", "g/inner/y.png")
    globs = ["*old*", "*_BAD.png", "inner/*"]
    cf.finetune(photos, tmp_path / "run", epochs=1, exclude=globs, **FROM_SCRATCH)
    listed = json.loads((tmp_path / "run/images.json").read_text())
    assert sum(len(listed[role]) for role in ("train", "validation", "test")) == 24
    assert main(["evaluate", str(tmp_path / "run")]) == 0
    capsys.readouterr()
    flags = [word for glob in globs for word in ("--exclude", glob)]
    assert main(["predict", str(tmp_path / "run"), str(photos), *flags]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 24
    assert len(cf.embed(colour_model("rgb"), photos, exclude=globs)) == 24
    with pytest.warns(UserWarning, match="--exclude typo matches nothing"):
        cf.data.load(photos, exclude="typo")


def test_exclude_drops_what_a_table_or_an_annotation_names(tmp_path):
    table = table_of(tmp_path / "table", ["label"], "abab")
    found = opened(table, exclude=["3.*"])
    assert names_in(found.sets["train"]) == ["0.png", "1.png", "2.png"]
    assert list(found.left_out) == ["Excluded"]
    found = opened(write_voc(tmp_path / "voc", SCENES), exclude=["s0_1.png"])
    assert len(found.sets["train"]) == 5 and list(found.left_out) == ["Excluded"]


def test_namesakes_are_refused_until_one_is_excluded(tmp_path):
    write_images(tmp_path, *(f"{folder}/{n}.png" for folder in ("big", "small") for n in "pq"))
    table = put(tmp_path / "labels.csv", "id,label\np,a\nq,b")
    with pytest.raises(cf.UsageError, match=r"Line 2 .* could be .*big.* or .*small.* --exclude"):
        opened(table)
    assert names_in(opened(table, exclude=["small"]).sets["train"]) == ["big/p.png", "big/q.png"]
    put(table, "id,label\nsmall/p,a\nsmall/q,b")
    assert names_in(opened(table).sets["train"]) == ["small/p.png", "small/q.png"]


def test_a_missing_file_never_stands_for_its_namesake(tmp_path):
    write_images(tmp_path, "cat/1.png", "cat/2.png", "dog/3.png", "dog/4.png")
    rows = "".join(f"/gone/{x}.png,{x[:3]}\n" for x in ("cat/1", "cat/2", "dog/3", "cat/4"))
    with pytest.raises(cf.UsageError, match=r"cat/4.png \(No such file"):
        opened(put(tmp_path / "labels.csv", rows))


def test_two_tables_are_refused_until_one_is_named_or_excluded(tmp_path):
    table = table_of(tmp_path, ["label"], "abab")
    shutil.copy(table, tmp_path / "older.csv")
    with pytest.raises(cf.UsageError, match=r"labels.csv and older.csv could each label"):
        opened(tmp_path)
    assert opened(table).names == opened(tmp_path, exclude=["older.csv"]).names == ("a", "b")


def test_a_competitions_test_table_without_labels_is_left_out(tmp_path):
    write_images(tmp_path, "train/a.png", "train/b.png", "test/c.png")
    put(tmp_path / "train.csv", "name,sex,target\na,f,0\nb,m,1")
    put(tmp_path / "test.csv", "name,sex\nc,f")
    found = opened(tmp_path)
    assert (list(found.sets), found.names) == (["train"], ("0", "1"))
    assert found.left_out["Images that nothing labels"] == [str(tmp_path / "test/c.png")]


def test_folders_that_may_be_sets_are_refused_until_renamed_or_called_classes(tmp_path):
    write_colours(tmp_path / "data/oppi", {"r": 8, "g": 8})
    write_colours(tmp_path / "data/koe", {"r": 2, "g": 2})
    with pytest.raises(cf.UsageError, match=r"rename them train, .* --task classification"):
        opened(tmp_path / "data")
    options = FROM_SCRATCH | {"dry_run": True, "task": "classification"}
    assert cf.finetune(tmp_path / "data", tmp_path / "run", **options)["read"] == {"train": 20}
    (tmp_path / "data/koe").rename(tmp_path / "data/test")
    assert opened(tmp_path / "data").names == ("g", "r")


def test_folders_are_classes_beside_a_table_unless_they_are_its_ids(tmp_path):
    write_images(tmp_path, "ann/1.png", "ann/2.png", "bob/3.png", "bob/4.png")
    rows = "\n1,ann,x\n2,ann,y\n3,bob,x\n4,bob,y"
    put(tmp_path / "a.csv", f"image,kind,label{rows}")
    with pytest.warns(UserWarning, match="To use the labels of a.csv, name that"):
        assert opened(tmp_path).names == ("ann", "bob")
    assert opened(tmp_path / "a.csv").names == ("x", "y")
    put(tmp_path / "a.csv", f"image,patient,label{rows}")
    assert opened(tmp_path).names == ("x", "y")


def test_a_cameras_names_are_no_classes(tmp_path):
    write_images(tmp_path, *(f"{start}_{n}.png" for start in ("IMG", "DSC") for n in range(4)))
    with pytest.raises(cf.UsageError, match="has no class folders"):
        opened(tmp_path)


def test_yolo_rows_that_fit_two_readings_are_refused_until_the_yaml_says(tmp_path):
    write_images(tmp_path, "a.png")
    put(tmp_path / "a.txt", "0 0.4 0.4 0.6 0.6 0.2 0.6")
    with pytest.raises(cf.UsageError, match="Put `task: segment` or `task: pose` in data"):
        opened(tmp_path)
    for task, wanted in (("segment", (1, 2, 3, 3)), ("pose", (0.5, 0.5, 3.5, 3.5))):
        put(tmp_path / "data.yaml", f"task: {task}")
        assert boxes_in(tmp_path) == {"a.png": [("0", *wanted)]}


def test_yolo_images_without_a_file_are_counted(tmp_path):
    write_yolo(tmp_path / "labels", tmp_path / "images", draw_scenes(14))
    with pytest.warns(UserWarning, match="No label file, so learnt as background: 2 image"):
        opened(tmp_path)


def test_four_numbers_that_fit_two_readings_follow_their_heading(tmp_path):
    with pytest.warns(UserWarning, match="head it xyxy or cxcywh"):
        found = boxes_in(table_of(tmp_path, ["bbox"], [["[1, 1, 2, 2]"]]))
    assert found == {"0.png": [("object", 1, 1, 3, 3)]}
    for heading, wanted in (("xyxy", (1, 1, 2, 2)), ("cxcywh", (0, 0, 2, 2))):
        table = table_of(tmp_path, [heading], [["[1, 1, 2, 2]"]])
        assert boxes_in(table) == {"0.png": [("object", *wanted)]}


def test_the_format_with_most_images_is_read_and_the_other_can_be_had(tmp_path):
    write_voc(tmp_path, {"s0_0.png": SCENES["s0_0.png"]})
    save_images(tmp_path, SCENES)
    put(tmp_path / "all.json", json.dumps(coco_content(SCENES)))
    with pytest.warns(UserWarning, match="Reading the COCO JSON .* VOC XML .* --exclude"):
        assert len(boxes_in(tmp_path)) == 6
    assert len(boxes_in(tmp_path, exclude=["all.json"])) == 1


def test_cocos_own_crowds_stay_and_its_images_without_answers_go(tmp_path):
    save_images(tmp_path, SCENES | (hidden := draw_scenes(2, seed=1)))
    content = coco_content(SCENES)
    content["annotations"][0] |= {"iscrowd": 1, "segmentation": {"counts": [], "size": [1, 1]}}
    put(tmp_path / "train.json", json.dumps(content))
    put(tmp_path / "test.json", json.dumps(coco_content(hidden) | {"annotations": []}))
    (split,) = opened(tmp_path).sets.values()
    assert sum(rows[:, 5].sum() for _, rows in split.sizes_and_objects()) == 1


def test_cvats_tracks_are_read_by_frame(tmp_path):
    write_images(tmp_path, *(f"images/frame_00000{number}.PNG" for number in range(3)))
    boxes = (
        f'<box frame="{n}" outside="{n // 2}" xtl="{n}" ytl="1" xbr="4" ybr="3"/>' for n in range(3)
    )
    put(
        tmp_path / "a.xml",
        f'<annotations><track label="car">{"".join(boxes)}</track></annotations>',
    )
    assert list(boxes_in(tmp_path).values()) == [[("car", 0, 1, 4, 3)], [("car", 1, 1, 4, 3)]]


@pytest.mark.parametrize(
    ("heading", "cells", "kind", "count"),
    [
        ("Target", ["0", "1", "2", "0 1", "1 2", "0", "2"], "tags", 3),
        ("attribute_ids", ["12 345", "7", "7 345", "12"], "tags", 3),
        ("x", ["12 345", "12 678", "12", "345", "678"], "tags", 3),
        ("labels", ["1,2", "2", "1", "2,3"], "tags", 3),
        ("price", ["12 345", "7", "1 200,5", "950"], "numbers", 1),
        ("rating", ["1,5", "2,5", "1", "2", "5"], "numbers", 1),
    ],
)
def test_numbered_tags_are_told_from_numbers(heading, cells, kind, count, tmp_path):
    found = opened(table_of(tmp_path, [heading], [[cell] for cell in cells]))
    assert (found.kind, len(found.names)) == (kind, count)


@pytest.mark.parametrize(
    ("rows", "wanted"),
    [
        (["1.0,1", "0.0,", "-1.0,-1", ",1"], [[1, 1], [0, 0], [-1, -1], [-1, 1]]),
        (["1,1", "-1,-1", "-1,1", "1,-1"], [[1, 1], [0, 0], [0, 1], [1, 0]]),
        (["x,x", ",", "?,x", "x,"], [[1, 1], [0, 0], [-1, 1], [1, 0]]),
    ],
)
def test_a_cell_that_says_neither_yes_nor_no_is_unknown(rows, wanted, tmp_path):
    table = table_of(tmp_path, "ab", [row.split(",") for row in rows])
    found = opened(table).sets["train"].targets["target"]
    assert np.nan_to_num(found, nan=-1).tolist() == wanted


def test_a_hospitals_findings_are_tags_beside_its_patients_facts(tmp_path):
    rows = [["F", 30 + n, n % 2, "" if n % 3 else 1, n % 3 - 1] for n in range(6)]
    found = opened(table_of(tmp_path, ["Sex", "Age", "Edema", "Clear", "Mass"], rows))
    assert (found.kind, found.names) == ("tags", ("Edema", "Clear", "Mass"))


def test_unknown_tags_have_no_say_in_the_loss_or_the_score(rng):
    truth, scores = rng.choice([0, 1, np.nan], (60, 2)), rng.random((60, 2))
    each = [
        average_precision_score(x[x >= 0], y[x >= 0])
        for x, y in zip(truth.T, scores.T, strict=True)
    ]
    assert score_tags(truth, scores)["mean_ap"] == pytest.approx(np.mean(each))
    task = cf.tasks.MultiLabel()
    task.model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)])
    logits = [np.float32([[0, each]]) for each in (-9, 9)]
    losses = [
        task.losses({"target": np.float32([[1, np.nan]])}, [x])["cross_entropy"] for x in logits
    ]
    assert np.ravel(losses) == pytest.approx([np.log(2) / 2] * 2)


def test_a_run_learns_and_reports_around_unknown_tags(tmp_path, rng, without_exports):
    truth = rng.integers(0, 2, (80, 3))
    images = np.uint8(truth[:, None, None] * 150 + rng.integers(0, 100, (80, 8, 8, 3)))
    # Most of the images that have a tag say -1 for it.
    data = images, np.where(truth & (rng.random((80, 3)) < 0.6), -1, truth)
    norm = keras.layers.BatchNormalization()
    model = keras.Sequential([keras.Input((8, 8, 3)), keras.layers.Conv2D(8, 1), norm])
    norm.moving_variance.assign(np.full(8, 1e4))
    norm.moving_mean.assign(np.ones(8))  # so that it passes for pretrained
    metrics = cf.finetune(data, tmp_path / "run", model=model, epochs=2, verbose=False)
    figures = cf.evaluate(tmp_path / "run", data, out=tmp_path / "report")
    assert metrics["mean_ap"] > 0.95 and figures["precision"] > 0.9
    assert all(np.isfinite(weight).all() for weight in cf.load(tmp_path / "run").get_weights())


def test_an_archive_inside_another_is_opened_and_none_writes_outside(tmp_path):
    table = table_of(tmp_path / "train", ["label"], "abab")
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("train.csv", table.read_text())
        table.unlink()
        archive.write(shutil.make_archive(tmp_path / "x", "zip", tmp_path, "train"), "train.zip")
    assert len(opened(tmp_path / "all.zip").sets["train"]) == 4
    with tarfile.open(tmp_path / "bad.tar.gz", "w:gz") as archive:
        archive.addfile(tarfile.TarInfo("../../outside.png"), io.BytesIO())
    with pytest.raises(cf.UsageError, match=r"Cannot unpack .* outside the destination"):
        opened(tmp_path / "bad.tar.gz")


def test_a_second_command_decodes_only_what_has_changed(tmp_path, monkeypatch):
    monkeypatch.setenv("CNNFAM_WEIGHTS", str(tmp_path / "cache"))
    photos, decoded = write_colours(tmp_path / "photos", {"r": 3, "g": 3}), []
    first, inspect = opened(photos).sets["train"], checked_files.inspect_file
    monkeypatch.setattr(
        checked_files, "inspect_file", lambda *x: decoded.append(x[0]) or inspect(*x)
    )
    second = opened(photos).sets["train"]
    assert not decoded and (first.sketches() == second.sketches()).all()
    (photos / "r/0.jpg").write_bytes((photos / "r/0.jpg").read_bytes()[:200])
    with pytest.raises(cf.UsageError, match=r"Cannot read 1 file.*0.jpg"):
        opened(photos)
    assert decoded == [photos / "r/0.jpg"]

    file = tmp_path / "cache" / checked_files.FILE
    (sealed,) = sqlite3.connect(file).execute("select sealed from files").fetchone()
    assert np.frombuffer(sealed, "uint8").std() > 70  # as of noise, and of no picture
    assert b"photos" not in file.read_bytes()
    file.write_bytes(b"damaged" * 99)
    assert len(opened(photos, skip_unreadable=True).sets["train"]) == 5


def test_a_box_that_is_clipped_to_nothing_is_no_detection():
    boxes, scores = np.float32([[9, 2, 9, 6], [1, 1, 5, 5]]), np.float32([0.9, 0.5])
    kept, is_real = suppress(boxes, scores, np.zeros(2), 0.5, 0.0, 2)
    assert np.asarray(kept)[is_real].tolist() == [1]


@pytest.mark.parametrize("depth", [100, 900, 100_000])
def test_a_deeply_nested_recipe_is_refused(depth, tmp_path):
    file = put(tmp_path / "recipe.json", '{"model_args":' * depth + "1" + "}" * depth)
    with pytest.raises(cf.UsageError, match="nested too deeply"):
        cf.get_recipe(file)
