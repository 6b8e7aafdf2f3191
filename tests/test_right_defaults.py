"""What once needed an option or a warning now comes out right with no flags."""

import copy
import os
import pickle
import random
import shutil
from pathlib import Path
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from PIL import Image
from scenes_of_noise import good_memory, scene, write_families
from support import colour_model, contents, infer, run_python, tiny_recipe, write_colours
from targets import learnt_body

import keras_cnnfam as cf
from keras_cnnfam._support import onednn
from keras_cnnfam._support.errors import ExportFailed
from keras_cnnfam._support.own_tables import replacing_table
from keras_cnnfam.cli.main import main
from keras_cnnfam.formats.card import attach_card
from keras_cnnfam.layers import cpu_conv
from keras_cnnfam.tasks.geolocation.cells import Cells
from keras_cnnfam.tasks.geolocation.sphere import kilometres
from keras_cnnfam.training import statistics
from keras_cnnfam.training.run import Run

QUIET = {"verbose": False, "precision": "float32"}
no_exports = mock.patch.object(Run, "_export", lambda *_: [])


def write_marked(root, mark):
    """Write noisy 3:2 photos, each of which `mark` changes by its class."""
    rng = np.random.default_rng(0)
    for number in range(60):
        pixels = rng.integers(90, 130, (170, 255, 3)).astype("uint8")
        pixels[..., 2] += 40
        mark(pixels, number % 2)
        (root / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(root / "ab"[number % 2] / f"{number}.jpg")
    return root


def left_or_right(pixels, label):
    pixels[:, slice(170, None) if label else slice(85)] += 80


def at_the_edge(pixels, label):
    pixels[:40, :30] += 80 * label
    pixels[:40, -30:] += 80 * label


def everywhere(pixels, label):
    pixels[..., label] += 80


@no_exports
@pytest.mark.parametrize(
    ("mark", "dropped"), [(left_or_right, "mirrors"), (at_the_edge, "crops"), (everywhere, None)]
)
def test_framing_and_augmentation_keep_the_evidence(mark, dropped, tmp_path, capsys):
    photos, options = write_marked(tmp_path / "photos", mark), {"epochs": 2, "precision": "float32"}
    assert cf.finetune(photos, tmp_path / "run", model=good_memory(), **options)["top1"] == 1
    printed = capsys.readouterr().out
    assert "squashed to fit" in printed
    assert f"goes without {dropped}" in printed if dropped else "goes without" not in printed


@pytest.mark.parametrize("task", ["classification", "multilabel"])
def test_nothing_is_mirrored_where_nothing_can_tell_that_it_is_safe(task, tmp_path):
    photos = write_marked(tmp_path, everywhere)
    plan = cf.finetune(photos, tmp_path / "x", task=task, weights=None, dry_run=True, **QUIET)
    steps = cf.data.augmentations.steps_of(plan["settings"]["data.augmentation"], 32)
    assert ("flip",) not in steps and plan["settings"]["data.framing"] == "squash"


class OwnShortcut(layers.Conv2D):
    pass


def trained_shortcut(data, kind=layers.Conv2D, **options):
    def build(input_shape):
        shortcut = kind(16, 1, 2, kernel_initializer="zeros", name="shortcut")
        return keras.Sequential([keras.Input(input_shape), layers.Rescaling(1 / 64, -2), shortcut])

    task, recipe = cf.tasks.Classification(), tiny_recipe(data, steps=2)
    cf.train(recipe, None, task=task, model=build, **options)
    return task.model


def test_a_users_stock_convolution_is_kept_from_onednns_fault(small_npz, monkeypatch, capsys):
    monkeypatch.setattr(onednn, "may_be_on", lambda: True)
    assert type(trained_shortcut(small_npz, **QUIET).get_layer("shortcut")) is cpu_conv.Conv2D
    monkeypatch.setattr(onednn, "has_fast_bfloat16", lambda: True)
    with pytest.raises(cf.UsageError, match=r"wrong gradient.*TF_ENABLE_ONEDNN_OPTS=0"):
        trained_shortcut(small_npz, OwnShortcut)
    assert "CPU, float32" in capsys.readouterr().out


def test_one_switch_leaves_only_stock_ops(monkeypatch):
    def ops():
        model = cf.create_model("resnet8", input_shape=(16, 16, 3), width=96)
        run = tf.function(lambda x: model(x, training=True), autograph=False)
        graph = run.get_concrete_function(tf.TensorSpec((16, 16, 16, 3))).graph
        types = [op.type for op in graph.get_operations()]
        return types.count("FusedBatchNormV3"), types.count("Conv2D")

    assert ops()[0] == 7 > ops()[1]
    monkeypatch.setenv("CNNFAM_STOCK", "1")
    assert ops() == (0, 7)


def test_slow_statistics_are_measured_and_the_callers_generators_are_left_alone(small_npz):
    def build(input_shape):
        return keras.Sequential([keras.Input(input_shape), layers.BatchNormalization(name="slow")])

    task, before = cf.tasks.Classification(), (random.getstate(), np.random.get_state()[1].copy())
    cf.train(tiny_recipe(small_npz, steps=2), None, task=task, model=build, **QUIET)
    assert random.getstate() == before[0] and (np.random.get_state()[1] == before[1]).all()
    norm, images = task.model.get_layer("slow"), np.load(small_npz)["x_train"]
    assert norm.moving_mean.numpy() == pytest.approx(images.mean(), rel=0.02)
    assert norm.moving_variance.numpy() == pytest.approx(images.var(), rel=0.05)


def test_many_batches_are_traced_once_and_measure_what_numpy_does(rng):
    model, images = learnt_body(), rng.uniform(0, 255, (20, 8, 8, 3)).astype("float32")
    conv, norm = model.layers
    gauge, stored = statistics.Gauge(model, [norm]), norm.get_weights()
    for factor in (1, 0.3):
        conv.kernel.assign(factor * conv.kernel)
        ((mean, variance),) = gauge.measure(np.split(images, 5))
        maps = np.asarray(conv(images))
        np.testing.assert_allclose(mean, maps.mean((0, 1, 2)), rtol=1e-3, atol=1e-3)
        np.testing.assert_allclose(variance, maps.var((0, 1, 2)), rtol=1e-3)
    assert gauge._traced.experimental_get_tracing_count() == 1
    np.testing.assert_array_equal(norm.get_weights(), stored)


def test_statistics_follow_a_change_of_the_kernels(rng):
    model, images = learnt_body(), rng.uniform(0, 255, (16, 8, 8, 3)).astype("float32")
    conv, norm = model.layers
    expected, before = infer(model, images), statistics.Gauge(model, [norm]).measure([images])
    conv.set_weights([0.3 * conv.kernel.numpy(), np.full(3, 40)])
    statistics.follow([norm], before, statistics.Gauge(model, [norm]).measure([images]))
    np.testing.assert_allclose(infer(model, images), expected, atol=1e-3)


def test_a_ruined_model_is_not_written(tmp_path):
    photos = write_colours(tmp_path / "photos", dict.fromkeys("abc", 6))
    steps = [layers.GlobalAveragePooling2D(), layers.Dense(3, "softmax")]
    model = keras.Sequential([keras.Input((8, 8, 3)), *steps])
    model.set_weights([np.eye(3), np.zeros(3)])
    attach_card(model, cf.Card(cf.data.View(8), tuple("abc")))
    options = {"data": photos, "prune_epochs": 0, "share_epochs": 0, "sparsity": 0.9}
    with pytest.raises(ExportFailed, match=r"lowers top-1 from 100\.00% to"):
        cf.compress(model, tmp_path / "small", **options)
    assert not (tmp_path / "small/model.cnnz").exists()
    assert cf.compress(model, tmp_path / "small", max_drop=1, **options)["bytes"]


def test_an_exported_ensemble_frames_as_its_members_do(tmp_path):
    members, photo = [good_memory(), good_memory()], tmp_path / "photo.png"
    for at, view in enumerate((cf.data.View(8, 0.5), cf.data.View.whole(8, 8))):
        head = [layers.GlobalAveragePooling2D(), layers.Dense(2, "softmax")]
        members[at] = keras.Sequential([keras.Input((8, 8, 3)), *members[at].layers, *head])
        attach_card(members[at], cf.Card(view, ("a", "b")))
    scene(0).resize((90, 60)).save(photo)
    expected = next(cf.predict(members, photo))["scores"]
    cf.export(members, tmp_path / "served")
    served = tf.saved_model.load(str(tmp_path / "served"))
    from_bytes = served.signatures["classify_bytes"](image_bytes=tf.constant([photo.read_bytes()]))
    assert from_bytes["scores"].numpy()[0] == pytest.approx(expected, abs=1e-3)
    assert next(cf.predict(tmp_path / "served", photo))["scores"] == pytest.approx(
        expected, abs=1e-3
    )
    with pytest.raises(cf.UsageError, match="frame images differently"):
        cf.export(members, tmp_path / "x.tflite", "litert")


@no_exports
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_twelve_bits_in_a_deep_file_fill_the_range(suffix, tmp_path, rng):
    for number in range(24):
        pixels = rng.integers(0, 4096 if number % 2 else 512, (8, 8)).astype("uint16")
        (tmp_path / "photos" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / "photos" / "ab"[number % 2] / f"{number}{suffix}")
    images, labels = contents(cf.data.load(tmp_path / "photos").undivided)
    assert [np.max(np.array(images)[np.equal(labels, x)]) for x in (0, 1)] == [32, 255]

    cf.finetune(tmp_path / "photos", tmp_path / "run", model=learnt_body(), head_only=True, **QUIET)
    dark, deeper = tmp_path / f"photos/a/0{suffix}", tmp_path / f"deeper{suffix}"
    Image.fromarray(np.full((8, 8), 60_000, "uint16")).save(deeper)
    first, second = cf.predict(tmp_path / "run", [dark, deeper])
    assert first["labels"][0] == "a" and "end at 4095" in second["error"]
    if suffix == ".png":
        cf.export(tmp_path / "run", tmp_path / "served")
        served = tf.saved_model.load(str(tmp_path / "served"))
        found = served.signatures["classify_bytes"](image_bytes=tf.constant([dark.read_bytes()]))
        assert found["scores"].numpy()[0] == pytest.approx(first["scores"], abs=1e-4)


def test_pixels_that_are_not_0_to_255_get_no_answer_as_if_they_were(rng):
    predictor, pixels = cf.Predictor(colour_model("rgb")), rng.uniform(0, 255, (16, 16, 3))
    for wrong in (pixels / 255, pixels / 64 - 2, pixels - 120, pixels * np.nan):
        with pytest.raises(cf.UsageError, match="Give raw ones"):
            predictor(wrong)
    deep = predictor((pixels * 4095 / 255).round().astype("uint16"))
    assert deep["scores"] == pytest.approx(predictor(pixels)["scores"], abs=1e-3)


@pytest.mark.parametrize("suffix", [".gif", ".tif", ".png"])
def test_each_frame_of_a_file_is_answered(suffix, tmp_path):
    first, *others = (Image.new("RGB", (16, 16), x) for x in ("red", "blue", "lime"))
    first.save(tmp_path / f"x{suffix}", save_all=True, append_images=others)
    rows = cf.predict(colour_model("rgb"), tmp_path)
    assert [(row["frame"], row["labels"][0]) for row in rows] == [(0, "r"), (1, "b"), (2, "g")]


def test_weights_take_their_normalisation_along_and_refuse_other_layers(tmp_path, rng):
    def build(**arguments):
        return cf.create_model("resnet8", input_shape=(8, 8, 3), **arguments)

    model, images = build(mean=10, std=(20, 30, 40)), rng.uniform(0, 255, (2, 8, 8, 3))
    model.save_weights(tmp_path / "m.weights.h5")
    model.save(tmp_path / "m.keras")
    for file in (tmp_path / "m.weights.h5", tmp_path / "m.keras"):
        again = build()
        again.predict(images, verbose=0)
        again.load_weights(file)
        for each in (again, build(weights=file), copy.deepcopy(again)):
            np.testing.assert_allclose(
                each.predict(images, verbose=0), infer(model, images), atol=1e-5
            )
        next(x for x in again.layers if hasattr(x, "epsilon")).epsilon = 0.01
        with pytest.raises(cf.UsageError, match="need epsilon=1e-05"):
            again.load_weights(file)
    keras.saving.load_model(tmp_path / "m.keras").load_weights(tmp_path / "m.weights.h5")


def test_a_loaded_model_keeps_its_card_through_every_copy(tmp_path):
    cf.save(colour_model("rgb"), tmp_path / "m.keras", view=cf.data.View(16, 0.5))
    model = cf.load(tmp_path / "m.keras")
    model.save(tmp_path / "again.keras")
    twice = copy.deepcopy(pickle.loads(pickle.dumps(model)))
    for each in (twice, cf.load(tmp_path / "again.keras")):
        assert cf.Card.of(each) == cf.Card.of(model) is not None


def test_a_detector_keeps_its_optimiser(tmp_path):
    model = cf.applications.SSD("resnet8", classes=["tile"], input_shape=(32, 32, 3))
    model.compile("adam")
    model.optimizer.build(model.trainable_weights)
    model.optimizer.iterations.assign(3)
    model.save(tmp_path / "m.keras")
    assert int(cf.load(tmp_path / "m.keras").optimizer.iterations) == 3


def test_a_table_that_was_edited_is_never_lost(tmp_path, capsys):
    cf.save(colour_model("rgb"), tmp_path / "m.keras")
    photos, table = write_colours(tmp_path / "photos", {"r": 1}), tmp_path / "answers.csv"
    command = ["predict", str(tmp_path / "m.keras"), str(photos), "--csv", str(table)]
    assert [main(command), main(command)] == [0, 0]
    table.write_bytes(edited := table.read_bytes().replace(b'"r"', b'"corrected"'))
    assert main(command) == 2 and table.read_bytes() == edited
    with pytest.warns(UserWarning, match="kept as"), replacing_table(table) as draft:
        draft.write_text("new")
    assert (tmp_path / "answers.edited-1.csv").read_bytes() == edited


def test_cells_place_no_photo_finely_unless_asked(rng):
    home = np.array([48.13743, 11.57549])
    places = np.vstack([rng.normal(home, 5e-5, (40, 2)), rng.normal((40, -3), 0.3, (40, 2))])
    coarse, fine = (Cells.partition(places, 20, 2, *x) for x in ((), (0,)))
    assert 0.5 < kilometres(coarse.places, home).min() < 10
    assert kilometres(fine.places, home).min() < 0.01
    assert max(map(len, coarse.tokens)) <= 6 < max(map(len, fine.tokens))


def test_a_folder_of_phone_photos_is_not_read_for_its_positions(tmp_path):
    for number in range(4):
        exif = Image.Exif()
        exif[0x8825] = {1: "N", 2: (48, number, 0), 3: "E", 4: (11, 0, 0)}
        scene(number).save(tmp_path / f"{number}.jpg", exif=exif)
    with pytest.raises(cf.UsageError, match="no class folders"):
        cf.finetune(tmp_path, tmp_path / "run", dry_run=True)


def test_reports_name_no_private_folder_and_a_killed_ending_is_finished(tmp_path):
    photos, run = write_families(tmp_path / "photos", range(24)), tmp_path / "run"
    options = {"model": good_memory(), "head_only": True, **QUIET}
    killed = mock.patch.object(Run, "_after_the_metrics", side_effect=KeyboardInterrupt)
    with killed, pytest.raises(KeyboardInterrupt):
        cf.finetune(photos, run, **options)
    (run / ".partial-1").mkdir()
    (run / "checkpoints").mkdir(exist_ok=True)
    (run / "checkpoints/step-000000001.npz").touch()
    assert (run / "metrics.json").exists()
    cf.finetune(photos, run, **options)
    assert not [*run.glob("checkpoints/*"), *run.glob(".partial*"), *run.glob(".lock")]
    assert (run / "saved_model/saved_model.pb").exists()

    cf.evaluate(run, photos, out=run / "evaluation")
    telling = [
        x.name for x in run.rglob("*") if x.is_file() and os.fsencode(tmp_path) in x.read_bytes()
    ]
    assert sorted(telling) == ["images.json", "recipe.json"]  # A run needs them to resume.
    assert '"a/s0_0.png"' in (run / "evaluation/predictions.csv").read_text()


def test_an_unpacked_archive_does_not_outlast_its_process(tmp_path):
    archive = shutil.make_archive(tmp_path / "x", "zip", write_families(tmp_path / "p", range(4)))
    program = "import pathlib, keras_cnnfam.data.readers.archives as a\n"
    program += f"print(a.unpacked(pathlib.Path({archive!r})))"
    assert not Path(run_python("-c", program).strip()).parent.exists()
