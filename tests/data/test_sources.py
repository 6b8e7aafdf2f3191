"""Arrays, as users save them."""

import numpy as np
import pytest
from support import FASHION, contents, pixels

import keras_cnnfam as cf

IMAGES = pixels(6, 5, 5, 3).astype("uint8")
LABELS = np.array([0, 1, 2, 2, 1, 0])


def load_arrays(tmp_path, classes=None, **arrays):
    np.savez(tmp_path / "data.npz", **arrays)
    return cf.data.load(tmp_path / "data.npz", classes=classes)


def test_the_bundled_slice():
    source = cf.data.load("quickstart")
    assert (len(source.train), len(source.test), source.class_names[9]) == (
        5500,
        1000,
        "Ankle boot",
    )
    assert FASHION.stat().st_size < 3_000_000


@pytest.mark.parametrize(
    ("keys", "images", "labels"),
    [
        ("X_train Y_train X_test Y_test", IMAGES, LABELS[:, None].astype("uint8")),
        ("train_images train_labels val_images val_labels", IMAGES.astype(int), np.eye(3)[LABELS]),
        ("trainX trainY testX testY", IMAGES.astype(float), LABELS.astype(float)),
        ("x y x_valid y_valid", np.asfortranarray(IMAGES), np.array(["a", "b", "é"])[LABELS]),
        ("x y x_test y_test", IMAGES, np.array([b"a", b"b", b"c"])[LABELS]),
    ],
)
def test_ordinary_spellings_of_an_npz_read_alike(keys, images, labels, tmp_path):
    source = load_arrays(tmp_path, **dict(zip(keys.split(), [images, labels] * 2, strict=True)))
    assert len(source.class_names) == 3
    for split in (source.train, source.test):
        np.testing.assert_array_equal(contents(split)[0], IMAGES)
        assert contents(split)[1] == LABELS.tolist()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y_train": LABELS + 1}, "label 3 at row 2, out of range for 3 classes"),
        ({"y_test": LABELS - 1}, "y_test .* label -1"),
        ({"y_train": LABELS[:5]}, "6 images in x_train but 5 labels"),
        ({"y_train": LABELS / 2}, "whole numbers"),
        ({"y_train": np.ones((6, 3))}, "one label or one-hot row"),
        ({"y_train": LABELS.astype(object)}, "plain arrays"),
        ({"x_train": IMAGES / 255}, "raw pixels in 0..255"),
        ({"x_train": IMAGES - 128.0}, "raw pixels in 0..255"),
        ({"x_train": IMAGES * np.nan}, "from nan"),
        ({"x_train": IMAGES.transpose(0, 3, 1, 2)}, "channels-first"),
        ({"x_train": IMAGES.reshape(6, -1)}, r"got uint8 \(6, 75\)"),
        ({"x_test": IMAGES[..., 0]}, "3 channels"),
        ({"x_val": IMAGES}, "Expected x_train and y_train"),
        ({"train_images": IMAGES}, "both x_train and train_images"),
    ],
)
def test_bad_arrays_name_their_cause(changes, message, tmp_path):
    good = {"x_train": IMAGES, "y_train": LABELS, "x_test": IMAGES, "y_test": LABELS}
    with pytest.raises(cf.UsageError, match=message):
        load_arrays(tmp_path, classes=3, **(good | changes))


def test_holdout_is_disjoint_stratified_and_repeatable(tmp_path, rng):
    for _ in range(10):
        sizes, fraction = rng.integers(2, 40, 4), rng.uniform(0.05, 0.5)
        labels = rng.permutation(np.repeat(np.arange(4), sizes))
        images = np.zeros((len(labels), 2, 2), "uint8")
        whole = load_arrays(tmp_path, x=images, y=labels, x_test=images, y_test=labels).train
        rest, held_out = whole.divide(fraction)
        assert sorted([*rest.rows, *held_out.rows]) == list(range(len(labels)))
        assert np.abs(np.bincount(labels[held_out.rows]) - fraction * sizes).max() < 1
        assert (
            held_out.fingerprint() == whole.divide(fraction)[1].fingerprint() != rest.fingerprint()
        )
