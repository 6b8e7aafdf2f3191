"""Boxes as the common tools write them."""

import json
import time

import numpy as np
import pytest
from PIL import Image, ImageOps
from shapes import (
    DETECTION,
    coco_content,
    draw_scenes,
    needs_real_data,
    objects_of,
    put,
    save_images,
    voc_text,
    write_coco,
    write_voc,
    write_yolo,
)
from support import write_images

import keras_cnnfam as cf
from keras_cnnfam.data.readers import boxes as box_reader

TRAIN, TEST = draw_scenes(7), draw_scenes(2, seed=1)
SPLITS = {"train": TRAIN, "valid": TEST}


def rows(scenes):
    return [(name, *each) for name, (_, objects) in scenes.items() for each in objects or [()]]


def labelimg(root):
    for split, scenes in SPLITS.items():
        write_voc(root / split, scenes)


def voc_kit(root):
    write_voc(root / "Annotations", TRAIN | TEST, root / "JPEGImages")
    save_images(root / "SegmentationClass", TRAIN)
    for split, scenes in (("trainval", TRAIN), ("test", TEST)):
        put(root / f"ImageSets/Main/{split}.txt", "\r\n".join(name[:-4] for name in scenes))


def roboflow_coco(root):
    for split, scenes in SPLITS.items():
        write_coco(root / split, scenes)


def coco_2017(root):
    for split, scenes in (("train2017", TRAIN), ("val2017", TEST)):
        save_images(root / split, scenes)
        file = put(root / f"annotations/instances_{split}.json", "")
        file.write_text(json.dumps(coco_content(scenes)), "utf-16")
        put(root / f"annotations/captions_{split}.json", '{"images": [], "annotations": []}')


def roboflow_yolo(root):
    for split, scenes in SPLITS.items():
        write_yolo(root / split / "labels", root / split / "images", scenes)
    put(root / "data.yaml", "train: ../train/images\nval: ../valid/images\nnames: [red, blue]")
    put(root / "README.roboflow.txt", "Exported in 2024.")


def ultralytics(root):
    for split, scenes in (("a", TRAIN), ("b", TEST)):
        write_yolo(root / "labels" / split, root / "images" / split, scenes)
    put(root / "set.yml", "path: /gone\ntrain: images/a\nval: images/b\nnames: {1: blue, 0: red}")


def cvat_yolo(root):
    for split, scenes in SPLITS.items():
        write_yolo(root / f"obj_{split}_data", root / f"obj_{split}_data", scenes)
    put(root / "obj.names", "\ufeffred\r\nblue\r\n\r\n")


def labelimg_yolo(root):
    for split, scenes in SPLITS.items():
        write_yolo(root / split, root / split, scenes)
        put(root / split / "classes.txt", "red\nblue\n")


def cvat_xml(root):
    save_images(root / "images", TRAIN | TEST)
    images = "".join(
        f'<image name="{name}" subset="{split.title()}">'
        + "".join(
            f'<polygon label="{x}" points="{a},{b};{c},{b};{c},{d}"/>' for x, a, b, c, d in objects
        )
        + "</image>"
        for split, scenes in SPLITS.items()
        for name, (_, objects) in scenes.items()
    )
    put(root / "annotations.xml", f"<annotations>{images}</annotations>")


def createml(root):
    def entry(label, a, b, c, d):
        place = {"x": (a + c) / 2, "y": (b + d) / 2, "width": c - a, "height": d - b}
        return {"label": label, "coordinates": place}

    for split, scenes in SPLITS.items():
        save_images(root / split, scenes)
        for name, (_, objects) in scenes.items():
            content = [{"image": name, "annotations": [entry(*each) for each in objects]}]
            put((root / split / name).with_suffix(".json"), json.dumps(content))


def spreadsheet(root):
    save_images(root / "photos", TRAIN | TEST)
    lines = ["My boxes", "", "Split;Photo;Kind;X min;X max;Y min;Y max"]
    for split, scenes in SPLITS.items():
        for name, *each in rows(scenes):
            cells = [each[0], *(f"{each[at]},0" for at in (1, 3, 2, 4))] if each else []
            lines.append(";".join([split, f"photos\\{name}", *cells]))
    put(root / "boxes.csv", "\n".join(lines))


def retinanet(root):
    for split, scenes in SPLITS.items():
        save_images(root / "images", scenes)
        lines = (",".join(map(str, [name, *each[1:], *each[:1]])) for name, *each in rows(scenes))
        put(root / f"{split}.csv", "\n".join(lines))


