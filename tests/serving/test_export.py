"""Every format, run in its own runtime."""

import json
import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from support import (
    CALIBRATION_IMAGES,
    DEEP_AND_LATER,
    INCEPTIONS,
    build,
    calibrate,
    colour_model,
    families,
    infer,
    open_runner,
    pixels,
    randomize_statistics,
    run_python,
    small_side,
    write_colours,
)

import keras_cnnfam as cf
from keras_cnnfam.graph import folding
from keras_cnnfam.graph.tracing import trace
from keras_cnnfam.serving.exports import litert

NAMES = ("é", "=1+1", "two words")


def serve(path, images):
    loaded = tf.saved_model.load(str(path))
    return loaded.signatures["serving_default"](images=images)


def open_onnx(path):
    import onnxruntime  # after `export` has turned its telemetry off

    return onnxruntime.InferenceSession(path)


SLOW_TO_EXPORT = ("vgg", "alexnet", "googlenet", "nasnet", "senet", "lenet", "allcnn")


@families(slow=(*INCEPTIONS, *DEEP_AND_LATER, *SLOW_TO_EXPORT))
def test_litert_and_onnx_give_the_models_outputs(family, tmp_path):
    # These are deep enough to amplify rounding, unless no map is 1x1 and most ReLUs are on.
    side, shift = (107, 1.5) if family in INCEPTIONS else (small_side(family), 0.5)
    many = pixels(CALIBRATION_IMAGES, side, side + 3, 3)
    model = calibrate(build(family, input_shape=many.shape[1:], classes=5), many, shift)
    images = many[:3]
    cf.export(model, tmp_path / "m.tflite", "litert")
    cf.export(model, tmp_path / "m.onnx", "onnx")
    by_litert = open_runner(tmp_path / "m.tflite")(images=images)["probabilities"]
    (by_onnx,) = open_onnx(tmp_path / "m.onnx").run(["probabilities"], {"images": images})
    for found in (by_litert, by_onnx):
        np.testing.assert_allclose(found, infer(model, images), atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("onednn", ["0", "1"])
def test_grouped_convolutions_serve_with_and_without_onednn(onednn, tmp_path):
    grouped = layers.Conv2D(4, 3, groups=2, activation="relu", bias_initializer="ones")
    model = keras.Sequential([keras.Input((3, 3, 4)), grouped])
    cf.export(model, tmp_path / "m")
    code = (
        "import sys, tensorflow as tf; served = tf.saved_model.load(sys.argv[1]); "
        "print(served.serving_default(tf.zeros((2, 3, 3, 4)))['outputs'].numpy().sum())"
    )
    assert float(run_python("-c", code, tmp_path / "m", env={"TF_ENABLE_ONEDNN_OPTS": onednn})) == 8


@pytest.mark.slow
def test_a_saved_model_predicts_on_one_thread(tmp_path):
    model = keras.Sequential([keras.Input((4, 4, 3)), layers.Flatten(), layers.Dense(2, "softmax")])
    cf.export(model, tmp_path / "m", class_names=["a", "b"], view=cf.data.View(4))
    photos = write_colours(tmp_path / "photos", {"a": 2})
    code = (
        "import faulthandler, sys, keras_cnnfam as cf; "
        "faulthandler.dump_traceback_later(120, exit=True); "
        "print(len(list(cf.predict(*sys.argv[1:]))))"
    )
    assert (
        int(run_python("-c", code, tmp_path / "m", photos, env={"TF_NUM_INTEROP_THREADS": "1"}))
        == 2
    )


def test_folding_leaves_no_bn_and_the_same_outputs():
    images = keras.Input((9, 9, 4))
    shared = layers.Conv2D(4, 3, padding="same", groups=2)(images)
    x = layers.BatchNormalization()(shared) + shared  # needed unfolded too
    x = layers.BatchNormalization(scale=False)(layers.DepthwiseConv2D(3, 2, depth_multiplier=2)(x))
    x = layers.BatchNormalization(center=False)(layers.Conv2D(8, 1, activation="relu")(x))
    x = keras.Sequential([cf.layers.ResidualBlock(8), layers.Flatten(), layers.Dropout(0.5)])(x)
    model = randomize_statistics(
        keras.Model(images, layers.BatchNormalization()(layers.Dense(3)(x)))
    )
    folded, batch = folding.fold(trace(model)), pixels(2, 9, 9, 4) / 255
    graph = tf.function(folded.run).get_concrete_function(tf.constant(batch)).graph
    assert not graph.variables
    assert sum(op.type == "Mul" for op in graph.get_operations()) == 2
    for each in (folded, folding.fold(trace(model), for_cpu=True)):
        np.testing.assert_allclose(each.run(tf.constant(batch)), infer(model, batch), atol=1e-5)


@pytest.mark.parametrize("format", ["saved_model", "litert", "onnx"])
def test_a_wrong_export_is_caught_and_the_old_one_kept(format, tmp_path, monkeypatch):
    path = tmp_path / {"saved_model": "m", "litert": "m.tflite", "onnx": "m.onnx"}[format]
    model = calibrate(build("resnet"), pixels(4, 32, 32, 3))
    assert cf.export(model, path, format)["difference"] < 2e-3  # which includes the resize's
    images = pixels(2, 32, 32, 3)
    np.testing.assert_allclose(infer(cf.load(path), images), infer(model, images), atol=1e-5)
    before = {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
    monkeypatch.setattr(folding, "_scale_and_shift", lambda norm: (np.ones(1), np.zeros(1)))
    with pytest.raises(RuntimeError, match="differ from the model's"):
        cf.export(model, path, format)
    assert {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()} == before


def test_class_names_travel_with_each_format(tmp_path):
    for name, format in (("m", "saved_model"), ("m.tflite", "litert"), ("m.onnx", "onnx")):
        cf.export(colour_model(NAMES), tmp_path / name, format)
    with zipfile.ZipFile(tmp_path / "m.tflite") as archive:
        assert tuple(archive.read("labels.txt").decode().splitlines()) == NAMES
        cards = [archive.read("card.json"), (tmp_path / "m/assets.extra/card.json").read_bytes()]
    metadata = open_onnx(tmp_path / "m.onnx").get_modelmeta().custom_metadata_map
    assert tuple(json.loads(metadata["class_names"])) == NAMES
    assert {tuple(json.loads(card)["class_names"]) for card in (*cards, metadata["card"])} == {
        NAMES
    }


def test_int8_takes_raw_pixels_and_reports_both_accuracies(tmp_path):
    photos = write_colours(tmp_path / "photos", dict.fromkeys(NAMES, 6))
    model, path = colour_model(NAMES), tmp_path / "m.tflite"
    report = cf.export(model, path, "litert", int8=True, data=photos)
    assert (report["top1_float"], report["top1_int8"], report["test_images"]) == (1, 1, 18)
    run = open_runner(path)
    assert run.get_input_details()["images"]["quantization"] == (1, 0)
    images = np.broadcast_to(np.uint8([[[[150, 100, 60]]]]), (2, 16, 16, 3))
    np.testing.assert_allclose(run(images=images)["probabilities"] / 256, model(images), atol=0.02)


def test_int8_fails_past_the_stated_drop(tmp_path, monkeypatch):
    photos = write_colours(tmp_path / "photos", dict.fromkeys(NAMES, 6))
    model = colour_model(NAMES)
    # The classes now differ by far less than one step of int8.
    model.layers[0].set_weights([1 + np.eye(3)[None, None] / 1000])
    convert = litert.convert

    def always_whole(served, path, images=None, rounds_kernels=False):
        """Float maps would rescue so small a kernel, so the rough file stands in for them."""
        white = np.full(served.framed.shape, 255, "float32")
        convert(served, path, images or (lambda: iter([0 * white, white])))

    monkeypatch.setattr(litert, "convert", always_whole)
    with pytest.raises(RuntimeError, match=r"from 100.00% to \d"):
        cf.export(model, tmp_path / "m.tflite", "litert", int8=True, data=photos)
    assert not (tmp_path / "m.tflite").exists()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("m.onnx", {}, "name for the format 'onnx'"),
        ("m", {"format": "tflite"}, "format must be one of"),
        ("m.onnx", {"format": "onnx", "int8": True, "data": "."}, "int8 is for"),
        ("m.tflite", {"format": "litert", "int8": True}, "go together"),
        ("m.tflite", {"format": "litert", "max_drop": 2}, "a fraction"),
        ("mine.keras", {"format": "litert"}, "exists and is not"),
    ],
)
def test_mistakes_are_refused(name, options, message, tmp_path):
    (tmp_path / "mine.keras").write_text("mine")
    with pytest.raises(cf.UsageError, match=message):
        cf.export(colour_model(NAMES), tmp_path / name, **options)


