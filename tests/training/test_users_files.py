"""What users hand to a run, and what becomes of a run when its files change."""

import contextlib
import copy
import json
import os
import shutil
import warnings
import zipfile

import keras
import numpy as np
import pytest
from runs import AtEpoch, assert_same_weights, history, interrupt
from support import ROOT, fashion, pixels, randomize_statistics, tiny_recipe, write_colours

import keras_cnnfam as cf
from keras_cnnfam.cli.main import main
from keras_cnnfam.data.augmentations import AUGMENTATIONS
from keras_cnnfam.recipes.reading import show
from keras_cnnfam.training.checkpoints import Checkpoints
from keras_cnnfam.training.run_data import fitted_to, sets_for
from keras_cnnfam.training.run_folder import RunFolder

pytestmark = pytest.mark.usefixtures("without_exports")

QUICK = {"precision": "float32", "verbose": False}
STORED = ROOT / "tests/stored/0.1.0"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def linear(input_shape, classes):
    steps = [keras.layers.Rescaling(1 / 255), keras.layers.Flatten()]
    return keras.Sequential(
        [keras.Input(input_shape), *steps, keras.layers.Dense(classes, "softmax")]
    )


def test_every_recipe_comes_back_from_its_text(tmp_path):
    encodings = ("utf-8", "utf-16", "utf-8-sig")
    for number, recipe in enumerate(map(cf.get_recipe, cf.list_recipes())):
        (tmp_path / "r.txt").write_text(show(recipe), encodings[number % 3], newline="\r\n")
        found = cf.get_recipe("r.txt")
        assert (found.name, found.settings()) == (recipe.name, recipe.settings())
    (tmp_path / "r.txt").write_text(show(tiny_recipe("照片")), "utf-8", newline="\r")
    assert cf.get_recipe("r.txt").settings() == tiny_recipe("照片").settings()
    stored = json.loads((STORED / "recipe/recipe.json").read_text())["recipe"]
    assert cf.get_recipe(STORED / "recipe").model_args == stored["model_args"]
    for text, message in (("epochs=3", "lacks model"), ("a=1\na=2", "Line 2"), ("{", "JSON")):
        (tmp_path / "r.txt").write_text(text)
        with pytest.raises(cf.UsageError, match=message):
            cf.get_recipe("r.txt")


def test_a_builder_trains_on_arrays_through_the_users_own_op(monkeypatch):
    images, labels = fashion(60)
    data, seen = [(images[part, ::2, ::2], labels[part]) for part in np.s_[:40, 40:]], []

    class Spy(cf.tasks.Classification):
        def metrics(self, batch, outputs):
            return {"darkest": keras.ops.min(batch["image"], (1, 2, 3))}

    monkeypatch.setitem(AUGMENTATIONS, "bright", None)  # so that it is removed again
    cf.data.register_augmentation("bright", [lambda image, seed: image * 0 + 7], after="pad_crop")
    recipe = tiny_recipe("", data__augmentation="bright", epochs=1)
    watch = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda _, logs: seen.append(logs["darkest"])
    )
    options = {"model": linear, "task": Spy, "data": data, "callbacks": [watch], **QUICK}
    metrics = cf.train(recipe, "run", **options)
    assert seen == [7] and cf.load("run").count_params() == 1970
    assert cf.evaluate("run", data)["top1"] == pytest.approx(metrics["top1"])
    assert main(["evaluate", "run"]) == 2  # the arrays are not in the run


@pytest.mark.slow
def test_a_users_backbone_is_fine_tuned_as_a_copy_under_a_new_head(tmp_path):
    photos = write_colours(tmp_path / "photos", dict.fromkeys("rgb", 12))
    backbone = randomize_statistics(cf.create_model("resnet8", include_top=False, pooling="avg"))
    model = keras.Sequential([keras.Input((16, 16, 3)), keras.layers.RandomFlip(), backbone])
    before = model.get_weights()
    assert cf.finetune(photos, "run", model=model, epochs=2, **QUICK)["top1"] == 1
    assert [row["unfrozen"] for row in history(tmp_path / "run")] == [0, 1]
    assert all(map(np.array_equal, before, model.get_weights()))
    assert cf.explain("run", photos / "g/0.jpg").label == "g"


@pytest.mark.parametrize(("devices", "batch"), [(1, 16), (3, 15), (6, 18)])
def test_our_own_batch_sizes_suit_the_devices(devices, batch, small_npz):
    recipe = tiny_recipe(small_npz)
    sets = sets_for(recipe, cf.tasks.Classification(), None)
    assert fitted_to(recipe, sets, devices).batch_size == batch


@pytest.fixture
def train_on_photos(tmp_path):
    write_colours(tmp_path / "photos", dict.fromkeys("rgb", 14))

    def train(*callbacks, **settings):
        recipe = tiny_recipe("photos", data__augmentation="none", batch_size=11, **settings)
        return cf.train(recipe, "run", model=linear, callbacks=callbacks, **QUICK)

    return train


