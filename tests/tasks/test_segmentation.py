"""Masks from a model: at the photo's size, in the user's values, and alike through every door."""

import base64
import io
import json

import keras
import numpy as np
import pytest
import tensorflow as tf
from masked import save, scene, write_masked
from PIL import Image
from servers import ask, serving
from sklearn.metrics import jaccard_score

import keras_cnnfam as cf
from keras_cnnfam.cli.main import main
from keras_cnnfam.layers.resize_like import resized
from keras_cnnfam.tasks.segmentation import tiles

VALUES = (10, 40, 90)


def tiny_backbone(input_shape):
    convolutions = [keras.layers.Conv2D(8, 3, 2, "same", activation="relu") for _ in range(3)]
    return keras.Sequential(
        [keras.Input(input_shape), keras.layers.Rescaling(1 / 99), *convolutions]
    )


@pytest.fixture(scope="module")
def tiled(tmp_path_factory):
    """A run on photos that are far larger than its input, and its data."""
    folder = tmp_path_factory.mktemp("tiled")
    data = write_masked(folder / "data", 12, VALUES, sides=(70, 100))
    settings = {"task_args.width": 8, "optimizer.lr": 0.03}
    options = {"image_size": 32, "epochs": 3, "precision": "float32", "verbose": False}
    options["overrides"] = settings
    cf.finetune(data, folder / "run", model=tiny_backbone, weights=None, **options)
    return folder / "run", data


def test_the_written_masks_have_the_iou_that_the_run_reports(tiled, tmp_path, capsys):
    run, data = tiled
    assert cf.Card.of(cf.load(run)).photo_side < 60
    words = [
        "predict",
        run,
        data / "test/images",
        "--json",
        "--masks",
        tmp_path,
        "--draw",
        tmp_path,
    ]
    assert main([str(word) for word in words]) == 0
    row = json.loads(capsys.readouterr().out.splitlines()[0])
    true, found = (
        np.stack([Image.open(folder / f"{n}.png") for n in range(4)])
        for folder in (data / "test/masks", tmp_path)
    )
    assert row["areas"] == pytest.approx([np.mean(found[0] == int(x)) for x in row["labels"]])
    assert (tmp_path / "0_mask.jpg").exists()
    ious = jaccard_score(true.ravel(), found.ravel(), average=None)
    assert ious.min() > 0.4
    for figures in (json.loads((run / "metrics.json").read_text()), cf.evaluate(run, data)):
        assert figures["iou_by_class"] == pytest.approx(
            dict(zip(map(str, VALUES), ious, strict=True))
        )
        assert figures["left_out"] == 0
        assert figures["mean_iou"] == pytest.approx(ious.mean())


def test_the_users_own_masks_are_never_written_over(tiled, capsys):
    run, data = tiled
    words = ["predict", run, data / "test/images", "--masks", data / "test/masks"]
    assert main([str(word) for word in words]) == 2
    assert "would overwrite" in capsys.readouterr().err


def test_every_export_and_the_server_give_the_models_mask(tiled, tmp_path):
    run, photo = tiled[0], tmp_path / "a.png"
    save(scene(50, (131, 77))[0], photo)
    expected, contents = next(cf.predict(cf.load(run), photo))["mask"], photo.read_bytes()
    signature = tf.saved_model.load(str(run / "saved_model")).signatures["predict_bytes"]
    files = [signature(image_bytes=[contents])["mask_bytes"][0].numpy()]
    for name, form in {"m.tflite": "litert", "m.onnx": "onnx"}.items():
        cf.export(run, tmp_path / name, form)
        assert np.mean(cf.Predictor(tmp_path / name)(photo)["mask"] == expected) >= 0.999
    with serving(tmp_path / "m.tflite") as port:
        assert ask(port, "/predict", contents)[1].keys() == {"labels", "areas"}
        assert ask(port, "/draw", contents)[0] == ask(port, "/v1/models/model/metadata")[0] == 200
        instances = [{"b64": base64.b64encode(contents).decode()}]
        request = {"signature_name": "predict_bytes", "instances": instances}
        reply = ask(port, "/v1/models/model:predict", request)[1]
        files += [base64.b64decode(reply["predictions"][0]["b64"]), ask(port, "/mask", contents)[1]]
    for file in files:
        assert np.mean(np.asarray(Image.open(io.BytesIO(file))) == expected) >= 0.999


def test_tiles_cover_any_photo_and_each_pixel_comes_from_its_own_place(rng):
    for _ in range(50):
        sides, tile = (tuple(rng.integers(1, most, 2).tolist()) for most in (90, 40))
        truth = rng.integers(0, 3, sides)

        def look(windows, truth=truth):
            return [np.eye(3, dtype="f4")[truth[y0:y1, x0:x1]] for x0, y0, x1, y1 in windows]

        np.testing.assert_array_equal(tiles.stitched(sides, tile, look), truth)


def test_the_resize_of_training_is_tensorflows(rng):
    for height, width, *wanted in rng.integers(1, 20, (8, 4)).tolist():
        maps = tf.constant(rng.normal(size=(2, height, width, 3)), "float32")
        expected = tf.image.resize(maps, wanted)[:, ::2, ::2]
        np.testing.assert_allclose(resized(maps, *wanted, 2), expected, atol=1e-5)


def test_a_users_own_dense_model_is_saved_with_names_and_scored(tmp_path):
    last = keras.layers.Conv2D(3, 1)
    model = keras.Sequential([keras.Input((40, 56, 3)), last])
    last.set_weights([np.float32([[[[0, 1, -1], [0, -1, 1], [0, 0, 0]]]]), np.float32([99, 0, 0])])
    cf.save(model, tmp_path / "m.keras", class_names=["noise", "red", "green"])
    figures = cf.evaluate(tmp_path / "m.keras", write_masked(tmp_path / "data", 2, VALUES))
    assert figures["iou_by_class"] == {"noise": 1, "red": 1, "green": 1}


@pytest.mark.parametrize("name", ["UNet", "DeepLabV3Plus", "LinkNet"])
def test_a_network_is_flat_and_takes_sides_that_no_stride_divides(name):
    build = getattr(cf.applications, name)
    model = build("squeezenet1_1", 3, input_shape=(None, None, 3), width=8)
    assert not any(isinstance(layer, keras.Model) for layer in model.layers)
    images = np.random.uniform(0, 255, (2, 45, 70, 3))
    for training in (False, True):
        found = model(images, training=training)
        np.testing.assert_allclose(np.sum(found, -1), np.ones((2, 45, 70)), atol=1e-5)
