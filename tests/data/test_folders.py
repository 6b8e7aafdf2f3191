"""Class folders, as users keep them."""

import shutil
import zipfile

import pytest
from PIL import Image
from support import contents, paths_of, pixels, write_images

import keras_cnnfam as cf
from keras_cnnfam.data.readers import archives


def numbered(folder, count):
    return [f"{folder}/{number}.png" for number in range(count)]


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
    with pytest.warns(UserWarning, match="2 images are set aside"):
        source = cf.data.load(tmp_path)
    assert (source.class_names, len(source.train)) == (("car", "train"), 18)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["a.png"], "no class folders"),
        (["only/a.png"], "at least 2"),
        (["train/a/1.png", "train/b/1.png", "val/c/1.png"], "training set does not have"),
        (["train/a/1.png", "train/b/1.png", "val/1.png"], "val has no class folders"),
        (["train/a/1.png", "train/b/.hidden"], "at least 2"),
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


def test_every_unreadable_file_is_listed_and_may_be_skipped(tmp_path):
    write_images(tmp_path, *numbered("a", 3), *numbered("b", 3))
    bad = {f"{n}.jpg": (b"text", "not a known image") for n in range(6)}
    bad |= {"empty.png": (b"", "is empty"), "phone.jxl": (b"text", "convert it to JPEG")}
    for name, (content, _) in bad.items():
        (tmp_path / "a" / name).write_bytes(content)
    with (
        pytest.warns(UserWarning) as stopped,
        pytest.raises(cf.UsageError, match=r"8 file.*--skip"),
    ):
        cf.data.load(tmp_path)
    with pytest.warns(UserWarning) as skipped:
        assert len(cf.data.load(tmp_path, skip_unreadable=True).undivided) == 6
    for said in (stopped, skipped):
        for name, (_, cause) in bad.items():
            assert any(name in str(w.message) and cause in str(w.message) for w in said)


def test_empty_tiny_and_outnumbered_classes_are_warned_of(tmp_path):
    write_images(tmp_path, *numbered("big", 30), *numbered("small", 3))
    (tmp_path / "void").mkdir()
    with pytest.warns(UserWarning) as said:
        assert cf.data.load(tmp_path).class_names == ("big", "small")
    text = "\n".join(str(w.message) for w in said)
    assert all(
        part in text for part in ("void", "Under 10 images", "outnumbers 1 class(es): small")
    )


def test_copies_stay_on_one_side_whatever_they_are_called(tmp_path, rng):
    for trial in range(5):
        root = tmp_path / str(trial)
        originals = [name for c in "abc" for name in numbered(c, rng.integers(4, 12))]
        write_images(root, *originals)
        for number, name in enumerate(rng.choice(originals, 15)):
            shutil.copy(root / name, root / name[0] / f"copy {number}.png")

        def sides():
            source = cf.data.load(root)  # noqa: B023
            splits = (*source.train.divide(0.3), source.test)
            assert all(split.class_counts().all() for split in splits)
            return [sorted(path.read_bytes() for path in paths_of(split)) for split in splits]

        before = sides()
        assert sum(map(len, before)) == len(originals) + 15
        assert sum(len(set(side)) for side in before) == len(originals)
        for file in list(root.rglob("*.png")):
            file.rename(file.with_name(f"{rng.random()}.png"))
        assert sides() == before


def test_a_test_image_is_taken_out_of_training_and_conflicts_are_named(tmp_path):
    write_images(tmp_path, "train/a/1.png", "train/b/1.png", "val/a/1.png")
    shutil.copy(tmp_path / "val/a/1.png", tmp_path / "train/b/leak.png")
    with pytest.warns(UserWarning) as said:
        source = cf.data.load(tmp_path)
    assert (len(source.train), len(source.test)) == (2, 1)
    assert sum("leak.png" in str(w.message) for w in said) == 2


def test_link_loops_run_folders_and_an_unlabelled_test_set(tmp_path):
    write_images(tmp_path, "train/a/1.png", "train/b/1.png", "val/a/1.png", "test/1.png")
    write_images(
        tmp_path, "train/run/curves.png", "train/run/recipe.json", "train/run/checkpoints/1"
    )
    (tmp_path / "train/a/up").symlink_to(tmp_path / "train")
    with pytest.warns(UserWarning, match="test set with no class folders"):
        source = cf.data.load(tmp_path)
    assert (source.class_names, len(source.train), len(source.test)) == (("a", "b"), 2, 1)


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("training_set", "test_set"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("train_images", "val"),
        ("TrainData", "testset"),
        ("photos/photos/train", "photos/photos/test"),
    ],
)
def test_splits_under_other_names_are_not_classes(train, test, tmp_path):
    write_images(tmp_path, f"{train}/a/1.png", f"{train}/b/1.png", f"{test}/a/1.png")
    source = cf.data.load(tmp_path)
    assert (source.class_names, len(source.train), len(source.test)) == (("a", "b"), 2, 1)


@pytest.mark.parametrize("names", [("test_tube", "toy_train"), ("A", "a")])
def test_classes_that_only_look_like_splits_or_slips(names, tmp_path):
    write_images(tmp_path, *(f"all/{name}/{year}/1.png" for name in names for year in (1, 2)))
    assert cf.data.load(tmp_path).class_names == names


def test_a_class_in_two_spellings_or_behind_a_broken_link_is_refused(tmp_path):
    write_images(tmp_path, "rose/1.png", "Rose /2.png", "iris/1.png")
    with pytest.raises(cf.UsageError, match=r"'Rose ' .* and 'rose'"):
        cf.data.load(tmp_path)
    (tmp_path / "lily").symlink_to(tmp_path / "unmounted")
    with pytest.raises(cf.UsageError, match=r"lily is a link to .*unmounted"):
        cf.data.load(tmp_path)


def test_a_zip_file_reads_as_its_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CNNFAM_WEIGHTS", str(cache := tmp_path / "cache"))
    write_images(photos := tmp_path / "in/photos", *numbered("a", 3), *numbered("é", 3))
    for _ in range(2):
        file = shutil.make_archive(tmp_path / "photos", "zip", photos.parent)
        zipped, plain = cf.data.load(file), cf.data.load(photos)
        assert zipped.class_names == plain.class_names
        assert zipped.undivided.fingerprint() == plain.undivided.fingerprint()
        assert [file.name for file in cache.iterdir()] == ["checked.sqlite"]
        write_images(photos, "a/new.png")
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("blank.bmp", bytes(10**6))
    monkeypatch.setattr(archives, "_ANY_GROWTH_BELOW", 0)
    with pytest.raises(cf.UsageError, match="past the limit"):
        cf.data.load(file)
