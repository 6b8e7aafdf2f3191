"""What `finetune` reads and plans, before it trains."""

import collections
import json
import pathlib

import keras
import numpy as np
import pytest
from PIL import Image
from shapes import draw_scenes, write_voc
from support import write_colours
from targets import learnt_body, write_shades

import keras_cnnfam as cf
from keras_cnnfam.cli.main import main
from keras_cnnfam.data import checked_files
from keras_cnnfam.data.inspection import inspect_file
from keras_cnnfam.zoo.starting import BEST_FEATURES, as_detector, named_start

pytestmark = pytest.mark.usefixtures("without_exports")

QUIET = {"precision": "float32", "verbose": False}


def planned(data, **options):
    return cf.finetune(data, "never_written", dry_run=True, verbose=False, **options)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_colours(tmp_path_factory.mktemp("photos"), dict.fromkeys("rg", 12))


def test_a_dry_run_says_what_was_read_and_why_and_writes_nothing(tmp_path, capsys):
    write_colours(tmp_path / "photos", {"r": 12, "[g]": 12})
    (tmp_path / "photos/r/notes.md").write_text("x")
    (tmp_path / "photos/r/bad.jpg").touch()
    (tmp_path / "photos/empty").mkdir()
    before = set(tmp_path.rglob("*"))
    command = ["finetune", tmp_path / "photos", "--out", tmp_path / "run", "--dry_run"]
    assert main([*map(str, command), "--skip_unreadable", "--set", "batch_size=4"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert set(tmp_path.rglob("*")) == before
    assert lines[0].startswith("Read 24 images") and "[g]" in lines[1]
    left_out = " ".join(line for line in lines if line.startswith("Left out"))
    assert all(name in left_out for name in ("notes.md", "bad.jpg", "empty"))
    assert "Images: 20 training, 4 held out for the score" in lines
    rows = {line.split()[0]: " ".join(line.split()[1:]) for line in lines if line}
    assert rows["batch_size"] == "4 Your choice."
    assert rows["data.image_size"].startswith("160 The images are in colour")


@pytest.mark.parametrize(
    ("model", "shape", "expected"),
    [
        (None, (300, 400, 3), {"data.image_size": 192, "transfer.crop_size": 128, "keep": "last"}),
        (None, (28, 28, 1), {"data.image_size": 160, "transfer.stages": 2, "epochs": 10}),
        ("resnet18", (300, 400, 3), {"data.image_size": 256, "data.augmentation": "close_ups"}),
        ("resnet18", (32, 32, 3), {"data.image_size": 160, "data.augmentation": "warps"}),
        ("resnet18", (28, 28, 1), {"transfer.stages": None, "transfer.body_lr": 0.003}),
        ("resnet18", (32, 96, 3), {"data.image_size": 96, "data.image_width": 288}),
    ],
)
def test_the_plan_suits_the_pictures_and_gives_its_reasons(model, shape, expected, rng):
    plan = planned((rng.integers(0, 256, (20, *shape), "uint8"), np.arange(20) % 2), model=model)
    assert expected.items() <= plan["settings"].items()
    assert all(plan["reasons"][key].endswith(".") for key in expected)


@pytest.mark.parametrize(("count", "trains"), [(40, False), (160, True)])
def test_tags_of_few_photos_get_only_a_head(count, trains, rng):
    data = rng.integers(0, 256, (count, 170, 170, 3), "uint8"), rng.integers(0, 2, (count, 3))
    assert (planned(data, task="multilabel")["settings"]["epochs"] > 1) == trains


def test_the_default_network_follows_from_the_data_and_the_weights(photos, tmp_path):
    def network(data, **options):
        settings = planned(data, **options)["settings"]
        return settings["model"], settings.get("model_args.weights")

    boxes, anchors = write_voc(tmp_path, draw_scenes(12)), {"model_args.anchor_sizes": [8, 16, 32]}
    assert network(photos) == ("convnext_tiny", "convnext_tiny.fb_in22k")
    assert network(photos, weights=None) == ("resnet18", None)
    assert network(boxes) == ("anchor_free_convnext_tiny", "convnext_tiny.fb_in22k")
    assert network(boxes, overrides=anchors) == ("faster_rcnn_resnet18_fpn", "imagenet")


def test_what_the_user_gives_always_stands(photos, rng):
    options = {"epochs": 3, "optimizer.lr": 0.5, "data.augmentation": "none", "keep": "last"}
    options |= {"transfer.stages": 1, "data.image_size": 40, "data.label_smoothing": 0.3}
    source = cf.data.load(photos)
    for _ in range(5):
        given = {key: value for key, value in options.items() if rng.random() < 0.5}
        plan = planned(source, overrides=given)
        assert given.items() <= plan["settings"].items()
        assert {key for key, why in plan["reasons"].items() if why == "Your choice."} == {*given}
        assert ("transfer.body_lr" in plan["reasons"]) != ("optimizer.lr" in given)


@pytest.mark.parametrize("layout", ["folders", "table", "boxes"])
def test_each_folder_is_listed_once_and_each_file_checked_once(layout, tmp_path, monkeypatch):
    data = tmp_path / "data"
    if layout == "folders":
        write_colours(data, dict.fromkeys("rg", 12))
    elif layout == "table":
        data = write_shades(data, 42)["regression"]
    else:
        write_voc(data, draw_scenes(12))
    monkeypatch.setenv("CNNFAM_WEIGHTS", str(tmp_path / "cache"))  # where no check is kept yet
    listed, checked = collections.Counter(), collections.Counter()

    def counting(function, counts):
        return lambda path, *more: counts.update([path]) or function(path, *more)

    monkeypatch.setattr(pathlib.Path, "iterdir", counting(pathlib.Path.iterdir, listed))
    monkeypatch.setattr(checked_files, "inspect_file", counting(inspect_file, checked))
    plan = planned(data, model="resnet8", weights=None)
    assert set(checked.values()) == {1} and len(checked) == plan["read"]["train"]
    assert max(listed.values(), default=1) == 1


def test_a_resumed_run_reads_its_plan_and_refuses_another(photos, tmp_path, monkeypatch):
    options = {"model": learnt_body(), "head_only": True, **QUIET}
    metrics = cf.finetune(photos, tmp_path, framing="pad", **options)
    stored = json.loads((tmp_path / "recipe.json").read_text())["recipe"]
    assert stored["open_choices"]["data.framing"] == "Your choice."

    monkeypatch.delattr(cf.tasks.Classification, "plan")
    monkeypatch.delattr(cf.tasks.Task, "plan")
    assert cf.finetune(photos, tmp_path, framing="pad", **options) == metrics
    for changes, message in (
        ({}, "data.framing was 'pad', is None"),
        ({"framing": "pad", "seed": 1}, "seed was 0, is 1"),
        ({"framing": "pad", "model": "resnet18"}, "model was 'your-model', is 'resnet18'"),
    ):
        with pytest.raises(cf.UsageError, match=message):
            cf.finetune(photos, tmp_path, **options | changes)


class Lightness(cf.tasks.Task):
    """It reads class folders, and learns something else of them."""

    def plan(self, plan):
        super().plan(plan)
        plan.choose("optimizer.lr", 0.1, "The head is all that there is to learn.")
        plan.choose("transfer.body_lr", None, "The rate is absolute.")

    def head(self, features):
        return keras.layers.Dense(1)(keras.layers.GlobalAveragePooling2D()(features))

    def losses(self, batch, outputs):
        wanted = keras.ops.mean(batch["image"][..., 0], (1, 2)) / 100
        return {"squared": keras.ops.square(outputs[:, 0] - wanted)}


def test_a_users_task_is_fine_tuned_by_its_own_plan(photos, tmp_path):
    options = {"task": "Lightness", "model": learnt_body(), **QUIET}
    with pytest.raises(cf.UsageError, match="head_solver"):
        cf.finetune(photos, tmp_path, head_only=True, **options)
    assert (
        cf.finetune(photos, tmp_path, epochs=5, overrides={"batch_size": 4}, **options)["loss"]
        < 0.05
    )
    recipe = json.loads((tmp_path / "recipe.json").read_text())["recipe"]
    assert (recipe["data"]["augmentation"], recipe["optimizer"]["lr"]) == ("whole", 0.1)
    red = Image.new("RGB", (8, 8), (200, 0, 0))
    assert next(cf.predict(tmp_path, red))["outputs"][0] > 1


@pytest.mark.parametrize(
    ("name", "detector"), [(BEST_FEATURES, "anchor_free"), ("resnet18.a1_in1k", "faster_rcnn")]
)
def test_naming_the_default_network_gives_the_default_detector(name, detector):
    assert as_detector(*named_start(name, "imagenet"))[0].startswith(detector)