@pytest.mark.slow
def test_a_photo_lost_during_a_run_is_named_and_the_run_goes_on(train_on_photos, tmp_path):
    def listed():
        return json.loads((tmp_path / "run/images.json").read_text())

    def lose_two(model):
        cut, gone = (entry["path"] for entry in listed()["train"][:2])
        os.truncate(cut, 300)
        (tmp_path / gone).unlink()

    with pytest.raises(cf.UsageError, match=r"during the run: 2 file.*\.jpg.*--skip_unreadable"):
        train_on_photos(AtEpoch(1, lose_two))
    (tmp_path / listed()["train"][0]["path"]).unlink()
    with pytest.raises(cf.UsageError, match=r"2 image\(s\) gone.*\.jpg.*--skip_unreadable"):
        train_on_photos()
    with pytest.warns(UserWarning, match="Going on without 2"):
        metrics = train_on_photos(data__skip_unreadable=True)
    assert [row["step"] for row in history(tmp_path / "run")] == [3, 6]
    assert metrics["test_images"] == len(listed()["test"])


@pytest.mark.slow
def test_class_folders_swapped_during_a_run_are_noticed(train_on_photos, tmp_path):
    def swap(model=None):
        for old, new in ("rx", "gr", "xg"):
            (tmp_path / "photos" / old).rename(tmp_path / "photos" / new)

    with pytest.raises(cf.UsageError, match="during the run: 28 file"):
        train_on_photos(AtEpoch(1, swap))
    with pytest.raises(cf.UsageError, match=r"28 image\(s\) relabelled"):
        train_on_photos(data__skip_unreadable=True)
    swap()
    (tmp_path / "photos/r/0.jpg").touch()
    assert train_on_photos()["epochs"] == 2


@pytest.mark.slow
def test_other_arrays_are_refused_with_the_difference_and_a_damaged_model_is_rebuilt(tmp_path):
    def train(count, *callbacks, shift=0):
        data = [(pixels(n, 14, 14), (np.arange(n) + shift) % 2) for n in (count, 4)]
        options = {"model": linear, "data": tuple(data), "callbacks": callbacks, **QUICK}
        return cf.train(tiny_recipe(""), "run", **options)

    with pytest.raises(KeyboardInterrupt):
        train(40, AtEpoch(1, interrupt))
    with pytest.raises(cf.UsageError, match="train set had 38 images, and has 40"):
        train(42)
    with pytest.raises(cf.UsageError, match="pixels, labels or order differ"):
        train(40, shift=1)
    metrics, model = train(40), cf.load("run")
    contents = bytearray((tmp_path / "run/model.keras").read_bytes())
    contents[len(contents) // 2] ^= 1
    (tmp_path / "run/model.keras").write_bytes(contents)
    assert train(40) == metrics
    assert_same_weights(model, tmp_path / "run")


def spoiled(record):
    """Yield copies with one field gone or of another type."""
    for key, value in list(record.items() if isinstance(record, dict) else enumerate(record[:1])):
        inner = spoiled(value) if isinstance(value, dict | list) else ()
        for other in (..., None, "text", 3, [], {}, *inner):
            changed = copy.copy(record)
            changed.pop(key) if other is ... else changed.__setitem__(key, other)
            yield changed


def test_a_record_with_a_spoiled_field_never_gives_a_traceback(tmp_path):
    folder = RunFolder(shutil.copytree(STORED / "recipe", tmp_path / "run"))
    recipe, record = cf.get_recipe(folder.path), folder.stored_record()
    card = json.loads(zipfile.ZipFile(folder.model).read("cnnfam.json"))
    state = {"step": 1, "history": [{"epoch": 1, "step": 1, "loss": 0.5}], "partial_epoch": {}}
    header = {"format_version": 2, "variables": [], "state": state, "loss_scaling": []}

    def run_record(content):
        folder.recipe.write_text(json.dumps(content))
        (
            folder.check_recipe(recipe),
            folder.check_data(record["data"], {}),
            cf.get_recipe(folder.path),
        )

    def metrics(content):
        folder.metrics.write_text(json.dumps(content))
        cf.tasks.Classification().presenter().describe_result(folder.finished_metrics())

    def checkpoint(content):
        np.savez(tmp_path / "step-000000001.npz", header=json.dumps(content))
        with warnings.catch_warnings(action="ignore"):
            found = Checkpoints(tmp_path, []).restore_newest()
        assert found is None or all(row["step"] + found.step for row in found.history)

    readers = [(record, run_record), (folder.finished_metrics(), metrics), (header, checkpoint)]
    for whole, read in (*readers, (card, cf.Card.from_json)):
        read(whole)
        for content in spoiled(whole):
            with contextlib.suppress(cf.UsageError):
                read(content)


@pytest.mark.parametrize("setting", ["model_args.depth=6000002", "data.padding=1000000"])
def test_a_setting_past_its_limit_is_refused_at_once(setting, capsys):
    assert main(["train", "quickstart", "--set", setting]) == 2
    assert "past the limit of" in capsys.readouterr().err