@pytest.mark.filterwarnings("ignore:No label file", "error:^(?!No label):UserWarning")
@pytest.mark.parametrize(
    "layout",
    [
        *(labelimg, voc_kit, roboflow_coco, coco_2017, roboflow_yolo, ultralytics, cvat_yolo),
        *(labelimg_yolo, cvat_xml, createml, spreadsheet, retinanet),
    ],
)
def test_every_layout_gives_the_same_boxes_and_splits(layout, tmp_path):
    layout(tmp_path)
    source = cf.data.load(tmp_path)
    assert source.class_names == ("blue", "red")
    for split, scenes in ((source.train, TRAIN), (source.test, TEST)):
        assert objects_of(split, source.class_names) == {k: v for k, (_, v) in scenes.items()}


@needs_real_data
@pytest.mark.filterwarnings("ignore:Reading the VOC")
def test_real_files_of_six_tools_agree():
    def read(path):
        source = cf.data.load(DETECTION / "voc100" / path)
        return {k: sorted(v) for k, v in objects_of(source.undivided, source.class_names).items()}

    wanted = read("")
    assert sum(map(len, wanted.values())) == 273
    for path in (DETECTION / "voc100/other_formats").iterdir():
        assert read(path) == wanted, path.name


def test_bad_boxes_are_named_and_no_object_becomes_background(tmp_path, monkeypatch):
    monkeypatch.setattr(box_reader, "MOST_BOXES", 4)
    write_voc(tmp_path, TRAIN)
    good = ("red", 1, 2, 9, 9)
    part = "<part><name>head</name><bndbox><xmin>1</xmin></bndbox></part>"
    objects = [good, ("red", 5, 5, 5, 9), ("red", -9, 2, 9, 9), ("red", 9, 9, 1, 2)]
    put(tmp_path / "s0_0.xml", voc_text(objects, extra=part))
    put(tmp_path / "s0_3.xml", voc_text([good, ("red", "nan", 1, 4, 4)]))
    put(tmp_path / "s0_4.xml", voc_text([good] * 5))
    (tmp_path / "s0_1.xml").unlink()
    (tmp_path / "s0_2.png").unlink()
    with pytest.warns(UserWarning) as caught:
        source = cf.data.load(tmp_path)
    said = "\n".join(str(each.message) for each in caught)
    for words in (
        "no area inside the image: 1 box(es): red (5, 5, 5, 9) of s0_0.png in s0_0.xml",
        "Clipped to the image: 1 box(es): red (-9, 2, 9, 9)",
        "corners are swapped: 1 box(es)",
        f"NaN or in a form that we do not read, so left out: 1 image(s): {tmp_path / 's0_3.png'}",
        f"limit of 4 boxes, so left out: 1 image(s): {tmp_path / 's0_4.png'}",
        f"Not annotated, so left out: 1 image(s): {tmp_path / 's0_1.png'}",
        "Annotated but not found, so left out: 1 image(s): s0_2",
    ):
        assert words in said
    found = objects_of(source.undivided, source.class_names)
    assert found["s0_0.png"] == [good, ("red", 0, 2, 9, 9), good]
    assert sorted(found) == ["s0_0.png", "s0_5.png", "s0_6.png"]


@pytest.mark.filterwarnings("ignore:Labelled before", "ignore:Resized since")
@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
def test_boxes_stay_on_their_object_under_exif_and_resizing(suffix, tmp_path):
    """Labelled on the upright photo, on the stored one, or on a larger copy."""
    stored = np.zeros((40, 64, 3), "uint8")
    stored[8:16, 8:32] = 255
    for orientation in range(1, 9):
        (exif := Image.Exif())[0x0112] = orientation
        for frame in ["upright", "larger", *["stored"] * (orientation > 4)]:
            stored[-1, -1, 0] += 9  # so that no two files are alike
            Image.fromarray(stored).save(
                file := tmp_path / f"{orientation}{frame}{suffix}", exif=exif
            )
            seen = (
                Image.fromarray(stored)
                if frame == "stored"
                else ImageOps.exif_transpose(Image.open(file))
            )
            scale = 2 if frame == "larger" else 1
            box = [scale * x for x in seen.split()[1].point(lambda x: 255 * (x > 128)).getbbox()]
            put(file.with_suffix(".xml"), voc_text([("bar", *box)], [scale * x for x in seen.size]))
    split = cf.data.load(tmp_path).undivided
    for at, (_, record) in enumerate(split.records()):
        example = split.example(record)
        ys, xs = np.nonzero(example["image"][..., 1] > 128)
        found = example["boxes"][0].numpy() * np.tile(example["size"][::-1], 2)
        wanted = [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]
        np.testing.assert_allclose(found, wanted, atol=0.01, err_msg=split.describe(at))


