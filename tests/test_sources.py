"""Arrays and class folders, as users save them."""

import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps
from support import FASHION, SHARED_DATA, pixels

import keras_cnnfam as cf

IMAGES = pixels(6, 5, 5, 3).astype("uint8")
LABELS = np.array([0, 1, 2, 2, 1, 0])


def contents(split):
    pairs = [split.decode(record) for _, record in split.records()]
    return [image.numpy() for image, _ in pairs], [int(label) for _, label in pairs]


def load_arrays(tmp_path, classes=None, **arrays):
    np.savez(tmp_path / "data.npz", **arrays)
    return cf.data.load(tmp_path / "data.npz", classes=classes)


def write_images(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(IMAGES[0]).save(root / name, "PNG")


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


def test_class_folders_with_splits_and_litter(tmp_path):
    write_images(tmp_path, "Train/10/a.png", "Train/[b] é*/deep/a.JPG", "Train/[b] é*/no_suffix")
    write_images(
        tmp_path, "valid/[b] e\u0301*/a.png", "test/10/a.png", "Train/.ipynb_checkpoints/a"
    )
    for litter in ("._a.png", "Thumbs.db", "notes.txt"):
        (tmp_path / "Train/10" / litter).write_text("x")
    with pytest.warns(UserWarning, match=r"1 file\(s\): \S*notes.txt"):
        source = cf.data.load(tmp_path)
    assert source.class_names == ("10", "[b] é*")
    splits = (source.train, source.validation, source.test)
    assert [contents(split)[1] for split in splits] == [[0, 1, 1], [1], [0]]


@pytest.mark.parametrize("extra", ["train/loose.png", "more/a/1.png"])
def test_images_outside_the_layout_are_not_dropped_silently(extra, tmp_path):
    write_images(tmp_path, "train/a/1.png", "train/b/1.png", "test/a/1.png", extra)
    with pytest.warns(UserWarning, match="left out.*(loose.png|more)"):
        assert len(cf.data.load(tmp_path).train) == 2


def test_train_may_be_a_class_and_a_missing_test_set_is_set_aside(tmp_path):
    write_images(tmp_path, *(f"{name}/{n}.png" for name in ("car", "train") for n in range(10)))
    with pytest.warns(UserWarning, match="2 of its images are set aside"):
        source = cf.data.load(tmp_path)
    assert (source.class_names, len(source.train)) == (("car", "train"), 18)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["a.png"], "no class folders"),
        (["only/a.png"], "at least 2"),
        (["train/a/1.png", "train/b/1.png", "val/c/1.png"], "training set does not have"),
        (["train/a/1.png", "train/b/1.png", "val/1.png"], "val has no class folders"),
        (["train/a/1.png", "train/b/.hidden"], "b has no images"),
        (["val/a/1.png"], "no train/"),
    ],
)
def test_bad_layouts_name_their_cause(files, message, tmp_path):
    write_images(tmp_path, *files)
    with pytest.raises(cf.UsageError, match=message):
        cf.data.load(tmp_path)


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_a_cut_image_is_named_before_training(suffix, tmp_path):
    write_images(tmp_path, "a/1.png", "b/1.png")
    cut = tmp_path / f"b/cut.{suffix}"
    Image.fromarray(pixels(64, 64, 3).astype("uint8")).save(cut)
    cut.write_bytes(cut.read_bytes()[:1500])
    with pytest.raises(cf.UsageError, match=f"cut.{suffix} .*truncated"):
        cf.data.load(tmp_path)


def test_rotated_deep_and_transparent_images_look_as_in_a_viewer(tmp_path):
    write_images(tmp_path, "train/b/1.png", "test/b/1.png")
    folder, upright = tmp_path / "train/a", pixels(4, 6, 3).astype("uint8")
    folder.mkdir()
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(upright)).save(folder / "1.png", exif=exif)
    Image.fromarray(np.full((2, 2), 100 * 257, "uint16")).save(folder / "2.png")
    Image.new("RGBA", (2, 2), (9, 9, 9, 0)).save(folder / "3.webp", lossless=True)
    images, _ = contents(cf.data.load(tmp_path).train)
    for found, expected in zip(images, (upright, 100, 255), strict=False):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.skipif(not SHARED_DATA.exists(), reason="needs the sample image formats")
def test_files_from_real_cameras_and_editors(tmp_path):
    write_images(tmp_path, "train/b/1.png", "test/b/1.png")
    ignore = shutil.ignore_patterns("LICENSE")
    shutil.copytree(SHARED_DATA / "image_formats", tmp_path / "train/a", ignore=ignore)
    files = sorted(path for path in (tmp_path / "train/a").rglob("*") if path.is_file())
    images, _ = contents(cf.data.load(tmp_path).train)
    for file, found in zip(files, images[:-1], strict=True):
        with Image.open(file) as stored:
            shown = ImageOps.exif_transpose(stored)
        assert found.shape == (shown.height, shown.width, 3), file
        if not shown.has_transparency_data and not shown.mode.startswith("I"):
            np.testing.assert_allclose(found, shown.convert("RGB"), atol=1, err_msg=str(file))
