"""Detectors through every verb, on photos of rectangles."""

import csv
import json
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps
from shapes import (
    TINY,
    coco_content,
    draw_scenes,
    put,
    save_images,
    tiny_recipe,
    write_coco,
    write_voc,
)
from support import FAMILIES, build, pixels, run_python

import keras_cnnfam as cf
from keras_cnnfam.cli.main import main
from keras_cnnfam.formats.card import attach_card
from keras_cnnfam.tasks.detection.scenes import overlaps
from keras_cnnfam.tasks.detection.served import ServedDetector
from keras_cnnfam.tasks.framed_model import FramedModel
from keras_cnnfam.tasks.registry import make_task, task_of
from keras_cnnfam.training.run_data import sets_for

TEST = draw_scenes(8, seed=1)
KINDS = ["anchor_free", "ssd", "faster_rcnn"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("shapes")
    write_coco(root / "train", draw_scenes(80))
    write_coco(root / "test", TEST)
    return root


@pytest.fixture(
    scope="module", params=[KINDS[0], *(pytest.param(x, marks=pytest.mark.slow) for x in KINDS[1:])]
)
def run(request, data, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / request.param
    cf.train(tiny_recipe(data, request.param, epochs=18), out, precision="float32", verbose=False)
    return out


def share_found(labels, boxes, objects):
    truth, boxes = np.array([each[1:] for each in objects], float), np.reshape(boxes, (-1, 4))
    shared, true, own = overlaps(truth, boxes)
    is_same = np.array([each[0] for each in objects])[:, None] == np.array(labels, str)
    return ((shared > 0.5 * (true + own - shared)) & is_same).any(1).mean()


def test_a_run_is_predicted_evaluated_and_served(run, data, tmp_path, capsys):
    """One test, so that the tests' workers train it only once."""
    metrics = json.loads((run / "metrics.json").read_text())
    assert metrics["ap50"] > 0.8 and Image.open(run / "examples.jpg").width > 1000
    assert "val_loss,val_ap" in (run / "history.csv").read_text()

    # A large photo that lies on its side.
    small, objects = TEST["s1_0.png"]
    large = Image.fromarray(small.repeat(20, 0).repeat(20, 1))
    (exif := Image.Exif())[0x0112] = 6
    large.transpose(Image.ROTATE_90).save(photo := tmp_path / "a.jpg", exif=exif)
    assert ImageOps.exif_transpose(Image.open(photo)).size == large.size
    table, drawn = tmp_path / "found.csv", tmp_path / "drawn"
    assert (
        main(["predict", str(run), str(photo), "--json", "--csv", str(table), "--draw", str(drawn)])
        == 0
    )
    row = json.loads(capsys.readouterr().out)
    assert share_found(row["labels"], np.divide(row["boxes"], 20), objects) == 1
    assert min(row["scores"]) >= cf.Card.of(cf.load(run)).threshold
    with table.open(encoding="utf-8-sig") as file:
        assert [float(each["xmax"]) for each in csv.DictReader(file)] == [
            x[2] for x in row["boxes"]
        ]
    assert Image.open(drawn / "a_boxes.jpg").size == large.size

    served, count = tf.saved_model.load(str(run / "saved_model")), len(row["boxes"])
    files = tf.constant([photo.read_bytes(), (data / "test/s1_1.png").read_bytes()])
    for found in (
        served.signatures["predict_bytes"](image_bytes=files),
        served.signatures["serving_uint8"](images=np.asarray(large)[None]),
    ):
        np.testing.assert_allclose(found["boxes"][0, :count], row["boxes"], atol=10)
        assert [each.decode() for each in found["labels"][0, :count].numpy()] == row["labels"]

    # A photo of many scenes, whose objects show only in tiles.
    scenes = list(draw_scenes(25, seed=2, sides=(80, 81)).values())
    mosaic = np.vstack([np.hstack([x for x, _ in scenes[n : n + 5]]) for n in range(0, 25, 5)])
    spread = [
        (name, *(np.tile([n % 5, n // 5], 2) * 80 + box))
        for n, (_, own) in enumerate(scenes)
        for name, *box in own
    ]
    (tiled,) = cf.predict(run, mosaic)
    assert share_found(tiled["labels"], tiled["boxes"], spread) > 0.8
    assert len(tiled["boxes"]) < 1.5 * len(spread)

    assert main(["evaluate", str(run)]) == 0 and "AP50" in capsys.readouterr().out
    figures = json.loads((run / "evaluation/evaluation.json").read_text())
    # With BN folded, one box may round to the other side of an IoU threshold.
    assert figures["ap"] == pytest.approx(metrics["ap"], abs=0.01)
    results = json.loads((run / "evaluation/coco_results.json").read_text())
    assert {x["category_id"] for x in results} == {3, 7} and results[0]["image_id"] == 2**33
    assert main(["explain", str(run), str(photo), "--out", str(tmp_path)]) == 2
    assert "Grad-CAM is for classifiers" in capsys.readouterr().err


@pytest.mark.parametrize("view", [cf.data.View(32, 0.875), cf.data.View(32, width=48, pads=True)])
def test_a_detector_is_shown_the_whole_photo_whatever_its_view(view, tmp_path):
    model = cf.applications.SSD(classes=2, input_shape=(*view.sides, 3), **TINY)
    cf.save(model, tmp_path / "m.keras", view=view)
    assert cf.Card.of(cf.load(tmp_path / "m.keras")).view == cf.data.View.whole(*view.sides)


def test_a_run_tests_on_the_pixels_that_predict_reads_and_traces_once(data):
    model = cf.applications.FasterRCNN(classes=2, input_shape=(None, None, 3), **TINY)
    attach_card(model, replace(cf.Card.of(model), view=cf.data.View(32, longest=64)))
    task, split, traces = task_of(model), cf.data.load(data).test, []

    def give_the_pixels(images, training):
        traces.append(images.shape)
        count = images.shape[0]
        boxes, classes = tf.zeros((count, 1, 4)), tf.zeros((count, 1), "int32")
        return {"boxes": boxes, "classes": classes, "scores": images}

    stages = SimpleNamespace(trunk=give_the_pixels, detect=dict)
    with patch("keras_cnnfam.tasks.detection.protocols.stages_of", return_value=stages):
        seen = [results["scores"][0] for _, results in task.test_pass(split, 4)()]
    assert len({each.shape for each in seen}) > 3 and len(traces) == 1
    for position, found in enumerate(seen):
        wanted, _ = FramedModel.of(model).read(split.path_at(position), at_full_size=True)
        assert np.abs(found - wanted).mean() < 0.05  # Without rounding to bytes, it is 0.25.


@pytest.mark.slow
def test_exports_and_protocols_keep_the_score(run, data, tmp_path):
    wanted = cf.evaluate(run, data)["ap50"]
    save_images(tmp_path / "secret", TEST)  # as COCO's test-dev is, with no annotations
    put(tmp_path / "secret/a.json", json.dumps(coco_content(TEST) | {"annotations": []}))
    assert cf.evaluate(run, tmp_path / "secret", out=tmp_path / "report")["ap"] is None
    assert json.loads((tmp_path / "report/coco_results.json").read_text())
    assert cf.evaluate(run / "saved_model", data)["ap50"] == pytest.approx(wanted, abs=1e-3)
    if run.name == "faster_rcnn":
        with pytest.raises(cf.UsageError, match="For LiteRT or ONNX, train anchor_free"):
            cf.export(run, tmp_path / "m.onnx", "onnx")
        scores = [
            cf.evaluate(run, data, protocol=name, scales=[32, 40])
            for name in ("1-crop", "refined", "multi-scale", "refined-multi-scale")
        ]
        assert min(x["ap50"] for x in scores) > 0.75 and len({x["ap"] for x in scores}) == 4
        return
    for name, format in (("m.onnx", "onnx"), ("m.tflite", "litert")):
        cf.export(run, tmp_path / name, format)
        assert cf.evaluate(tmp_path / name, data)["ap50"] == pytest.approx(wanted, abs=1e-3)
        (row,) = cf.predict(tmp_path / name, data / "test/s1_0.png")
        assert share_found(row["labels"], row["boxes"], TEST["s1_0.png"][1]) == 1


@pytest.mark.slow
def test_a_detector_is_compressed_and_labels_photos_for_another(run, data, tmp_path):
    briefly = {"prune_epochs": 1, "share_epochs": 1, "max_drop": 0.2, "verbose": False}
    rows = cf.compress(run, tmp_path / "small", **briefly)["rows"]
    assert rows[-1]["ap50"] > rows[0]["ap50"] - 0.2 and rows[-1]["ratio"] > 3
    with pytest.raises(cf.UsageError, match="`predict --csv` labels"):
        cf.distill(run, "resnet8", data, tmp_path / "student")
    assert main(["predict", str(run), str(data / "test"), "--csv", str(tmp_path / "a.csv")]) == 0
    source = cf.data.load(tmp_path / "a.csv")
    assert source.class_names == ("blue", "red") and len(source.undivided) == len(TEST)


@pytest.mark.slow
def test_the_check_of_an_export_can_fail(run):
    served = ServedDetector(task_of(cf.load(run)))
    answers = served.source_outputs(served.sample())
    assert served.compare(answers, answers) == 0
    for wrong in ({"boxes": answers["boxes"] + 1}, {"classes": tf.minimum(answers["classes"], 0)}):
        with pytest.raises(cf.ExportFailed):
            served.compare(answers | wrong, answers)


def trained_weights(recipe, out=None, **options):
    task = cf.tasks.Detection()
    cf.train(recipe, out, task=task, verbose=False, **{"precision": "float32"} | options)
    return np.concatenate([np.ravel(each) for each in task.model.get_weights()])


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_resuming_and_replicas_give_the_same_weights(kind, data, mirrored, tmp_path):
    class Interrupt(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs=None):
            if epoch:
                raise KeyboardInterrupt

    recipe = tiny_recipe(data, kind)
    with pytest.raises(KeyboardInterrupt):
        trained_weights(recipe, tmp_path, callbacks=[Interrupt()])
    np.testing.assert_array_equal(trained_weights(recipe, tmp_path), trained_weights(recipe))

    plain = {"optimizer.name": "sgd", "transfer.freeze_bn": True, "steps": 2}
    recipe = tiny_recipe(data, kind, **plain)
    spread = trained_weights(cf.get_recipe(recipe, {"accumulation": 2}), strategy=mirrored)
    np.testing.assert_allclose(spread, trained_weights(recipe), atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS[:2])
def test_a_one_stage_detectors_step_compiles_under_xla(kind, data):
    recipe = tiny_recipe(data, kind, steps=2, **{"optimizer.name": "sgd"})
    np.testing.assert_allclose(
        trained_weights(recipe, xla=True), trained_weights(recipe), atol=1e-4
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "precision", "overrides"),
    [
        ("ssd", "mixed_float16", {}),
        ("anchor_free", "mixed_float16", {}),
        ("faster_rcnn", "mixed_bfloat16", {"data.image_width": 0, "data.longest_side": 64}),
    ],
)
def test_mixed_precision_learns(kind, precision, overrides, data, tmp_path):
    recipe = tiny_recipe(data, kind, epochs=20, **overrides)
    metrics = cf.train(recipe, tmp_path, precision=precision, verbose=False)
    assert metrics["ap50"] > 0.7
    kept, served = (cf.evaluate(x, data)["ap"] for x in (tmp_path, tmp_path / "saved_model"))
    assert served == pytest.approx(kept, abs=0.01)
    assert served == pytest.approx(metrics["ap"], abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("constructor", ["SSD", "FasterRCNN"])
def test_a_users_own_fit(constructor, data, tmp_path):
    source, view = cf.data.load(data), cf.data.View.whole(32, 48)
    few = (
        {}
        if constructor == "SSD"
        else {"head_width": 32, "proposals": 20, "training_proposals": 30}
    )
    arguments = TINY | {"backbone": cf.create_model("resnet8"), "anchor_sizes": [12, 20], **few}
    model = getattr(cf.applications, constructor)(classes=2, input_shape=(32, 48, 3), **arguments)
    model.compile(keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(4e-3, 200)))
    history = model.fit(
        cf.data.training_batches(source.train, cf.data.augmentation("boxes_flip", view), 4),
        validation_data=cf.data.evaluation_batches(source.test, view),
        epochs=20,
        verbose=0,
    ).history
    # Faster R-CNN's validation loss starts low, while it proposes little but background.
    assert history["loss"][-1] < history["loss"][0] / 2 and np.isfinite(history["val_loss"]).all()
    cf.save(model, tmp_path / "m.keras", class_names=source.class_names)
    assert cf.evaluate(tmp_path / "m.keras", data)["ap50"] > 0.8

    images = keras.Input((32, 48, 3))
    around = keras.Model(images, model(keras.layers.GaussianNoise(50.0 / 255)(images)))
    rows = [next(cf.predict(each, data / "test/s1_0.png")) for each in (model, around)]
    assert rows[0] == rows[1] and rows[0]["boxes"]
    images = keras.Input((64, 64, 3))
    with pytest.raises(cf.UsageError, match="resizes the images before its detector"):
        cf.predict(keras.Model(images, model(keras.layers.Resizing(32, 48)(images))), data)

    metrics = cf.finetune(data, tmp_path / "run", model=model, epochs=1, verbose=False)
    assert metrics["ap50"] > 0.7
    own = {"model": arguments["backbone"], "epochs": 1, "image_size": 48, "verbose": False}
    assert constructor != "SSD" or "ap50" in cf.finetune(data, tmp_path / "on_own", **own)


@pytest.mark.slow
@pytest.mark.parametrize("constructor", ["AnchorFree", "SSD"])
def test_a_one_stage_detector_fits_and_detects_on_jax(constructor):
    program = """
import keras, numpy as np, keras_cnnfam as cf
model = cf.applications.KIND("resnet8", 2, input_shape=(32, 32, 3), pyramid=8, finest_level=2)
images, boxes = np.zeros((4, 32, 32, 3), "float32"), np.float32([[[4, 8, 20, 28]]] * 4)
images[:, 8:28, 4:20] = 255
model.compile(keras.optimizers.Adam(3e-3))
model.fit(images, {"boxes": boxes, "labels": np.ones((4, 1), "int32")}, epochs=150, verbose=0)
found = model.predict(images, verbose=0)
assert found["classes"][0, 0] == 1 and np.abs(found["boxes"][0, 0] - boxes[0, 0]).max() < 2, found
print("found")
"""
    program = program.replace("KIND", constructor)
    assert "found" in run_python("-c", program, env={"KERAS_BACKEND": "jax"})


def one_recipe_of_each_kind():
    """The first of those that differ in more than their numbers, data and depth."""
    kinds = {}
    for recipe in map(cf.get_recipe, cf.list_recipes()):
        if recipe.trains_a_detector:
            ways = recipe.data.augmentation, recipe.optimizer.name, recipe.schedule.name
            kinds.setdefault((*ways, recipe.transfer, recipe.optimizer.clip_norm is None), recipe)
    return [recipe.name for recipe in kinds.values()]


@pytest.mark.slow
@pytest.mark.parametrize("name", one_recipe_of_each_kind())
def test_each_papers_recipe_takes_a_step(name, tmp_path):
    """On a backbone of random weights, and without the export, which is tested above."""
    write_voc(tmp_path / "train", draw_scenes(2))
    write_voc(tmp_path / "test", draw_scenes(1, seed=1))
    small = {"steps": 1, "batch_size": 2, "model_args.weights": None, "optimizer.lr": 1e-9}
    if name.startswith("faster"):
        small |= {
            "data.image_size": 192,
            "model_args.regions_sampled": 4,
            "model_args.proposals": 4,
        }
    metrics = cf.train(cf.get_recipe(name, small), None, data=tmp_path, verbose=False)
    assert np.isfinite(metrics["loss"])


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_is_a_backbone(family):
    backbone = build(family, include_top=False)
    images = pixels(2, 300, 330, backbone.input_shape[-1])
    few = {"proposals": 4, "head_width": 8}
    # One reads two maps and adds its own, and the other reads a pyramid of them all.
    for kind, more in (("AnchorFree", {}), ("SSD", {}), ("FasterRCNN", few | {"pyramid": 8})):
        model = getattr(cf.applications, kind)(
            backbone, 2, input_shape=images.shape[1:], score_floor=0, **more
        )
        boxes = model(images)["boxes"].numpy()
        assert boxes.min() >= 0 and 0 < boxes[..., 3].max() <= 300 and boxes[..., 2].max() <= 330


def test_finetune_fits_the_shape_and_anchors_and_warns_of_misfits(tmp_path):
    from keras_cnnfam.tasks.detection.fitting import Objects, warn_of_unreached

    scenes = draw_scenes(10, sides=(80, 81))
    wide = {
        k: (x.repeat(4, 1), [(n, 4 * a, b, 4 * c, d) for n, a, b, c, d in y])
        for k, (x, y) in scenes.items()
    }
    source = cf.data.load(write_voc(tmp_path, wide))
    options = {"model": "faster_rcnn", "dry_run": True, "verbose": False}
    settings = cf.finetune(source, tmp_path / "run", **options)["settings"]
    assert settings["data.image_width"] == pytest.approx(3 * settings["data.image_size"], abs=32)
    assert 2 < settings["model_args.anchor_ratios"][1] < 4
    objects = Objects.of(list(source.train.sizes_and_objects()))
    tiny = cf.applications.SSD(**TINY, classes=2, input_shape=(64, 64, 3), anchor_sizes=[3, 4])
    with pytest.warns(UserWarning, match=r"anchors come near few .* blue \(0%\)"):
        warn_of_unreached(tiny, cf.Card.of(tiny).view, objects, source.class_names)


def test_tiles_have_the_training_photos_shape_and_not_the_inputs(tmp_path):
    scenes = draw_scenes(10, sides=(80, 81))
    tall = {
        k: (x.repeat(2, 0), [(n, a, 2 * b, c, 2 * d) for n, a, b, c, d in y])
        for k, (x, y) in scenes.items()
    }
    recipe, task = tiny_recipe(write_voc(tmp_path, tall), "anchor_free"), make_task("detection")
    task.start(recipe, sets_for(recipe, task, None))
    model = task.build_model(input_shape=(32, 48, 3))
    attach_card(model, task.complete_card(cf.Card.of(model), None))
    asked, nothing = [], {"labels": [], "scores": [], "boxes": []}

    def look(windows):
        asked.extend(windows)
        return [nothing] * len(windows)

    task_of(model).presenter().look_closer(nothing, (500, 500), look)
    widths, heights = np.diff(np.reshape(asked, (-1, 2, 2)), axis=1)[:, 0].T
    np.testing.assert_allclose(widths / heights, 0.5, atol=0.01)


def test_a_run_says_when_it_was_cut_short(data, monkeypatch):
    from keras_cnnfam.tasks import new_layers
    from keras_cnnfam.training.messages import describe_cut

    def said(kept_epoch, **options):
        plan = cf.finetune(data, "unwritten", dry_run=True, verbose=False, **options)
        recipe = replace(tiny_recipe(data), open_choices=plan["reasons"])
        return " ".join(describe_cut(recipe, {"epochs": 8, "kept_epoch": kept_epoch}))

    assert not said(8)
    monkeypatch.setattr(new_layers, "_PIXELS_ON_A_CPU", 8 * 68 * 288**2)
    assert "cut short to save time. About 20 epochs would help. It had 8." in said(8)
    assert not said(3) and not said(8, epochs=8)


def test_mistakes_are_one_line(data, tmp_path, capsys):
    for name in "ab":
        save_images(tmp_path / "classes" / name, draw_scenes(2, ord(name)))
    for arguments, message in (
        (["finetune", tmp_path / "classes", "--model", "ssd"], "has no boxes"),
        (
            ["train", "ssd300_vgg16_voc", "--data", data, "--set", "data.augmentation=fb"],
            "'fb' is not for",
        ),
        (
            ["train", "ssd300_vgg16_voc", "--data", data, "--set", "data.mixup=1"],
            "no use for data.mixup",
        ),
    ):
        assert main([*map(str, arguments), "--out", str(tmp_path / "run")]) == 2
        assert message in capsys.readouterr().err.splitlines()[-1]
    for arguments, message in (
        ({"classes": 0}, "classes must be"),
        ({"weights": "coco"}, "ssd_mobilenet_075.coco"),
        ({"anchor_size": [1]}, "Did you mean 'anchor_sizes'"),
        ({"input_shape": (None, None, 3)}, "known image size"),
    ):
        with pytest.raises(cf.UsageError, match=message):
            cf.applications.SSD(**arguments)