def test_export_is_float32_probabilities_for_a_nested_mixed_logits_model(tmp_path):
    reference = randomize_statistics(build("resnet"))
    keras.config.set_dtype_policy("mixed_bfloat16")
    try:
        inner = build("resnet", classifier_activation=None)
        inner.set_weights(reference.get_weights())
        cf.export(keras.Sequential([keras.Input((32, 32, 3)), inner]), tmp_path / "served")
    finally:
        keras.config.set_dtype_policy("float32")
    images = pixels(2, 32, 32, 3)
    found = serve(tmp_path / "served", images)["probabilities"]
    np.testing.assert_allclose(found, infer(reference, images), atol=1e-5)


def test_export_warns_of_a_path_that_tensorflow_cannot_load_from(tmp_path):
    model = keras.Sequential([keras.Input((2, 2, 3)), keras.layers.Conv2D(1, 1)])
    with pytest.warns(UserWarning, match="as a pattern"):
        cf.export(model, tmp_path / "run [1]")
    moved = (tmp_path / "run [1]").rename(tmp_path / "run 1")
    assert serve(moved, pixels(2, 2, 2, 3))["outputs"].shape == (2, 2, 2, 1)


def test_an_export_without_a_card_is_replaced_too(tmp_path):
    images = keras.Input((None, None, 3))
    for width in (2, 3):
        cf.export(keras.Model(images, cf.layers.Fire(1, width, 0)(images)), tmp_path / "served")
    assert serve(tmp_path / "served", pixels(2, 5, 6, 3))["outputs"].shape == (2, 5, 6, 3)