LAUGHS = '<!DOCTYPE a [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><annotation>&b;</annotation>'
COCO = json.dumps(coco_content(TRAIN))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("s0_0.xml", LAUGHS, "s0_0.xml defines XML entities"),
        ("s0_0.xml", voc_text([("a", 1, 1, 9, 9)])[:-9], "s0_0.xml is not valid XML"),
        ("s0_0.xml", voc_text([("a", 1, "one", 9, 9)]), "'one' in place of a number"),
        ("s0_0.xml", voc_text([("Cat", 1, 1, 9, 9), ("cat", 1, 1, 9, 9)]), "Spell them alike"),
        ("a.json", COCO[:-9], "a.json is not valid JSON"),
        ("a.json", '{"images": ' + "[" * 10**5, "a.json is not valid JSON"),
        ("a.json", COCO.replace('"category_id": 7', '"category_id": 8'), "category_id 8"),
        ("a.json", COCO.replace('"bbox"', '"box"'), "lacks 'bbox'"),
        ("a.json", COCO.replace("s0_", "t0_"), "None of the images"),
        ("a.json", '[{"annotations": [{"result": [{"from_name": "x"}]}]}]', "names no image file"),
        ("a.json", '{"shapes": [{"label": "a"}]}', "LabelMe JSON: an entry lacks 'points'"),
        ("a.json", '{"s0_0.png": {"shape_attributes": {}}}', "is VGG Image Annotator JSON"),
        ("a.csv", "file,x1,y1,x2,y2", "a header, but no rows"),
        ("s0_0.txt", "Car 0 0 1.5 1 1 9 9 1 1 1 1 1 1 1", "is KITTI text"),
        ("s0_0.txt", "0 0.5 0.5 0.2 0.2\n0 0.5 0.5 0.2", "is not a class, then a centre"),
        ("s0_0.txt", "0 30 30 20 20\n" * 3, "in other units"),
        ("a.csv", 'file,x1,y1,x2,y2\ns0_0.png,1,1,"1,234",9', "could mark thousands"),
        ("a.csv", "file;x1;y1;x2;y2\ns0_0.png;1,5;1;1.234;9", "could mark thousands"),
        ("a.csv", "file,a,b,x1,y1,x2,y2\ns0_0.png,p,q,1,1,9,9", "under the heading 'class'"),
    ],
    ids=lambda value: value[:24],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_refusal_names_the_cause(name, text, message, tmp_path):
    save_images(tmp_path, TRAIN)
    put(tmp_path / name, text)
    with pytest.raises(cf.UsageError, match=message):
        cf.data.load(tmp_path)


def test_huge_json_is_refused_unread(tmp_path):
    write_coco(tmp_path, TRAIN)
    with (tmp_path / "_annotations.coco.json").open("r+b") as file:
        file.truncate(2**31)
    started = time.monotonic()
    with pytest.raises(cf.UsageError, match="2,048 MiB, past the limit of 1,024"):
        cf.data.load(tmp_path)
    assert time.monotonic() - started < 5


def test_class_folders_stay_classes_unless_boxes_are_asked_for(tmp_path):
    for name, seed in (("cat", 0), ("dog", 1)):
        write_voc(tmp_path / name, draw_scenes(3, seed))
    with pytest.warns(UserWarning, match="--task detection"):
        assert cf.data.load(tmp_path).class_names == ("cat", "dog")
    assert cf.data.load(tmp_path, boxes=True).class_names == ("blue", "red")


def test_splits_may_reuse_file_names(tmp_path):
    for number, split in enumerate(("train", "val")):
        write_images(tmp_path, f"images/{split}/1.png")
        put(tmp_path / f"labels/{split}/1.txt", f"{number} .5 .5 1 1")
    put(tmp_path / "data.yaml", "names: [no, 007]")
    with pytest.warns(UserWarning, match="No training image has 1 class"):
        source = cf.data.load(tmp_path)
    assert objects_of(source.train, source.class_names) == {"1.png": [("no", 0, 0, 5, 5)]}
    assert source.test.describe(0).endswith("val/1.png") and source.class_names == ("007", "no")
