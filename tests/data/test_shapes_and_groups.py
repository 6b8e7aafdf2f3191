"""Oblong inputs, groups, folds, and pixels of more than 8 bits."""

import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from support import contents, write_colours

import keras_cnnfam as cf
from keras_cnnfam.data import views
from keras_cnnfam.data.changes import CHANGES
from keras_cnnfam.data.dealing import balanced_positions, fold_numbers
from keras_cnnfam.data.decoding import decode_bytes
from keras_cnnfam.data.pillow_decoding import decode_with_pillow, upright_sides
from keras_cnnfam.data.split import Opened
from keras_cnnfam.data.splits.training import for_training
from keras_cnnfam.formats.card import attach_card

SEED = tf.constant([1, 2], tf.int64)


@pytest.mark.parametrize(
    ("framing", "left", "top"), [("crop", 0, 0), ("squash", 255, 255), ("pad", 255, 115)]
)
def test_what_each_framing_keeps_of_the_left_edge(framing, left, top):
    image = np.zeros((20, 120, 3), "float32")
    image[:, :20] = 255
    view = cf.data.view_for("none", 16, 32, framing)
    framed = views.one_crop(tf.constant(image), view).numpy()
    assert framed.shape == (16, 32, 3)
    assert (framed[8, 1, 0], framed[0, 1, 0]) == pytest.approx((left, top), abs=1e-3)
    assert cf.Card.from_json(json.loads(json.dumps(cf.Card(view).to_json()))).view == view
    for name in ("photos", "pad_crop", "warps"):
        made = tf.constant(image)
        for op in cf.data.augmentation(name, cf.data.view_for(name, 16, 32, framing)):
            made = op(made, SEED)
        assert made.shape == (16, 32, 3), name
    with pytest.raises(cf.UsageError, match="cuts squares"):
        cf.data.augmentation("vgg", view)


@pytest.mark.parametrize("channels", [1, 3])
def test_each_random_change_changes_and_at_no_strength_most_do_not(channels, rng):
    image = tf.constant(rng.integers(20, 200, (12, 18, channels)).astype("float32"))
    for name, change in CHANGES.items():
        does_nothing = name == "identity" or (name, channels) == ("colour", 1)
        assert np.allclose(change(image, tf.constant(0.5)), image) == does_nothing, name
        is_fixed = name in ("autocontrast", "equalise", "invert")
        assert np.allclose(change(image, tf.constant(0.0)), image, atol=1e-3) != is_fixed, name
    changed = tf.function(cf.data.ops.rand_augment(30), autograph=False)(image, SEED)
    assert (changed.shape, 0 <= np.min(changed) <= np.max(changed) <= 255) == (image.shape, True)


def test_folds_keep_groups_whole_and_classes_even(rng):
    for _ in range(30):
        labels, groups = rng.integers(0, 4, 200), rng.integers(0, 40, 200)
        folds = fold_numbers(labels, groups, 5)
        assert len({*zip(groups, folds, strict=True)}) == len({*groups})
        assert np.ptp(np.bincount(folds)) <= np.bincount(groups).max()
        alone = fold_numbers(labels, np.arange(200), 5)
        assert max(np.ptp(np.bincount(alone[labels == x], minlength=5)) for x in range(4)) <= 1


def test_a_balanced_epoch_shows_every_class_alike():
    labels = np.repeat([0, 1, 3], [50, 7, 3])
    positions = balanced_positions(labels, np.random.RandomState(0))
    assert np.bincount(labels[positions]).tolist() == [20, 20, 0, 20]
    assert len({*positions}) == 30


@pytest.mark.parametrize("heading", ["group", "Patient ID"])
def test_a_group_never_lands_on_both_sides(heading, tmp_path, recwarn):
    write_colours(tmp_path, dict.fromkeys("rg", 24))
    rows = [f"{name}/{n}.jpg,{name},{name}{n // 3}" for name in "rg" for n in range(24)]
    (table := tmp_path / "t.csv").write_text("\n".join([f"path,diagnosis,{heading}", *rows]))
    source = cf.data.load(table)
    parts = [source.test, *source.train.divide(0.15)]
    files = [[Path(part.describe(at)) for at in range(len(part))] for part in parts]
    groups = [{(x.parent.name, int(x.stem) // 3) for x in each} for each in files]
    assert sum(map(len, groups)) == 16
    assert all(part.class_counts().all() for part in parts)
    assert not [x for x in recwarn if "not used" in str(x.message)]
    split = [f"{row},{'test' if at % 24 == 0 else 'train'}" for at, row in enumerate(rows)]
    table.write_text("\n".join([f"path,diagnosis,{heading},split", *split]))
    assert for_training(Opened.of(cf.data.load(table)), 0).scored is None  # Both have group-mates.


@pytest.mark.parametrize("white", [4095, 65535])
def test_deep_arrays_are_scaled_alike_in_every_set_and_in_predict(white):
    bright, dark = np.full((2, 8, 8), white, "uint16"), np.full((2, 8, 8), white // 15, "uint16")
    source = cf.data.load(((bright, [0, 1]), (dark, [0, 1])))
    found = [contents(split)[0][0].max() for split in (source.train, source.test)]
    assert found == pytest.approx([255, 17])
    model = cf.create_model("resnet8", classes=2, input_shape=(8, 8, 1))
    expected = next(cf.predict(model, np.full((8, 8), 17, "uint8")))["scores"]
    attach_card(model, cf.Card(cf.data.View(8), task="classification", white=white))
    assert next(cf.predict(model, dark))["scores"] == pytest.approx(expected)


def test_an_iphones_photo_is_read_upright():
    file = Path(__file__).with_name("sideways.heic")
    image = decode_with_pillow(file)
    assert image.shape[:2] == upright_sides(file) == (96, 64)
    assert (image[48, 5].argmax(), image[48, -5].argmax()) == (2, 0)


def test_a_huge_png_is_averaged_down_as_it_is_read(tmp_path):
    Image.new("RGBA", (4400, 4000), (0, 0, 200, 102)).save(tmp_path / "a.png", compress_level=1)
    image = decode_bytes(tf.io.read_file(str(tmp_path / "a.png")), tf.constant(1), 512).numpy()
    assert (image.shape, image[9, 9].tolist()) == ((571, 628, 3), [153, 153, 233])


def test_a_photo_with_broken_exif_has_its_stored_sides(tmp_path):
    Image.new("RGB", (12, 8)).save(tmp_path / "a.jpg", exif=b"Exif\0\0not a directory")
    assert upright_sides(tmp_path / "a.jpg") == (8, 12)