@pytest.mark.parametrize("side", [15, 16])
@pytest.mark.parametrize("bottleneck", [True, False])
def test_folding_skips_the_pixels_that_a_stride_never_reads(side, bottleneck):
    shape, depth = (None, None, 3), 20 if bottleneck else 8
    model = cf.applications.ResNetCIFAR(
        depth=depth, bottleneck=bottleneck, shortcut="B", width=4, input_shape=shape
    )
    folded, batch = folding.fold(trace(randomize_statistics(model))), pixels(2, side, side, 3)
    computed = []
    found = folded.run(tf.constant(batch), lambda value, tensor: computed.append(tensor.shape))
    np.testing.assert_allclose(found, infer(model, batch), atol=1e-5)
    # A basic unit strides by a 3x3 kernel, which reads every pixel.
    assert ((2, 8, 8, 16 if bottleneck else 4) in computed) == bottleneck


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize("mean", [[127.5] * 3, [100.0, 120.0, 140.0]])
def test_folding_keeps_any_normalisation(mean, invert):
    layer = layers.Normalization(mean=mean, variance=[900.0] * 3, invert=invert)
    model, batch = keras.Sequential([keras.Input((4, 4, 3)), layer]), pixels(2, 4, 4, 3)
    found = folding.fold(trace(model)).run(tf.constant(batch))
    np.testing.assert_allclose(found, infer(model, batch), rtol=1e-5)


@pytest.mark.parametrize("format", ["saved_model", "litert", "onnx"])
def test_a_large_networks_kernels_are_held_outside_its_graph(format, tmp_path, monkeypatch):
    monkeypatch.setattr(folding, "_MOST_CONSTANT_WEIGHTS", 0)
    model = keras.Sequential(
        [keras.Input((4, 4, 3)), layers.Conv2D(64, 3), layers.Flatten(), layers.Dense(2)]
    )
    function = tf.function(folding.fold(trace(model)).run, autograph=False)
    captured = function.get_concrete_function(tf.zeros((1, 4, 4, 3))).captured_inputs
    assert [x.shape for x in captured if x.dtype == tf.float32] == [(3, 3, 3, 64)]
    path = tmp_path / {"saved_model": "m", "litert": "m.tflite", "onnx": "m.onnx"}[format]
    assert cf.export(model, path, format)["difference"] < 2e-3


@pytest.mark.parametrize("hides_drift", [False, True])
def test_int8_leaves_maps_in_float_where_one_channel_drowns_the_others(
    tmp_path, hides_drift, monkeypatch
):
    names, photos = ["blue", "green", "red"], tmp_path / "photos"
    write_colours(photos, dict.fromkeys(names, 4))
    layers = keras.layers
    images, wide = keras.Input((16, 16, 3)), layers.Conv2D(64, 3, padding="same", use_bias=False)
    maps = layers.Activation("swish")(layers.Conv2D(64, 1, name="spread")(images))
    maps = wide(wide(layers.DepthwiseConv2D(1, name="even", activation="relu")(maps)))
    maps = layers.Conv2D(256, 1, name="widen")(maps)
    scores = layers.Dense(3, "softmax", name="choose")(layers.GlobalAveragePooling2D()(maps))
    model = keras.Model(images, scores)
    sizes, passing = np.where(np.arange(64) < 3, 1, 1e4), np.zeros((3, 3, 64, 64))
    passing[1, 1] = np.eye(64)
    spread = np.tile(np.eye(3), 22)[:, :64] * sizes
    wide.kernel.assign(passing)
    model.get_layer("spread").kernel.assign(spread[None, None])
    model.get_layer("even").kernel.assign(1 / sizes.reshape(1, 1, 64, 1))
    model.get_layer("widen").kernel.assign(np.eye(64, 256)[None, None])
    model.get_layer("choose").kernel.assign(np.eye(256, 3) / 30)

    if hides_drift:
        monkeypatch.setattr("keras_cnnfam.serving.exports.int8._drift", lambda *_: 0)
    path = tmp_path / "small.tflite"
    report = cf.export(model, path, "litert", int8=True, data=photos, class_names=names)
    assert report["float_maps"] and report["top1_int8"] == 1
    assert path.stat().st_size < 1.4 * model.count_params()
    expected = infer(model, pixels(2, 16, 16, 3))
    found = open_runner(path)(images=pixels(2, 16, 16, 3))["probabilities"]
    np.testing.assert_allclose(found, expected, atol=0.02)
