"""Masks in the layouts and forms that users have, against the labels that they were made from."""

import json
from dataclasses import replace

import numpy as np
import pytest
from masked import save, scene, write_masked
from matplotlib.path import Path as Polygon
from PIL import Image

import keras_cnnfam as cf
from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.opening import open_data
from keras_cnnfam.data.reading import Reading

COLOURS = np.uint8([(0, 0, 0), (128, 0, 0), (0, 128, 0)])
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def read(folder, *ignore, kinds=("masks",)):
    """Return the data, and each photo's labels by the number in its name."""
    opened = open_data(folder, Reading(kinds, ignore=ignore))
    return opened, {
        int("".join(filter(str.isdigit, split.describe(at).replace("8bit", "")))): split.mask_at(at)
        for split in opened.sets.values()
        for at in range(len(split))
    }


def write(folder, photo_name="images/{}.jpg", mask_name="masks/{}.png", form=lambda x: x):
    for n in range(4):
        photo, labels = scene(n)
        role = ("train", "test")[n // 2]
        save(photo, folder / photo_name.format(n, role=role))
        save(form(labels), folder / mask_name.format(n, role=role))
    return folder


def assert_labels(found, change=lambda x: x):
    assert sorted(found) == [0, 1, 2, 3]
    for n, labels in found.items():
        np.testing.assert_array_equal(labels, change(scene(n)[1]))


@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("images/{}.jpg", "masks/{}.png"),
        ("{role}/{}.jpg", "{role}annot/{}.png"),
        ("{role}_images/{}.png", "{role}_labels/{}_L.png"),
        ("img_dir/{role}/{}.tif", "ann_dir/{role}/{}.tif"),
        ("leftImg8bit/{role}/a_{}_leftImg8bit.png", "gtFine/{role}/a_{}_gtFine_labelIds.png"),
        ("Images/{}.JPG", "annotations/trimaps/{}.PNG"),
        ("{}.jpg", "{}.png"),
        ("{}_sat.jpg", "{}_mask.png"),
        ("image_{}.png", "mask_{}.png"),
        ("a {}.png", "a {}-Segmentation.bmp"),
        ("raw/{}.png", "drawn/{}.png"),
    ],
)
def test_a_layout_is_read_without_a_flag(photo, mask, tmp_path):
    opened, found = read(write(tmp_path, photo, mask), kinds=Reading().kinds)
    assert (opened.kind, len(opened.sets)) == ("masks", 2 if "role" in photo else 1)
    assert_labels(found)


def paletted(labels, order=(0, 1, 2)):
    picture = Image.fromarray(np.uint8(order)[labels])
    picture.putpalette(COLOURS[np.argsort(order)].tobytes())
    return picture


@pytest.mark.parametrize(
    ("form", "values"),
    [
        (lambda x: x + 1, ("1", "2", "3")),
        (lambda x: np.uint8([0, 128, 255])[x], ("0", "128", "255")),
        (lambda x: np.uint16([7, 300, 10_000])[x], ("7", "300", "10000")),
        (lambda x: np.dstack([x] * 3), ("0", "1", "2")),
        (paletted, ("0", "1", "2")),
        (lambda x: COLOURS[[0, 2, 1]][x], ("0", "#008000", "#800000")),
    ],
)
def test_a_form_is_read_and_written_back_alike(form, values, tmp_path):
    opened, found = read(write(tmp_path, form=form))
    legend = opened.sets["train"].legend
    assert legend.values == values
    assert_labels(found)
    written, own = legend.picture(legend.pixels()[found[0]]), Image.open(tmp_path / "masks/0.png")
    np.testing.assert_array_equal(written.convert(own.mode), own)
    assert written.getpalette() is None or written.getpalette()[:9] == COLOURS.ravel().tolist()


def test_palettes_that_differ_from_file_to_file_are_read_by_colour(tmp_path):
    write(tmp_path, form=paletted)
    save(paletted(scene(1)[1], (2, 0, 1)), tmp_path / "masks/1.png")
    assert_labels(read(tmp_path)[1], lambda x: np.uint8([0, 2, 1])[x])


def test_soft_edges_are_cut_at_the_half(tmp_path):
    def soft(labels):
        small = Image.fromarray(np.uint8(labels > 0) * 255).resize((31, 23), Image.BILINEAR)
        return np.asarray(small.resize((56, 40), Image.BILINEAR))

    opened, found = read(write(tmp_path, form=soft))
    assert opened.names == ("background", "foreground")
    assert_labels(found, lambda x: soft(x) > 127)


def test_void_values_and_class_names(tmp_path):
    write(tmp_path, form=lambda x: np.uint8([0, 3, 255])[x])
    assert_labels(read(tmp_path)[1], lambda x: np.uint8([0, 1, 255])[x])
    assert_labels(read(tmp_path, "none")[1])
    assert_labels(read(tmp_path, "3")[1], lambda x: np.uint8([0, 255, 1])[x])
    for name, text in {
        "classes.txt": "sky\r\nsea\r\nsand\r\nrøad 2\r\n",
        "_classes.csv": "\ufeffPixel Value, Class\n3, røad\n0, sky\n",
    }.items():
        (tmp_path / name).write_text(text, "utf-8")
        assert read(tmp_path)[0].names == ("sky", "røad 2" if "txt" in name else "røad")
        (tmp_path / name).unlink()


