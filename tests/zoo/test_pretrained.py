"""`weights=`: choosing a record, and adapting its weights. A made-up checkpoint stands in."""

import json

import keras
import numpy as np
import pytest
from checkpoints import made_up_checkpoint, publish
from PIL import Image
from support import infer, pixels

import keras_cnnfam as cf
from keras_cnnfam import applications as apps
from keras_cnnfam.cli.main import main
from keras_cnnfam.formats.card import Card, View
from keras_cnnfam.zoo import pretrained
from keras_cnnfam.zoo.catalogue import records
from keras_cnnfam.zoo.variants import VARIANTS

NAME = "resnet18.a1_in1k"
LOGITS = {"classifier_activation": None}


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    path = tmp_path_factory.mktemp("cache") / f"{NAME}.safetensors"
    return made_up_checkpoint("timm/resnet18", path), path


@pytest.fixture
def original(checkpoint, monkeypatch):
    """The model whose weights the cache now holds under `NAME`."""
    model, path = checkpoint
    publish(monkeypatch, NAME, path)
    monkeypatch.setenv("CNNFAM_WEIGHTS", str(path.parent))
    return model


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-4 * np.ptp(expected))


def test_every_record_is_complete():
    for name, record in records().items():
        assert record.model in VARIANTS
        assert record.licence, name
        assert record.location.startswith(("https://", "hf:")), name
        # The hub declares its files' hashes, and Keras publishes none for MobileNet or its V2.
        has_none = record.peer.name in ("keras/MobileNet", "keras/MobileNetV2")
        assert record.checksum or record.location.startswith("hf:") or has_none, name
    assert len({record.filename for record in records().values()}) == len(cf.list_weights())


@pytest.mark.parametrize(
    ("constructor", "arguments", "name"),
    [
        (apps.ResNet50, {}, "resnet50.a1_in1k"),
        (apps.ResNet50, {"weights": " TV2_in1k"}, "resnet50.tv2_in1k"),
        (apps.SqueezeNet, {}, "squeezenet.authors_in1k"),
        (apps.SqueezeNet, {"version": "1.1"}, "squeezenet1_1.tv_in1k"),
        (apps.VGG16, {"batch_norm": True, "include_top": False}, "vgg16_bn.tv_in1k"),
        (apps.MobileNet, {"alpha": 0.5}, "mobilenet_050.keras_in1k"),
        (apps.MobileNet, {"alpha": 0.25, "resolution": 160}, "mobilenet_025.keras_160_in1k"),
    ],
)
def test_the_record_that_is_picked(constructor, arguments, name, monkeypatch):
    def stop(record, path):
        raise LookupError(record.name)

    monkeypatch.setattr(pretrained, "fetch", stop)
    with pytest.raises(LookupError, match=f"^{name}$"):
        constructor(**({"weights": "imagenet"} | arguments))


@pytest.mark.parametrize(
    ("constructor", "arguments", "message"),
    [
        (
            apps.ResNet50,
            {"stride_in": "1x1"},
            "stride_in='1x1' contradicts .* need stride_in='3x3'",
        ),
        (apps.ResNet18, {"shortcut": "A"}, "contradicts"),
        (apps.ResNet18, {"bn_epsilon": 1e-3}, "contradicts"),
        (apps.ResNet18, {"mean": 0}, "mean contradicts"),
        (apps.SqueezeNet, {"bypass": "simple"}, "contradicts"),
        (apps.MobileNet, {"alpha": 0.3}, r"MobileNet\(alpha=0.3\) has no 'imagenet' weights"),
        (apps.ResNet18, {"weights": "a1_in1"}, "Did you mean 'a1_in1k'"),
        (apps.ResNet18, {"weights": "imagnet"}, "Did you mean 'imagenet'"),
        (apps.ResNet18, {"weights": "resnet50.a1_in1k"}, "not for ResNet18"),
        (apps.ResNet18, {"weights": "absent.pth"}, "does not exist"),
        (apps.ResNet18, {"weights": True}, "must be None, a name or a path"),
        (apps.ResNet18, {"input_shape": (8, 8, 3)}, "at least 32x32"),
    ],
)
def test_mistakes_are_refused_before_any_download(constructor, arguments, message, monkeypatch):
    monkeypatch.setattr(pretrained, "fetch", lambda *_: pytest.fail("fetched"))
    with pytest.raises(cf.UsageError, match=message):
        constructor(**({"weights": "imagenet"} | arguments))


def test_the_record_brings_its_graph_framing_and_names(original, tmp_path):
    model, images = apps.ResNet18(weights="imagenet", **LOGITS), pixels(2, 224, 224, 3)
    assert_close(infer(model, images), infer(original, images))
    cf.save(model, tmp_path / "m.keras")
    card = Card.of(cf.load(tmp_path / "m.keras"))
    assert card.view == View(224, 224 / 235, interpolation="bicubic")
    assert (card.weights, card.class_names[0]) == (NAME, "tench")


def test_a_file_or_folder_of_the_users_needs_no_cache(original, checkpoint, tmp_path, monkeypatch):
    monkeypatch.setenv("CNNFAM_WEIGHTS", str(tmp_path / "empty"))
    renamed = tmp_path / "model (1).safetensors"
    renamed.write_bytes(checkpoint[1].read_bytes())
    for weights in (checkpoint[1].parent, str(renamed)):
        kernel = apps.ResNet18(weights=weights).get_layer("logits").kernel
        np.testing.assert_array_equal(kernel, original.get_layer("logits").kernel)
    with pytest.raises(cf.UsageError, match=f"none of the files .*{NAME}.safetensors"):
        apps.ResNet18(weights=tmp_path)


def test_no_top_other_classes_and_other_sizes(original):
    images = pixels(2, 45, 64, 3)
    expected = infer(cf.features(original), images)["C5"]
    assert_close(infer(cf.create_model(NAME, include_top=False), images), expected)
    resized = cf.create_model(NAME, input_shape=(45, 64, 3), **LOGITS)
    assert_close(infer(resized, images), infer(original, images))
    five = cf.create_model(NAME, input_shape=(45, 64, 3), classes=5)
    assert_close(infer(cf.features(five), images)["C5"], expected)
    assert (five.output_shape, Card.of(five).class_names) == ((None, 5), None)


def test_a_fourth_channel_starts_with_no_effect(original):
    images = pixels(2, 40, 40, 4)
    model = cf.create_model(NAME, input_shape=(40, 40, 4), **LOGITS)
    assert_close(infer(model, images), infer(original, images[..., :3]))


@pytest.mark.slow
def test_grey_acts_as_three_equal_channels_also_in_a_file_and_an_export(original, tmp_path):
    grey = pixels(2, 40, 40, 1)
    cf.save(cf.create_model(NAME, input_shape=(40, 40, 1)), tmp_path / "m.keras")
    found = infer(cf.features(cf.load(tmp_path / "m.keras")), grey)["C1"]
    assert_close(found, infer(cf.features(original), grey.repeat(3, -1))["C1"])
    assert cf.export(tmp_path / "m.keras", tmp_path / "m.tflite", "litert")["difference"] < 1e-4


@pytest.mark.slow
def test_a_new_head_keeps_the_checkpoints_name_and_licence_but_not_its_crop(original, tmp_path):
    body = cf.create_model(NAME, include_top=False, pooling="avg", input_shape=(40, 40, 3))
    for model in (
        keras.Model(body.input, keras.layers.Dense(2)(body.output)),
        keras.Sequential([body, keras.layers.Dense(2)]),
        cf.create_model(NAME, classes=2, input_shape=(40, 40, 3)),
    ):
        cf.save(model, tmp_path / "m.keras")
        card = cf.Card.of(cf.load(tmp_path / "m.keras"))
        assert (card.weights, card.licence) == (NAME, records()[NAME].licence)
        assert card.view == cf.data.View(40, keep_aspect=False)


def test_on_an_input_tensor_that_has_layers_before_it(original):
    images, entry = pixels(2, 40, 40, 3), keras.layers.Conv2D(3, 1, use_bias=False)
    model = cf.create_model(NAME, input_tensor=entry(keras.Input((40, 40, 3))), name="a", **LOGITS)
    entry.set_weights([np.eye(3)[None, None]])
    assert_close(infer(model, images), infer(original, images))


@pytest.mark.slow
def test_the_predict_command(original, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("keras_cnnfam.cli.predict.start_tensorflow", lambda: None)
    image = pixels(235, 235, 3).astype("uint8")
    Image.fromarray(image).save(tmp_path / "a.png")
    (tmp_path / "b.jpg").write_text("no image")
    (tmp_path / "notes.txt").write_text("ignored")
    assert main(["predict", "resnet18", str(tmp_path), "--json", "--top", "2"]) == 0
    good, bad = map(json.loads, capsys.readouterr().out.splitlines())
    scores = keras.ops.softmax(infer(original, np.stack([image[6:230, 6:230]] * 2))).numpy()
    _, names, best = zip(*apps.resnet.decode_predictions(scores, top=2)[0], strict=True)
    labels = [name.replace("_", " ") for name in names]  # Only Keras's function has underscores.
    assert good == {
        "path": str(tmp_path / "a.png"),
        "labels": labels,
        "scores": pytest.approx(best, rel=1e-3),
    }
    assert bad.keys() == {"path", "error"}
    assert main(["predict", NAME, str(tmp_path / "a.png")]) == 0
    assert f"a.png: {labels[0]} {best[0]:.1%}" in capsys.readouterr().out
    assert main(["predict", NAME, str(tmp_path / "b.jpg")]) == 2