def test_voc_is_read_by_its_own_lists(tmp_path):
    write(tmp_path, "JPEGImages/{}.jpg", "SegmentationClass/{}.png", paletted)
    write(tmp_path, "JPEGImages/{}.jpg", "SegmentationObject/{}.png", lambda x: 2 - x)
    save(scene(9)[0], tmp_path / "JPEGImages/9.jpg")
    (tmp_path / "ImageSets/Segmentation").mkdir(parents=True)
    (tmp_path / "ImageSets/Segmentation/train.txt").write_text("0\n1\n2\n")
    (tmp_path / "ImageSets/Segmentation/val.txt").write_text("3\n")
    opened, found = read(tmp_path)
    assert [len(split) for split in opened.sets.values()] == [3, 1]
    assert_labels(found)


@pytest.mark.parametrize("is_drawn_upright", [True, False])
@pytest.mark.parametrize(("orientation", "quarters"), [(3, 2), (6, 1), (8, 3)])
def test_an_exif_turn_does_not_part_a_photo_from_its_mask(
    orientation, quarters, is_drawn_upright, tmp_path
):
    tags = Image.Exif()
    tags[274] = orientation
    write(tmp_path, form=lambda x: x if is_drawn_upright else np.rot90(x, quarters))
    for n in range(4):
        save(np.rot90(scene(n)[0], quarters), tmp_path / f"images/{n}.jpg", exif=tags)
    assert_labels(read(tmp_path)[1])


@pytest.mark.parametrize("form", ["coco", "runs", "yolo", "labelme"])
def test_outlines_fill_the_pixels_that_matplotlib_finds_inside(form, tmp_path, rng):
    centres = np.stack(np.meshgrid(np.arange(56), np.arange(40)), -1).reshape(-1, 2) + 0.5
    coco, expected = {"images": [], "annotations": [], "categories": [{"id": 5, "name": "a"}]}, {}
    for n in range(4):
        save(scene(n)[0], tmp_path / f"{n}.jpg")
        corners = rng.uniform(0, 1, (3 + n, 2)) * (56, 40)
        expected[n] = Polygon(corners).contains_points(centres).reshape(40, 56)
        ends = np.flatnonzero(np.diff(expected[n].T.ravel(), prepend=False)).tolist()
        runs = {"counts": np.diff([0, *ends, 40 * 56]).tolist(), "size": [40, 56]}
        outline = runs if form == "runs" else [corners.ravel().tolist()]
        coco["images"].append({"id": n, "file_name": f"{n}.jpg", "width": 56, "height": 40})
        coco["annotations"].append({"image_id": n, "category_id": 5, "segmentation": outline})
        if form == "yolo":
            (tmp_path / "classes.txt").write_text("a")
            numbers = [0, *(corners / (56, 40)).ravel()]
            (tmp_path / f"{n}.txt").write_text(" ".join(map(str, numbers)))
        elif form == "labelme":
            shape = {"label": "a", "points": corners.tolist(), "shape_type": "polygon"}
            (tmp_path / f"{n}.json").write_text(json.dumps({"shapes": [shape]}))
        else:
            (tmp_path / "all.json").write_text(json.dumps(coco))
    opened, found = read(tmp_path)
    assert opened.names == ("background", "a")
    np.testing.assert_array_equal([found[n] for n in expected], [*expected.values()])


def test_bad_masks_are_refused_by_name(tmp_path, rng):
    mask, blank = tmp_path / "masks/2.png", np.zeros((40, 56), "uint8")
    for spoil, words in (
        (mask.unlink, r"no mask for 1 photo.*2\.jpg"),
        (lambda: save(blank[1:], mask), r"2\.png \(it is 56x39, and its photo 56x40"),
        (lambda: save(blank, mask, format="JPEG"), r"2\.png \(it is a JPEG"),
        (lambda: mask.write_bytes(b"\x89PNG"), r"Cannot use 1 mask.*2\.png"),
        (lambda: save(rng.integers(0, 200, (40, 56), "uint8"), mask), r"fill no region.*2\.png"),
        (lambda: save(rng.integers(0, 256, (40, 56, 3), "uint8"), mask), r"2\.png has 2,2\d\d val"),
        (lambda: mask.rename(mask.with_suffix(".jpg")), r"2\.jpg is a JPEG"),
    ):
        write(tmp_path)
        spoil()
        with pytest.raises(UsageError, match=words):
            read(tmp_path)


def test_class_folders_with_masks_need_a_task(tmp_path):
    for name in ("crack", "dent"):
        write(tmp_path / name, "{}.jpg", "{}.png")
    with pytest.raises(UsageError, match="--task segmentation or classification"):
        open_data(tmp_path, Reading())


@pytest.mark.parametrize("crop", [None, (20, 24)])
def test_augmented_masks_stay_on_their_patches(crop, tmp_path):
    train = replace(cf.data.load(write_masked(tmp_path, 8), masks=True).train, crop=crop)
    ops = cf.data.augmentation("masks_flip", 48)
    images, masks = next(cf.data.training_batches(train, ops, 8).as_numpy_iterator())
    reds = images[..., 0] - images[..., 1]
    assert np.mean(np.select([reds > 90, reds < -90], [1, 2]) == masks) > 0.97
    assert np.mean(masks > 0) > (0.15 if crop else 0.05)
