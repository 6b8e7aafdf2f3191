"""Models as users compose them. Every tool is held to their own `model(x, training=False)`."""

import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops
from support import infer, open_runner, pixels, randomize_statistics

import keras_cnnfam as cf

SIDE = 12
IMAGES = pixels(4, SIDE, SIDE, 3)


def adapted():
    layer = layers.Normalization(name="normalization")  # as Keras names a process's first
    layer.adapt(IMAGES * [1, 0.5, 0.25] + 40)
    return layer


@keras.saving.register_keras_serializable("tests")
class Subclassed(keras.Model):
    def __init__(self, inner, **options):
        super().__init__(**options)
        self.inner, self.noise = inner, layers.GaussianNoise(1.0)

    def call(self, images, training=None):
        return self.inner(self.noise(images, training=training), training=training)

    def get_config(self):
        return {"inner": keras.saving.serialize_keras_object(self.inner)}

    @classmethod
    def from_config(cls, config):
        return cls(keras.saving.deserialize_keras_object(config["inner"]))


FRONTS = {
    "nothing": lambda x: x,
    "adapted": lambda x: adapted()(x) * 50 + 100,
    "random": lambda x: layers.RandomRotation(0.3)(layers.RandomFlip()(x)),
    "noise": lambda x: layers.Dropout(0.5)(layers.GaussianNoise(1.0)(x)),
    "nested": lambda x: keras.Sequential([layers.RandomZoom(0.5), layers.RandomContrast(0.9)])(x),
    "ops": lambda x: ops.flip(ops.sqrt(x) * 15, axis=1),
}
HEADS = {  # each with whether it classifies
    "softmax": (lambda x: layers.Dense(3, "softmax")(x), True),
    "cast": (lambda x: layers.Activation("linear", dtype="float32")(HEADS["softmax"][0](x)), True),
    "op": (lambda x: ops.softmax(layers.Dense(3)(x)), True),
    "number": (lambda x: layers.Dense(1)(x), False),
    "vector": (lambda x: x, False),
    "two": (lambda x: {"a": layers.Dense(2)(x), "b": layers.Dense(3, "softmax")(x)}, False),
}
FORMS = ("nested", "flat", "sequential", "subclassed", "twice", "quantized")


def compose(front, form, head):
    """Return the model, and how many times it runs its backbone."""
    images, options = keras.Input((SIDE, SIDE, 3)), {"include_top": False, "pooling": "avg"}
    x = FRONTS[front](images)
    backbone = cf.create_model("resnet8", input_tensor=x if form == "flat" else None, **options)
    randomize_statistics(backbone)
    features = backbone.output if form == "flat" else backbone(x)
    if form == "twice":
        features = features + backbone(ops.flip(x, axis=2))
    model = keras.Model(images, HEADS[head][0](features * 0.1))
    if form == "sequential" and head != "two":
        model = keras.Sequential([keras.Input((SIDE, SIDE, 3)), layers.RandomFlip(), model])
    if form == "subclassed":
        (model := Subclassed(model))(IMAGES)
    if form == "quantized" and head != "vector":
        model.quantize("int8")
    return model, 1 + (form == "twice")


def draws():
    """A few that have every part between them, then more for the slow run."""
    rng = np.random.default_rng(0)
    yield from zip(FRONTS, FORMS[::-1], HEADS, strict=True)
    for _ in range(3):
        parts = (str(rng.choice(list(each))) for each in (FRONTS, FORMS, HEADS))
        yield pytest.param(*parts, marks=pytest.mark.slow)


def assert_close(found, expected):
    for each, wanted in zip(*map(keras.tree.flatten, (found, expected)), strict=True):
        np.testing.assert_allclose(each, wanted, atol=2e-4)


def predicted(model):
    rows = list(cf.predict(model, IMAGES))
    assert [row.pop("index") for row in rows] == [0, 1, 2, 3]
    if "labels" in rows[0]:
        return np.array([np.array(row["scores"])[np.argsort(row["labels"])] for row in rows])
    return {key: np.array([row[key] for row in rows]) for key in rows[0]}


@pytest.mark.parametrize(("front", "form", "head"), list(draws()))
def test_every_tool_computes_what_the_model_computes(front, form, head, tmp_path):
    (model, runs), classifies = compose(front, form, head), HEADS[head][1]
    expected = infer(model, IMAGES)
    found = predicted(model)
    assert isinstance(found, np.ndarray) == classifies
    assert_close(found, expected)

    cf.save(model, tmp_path / "m.keras")
    assert_close(infer(cf.load(tmp_path / "m.keras"), IMAGES), expected)

    alone = cf.create_model("resnet8", include_top=False)
    assert cf.cost(model).macs == pytest.approx(
        runs * cf.cost(alone, (SIDE, SIDE, 3)).macs, abs=400
    )
    if runs == 2:
        with pytest.raises(cf.UsageError, match="several backbones"):
            cf.features(model)
    else:
        last = infer(cf.features(model), IMAGES)["C2"]
        assert last.shape == (4, 3, 3, 64)
        if head == "vector":
            assert_close(0.1 * last.mean(axis=(1, 2)), expected)

    if classifies:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "No part of the image")
            assert cf.explain(model, IMAGES[0]).score == pytest.approx(expected[0].max(), abs=1e-4)
    else:
        with pytest.raises(cf.UsageError, match="Grad-CAM explains a class"):
            cf.explain(model, IMAGES[0])

    cf.export(model, tmp_path / "served")
    served = tf.saved_model.load(str(tmp_path / "served"))
    assert_close(dict(served.signatures["serving_default"](images=IMAGES)), expected)
    for name, format in (("m.tflite", "litert"), ("m.onnx", "onnx")):
        try:
            cf.export(model, tmp_path / name, format)
        except cf.ExportFailed as error:
            assert form == "quantized" and "convert" in str(error)
            continue
        assert_close(predicted(tmp_path / name), expected)
    if form != "quantized":
        assert_close(open_runner(tmp_path / "m.tflite")(images=IMAGES), expected)


def test_two_inputs_are_counted_and_saved_and_else_refused(tmp_path):
    backbone = cf.create_model("resnet8", include_top=False, pooling="avg")
    pair = [keras.Input((SIDE, SIDE, 3)) for _ in range(2)]
    model = keras.Model(pair, layers.Subtract()([backbone(each) for each in pair]))
    cost, alone = cf.cost(model), cf.cost(backbone, (SIDE, SIDE, 3))
    assert (cost.macs, cost.params) == (2 * alone.macs, alone.params)
    cf.save(model, tmp_path / "m.keras")
    for tool in (cf.predict, cf.explain, cf.export):
        with pytest.raises(cf.UsageError, match="one input"):
            tool(tmp_path / "m.keras", tmp_path / "x")


def test_a_layer_wired_for_training_is_as_in_the_model(tmp_path):
    images = keras.Input((SIDE, SIDE, 3))
    norm = layers.BatchNormalization(momentum=1.0)
    model = keras.Model(images, norm(layers.Conv2D(2, 3)(images), training=True))
    assert_close(predicted(model), expected := infer(model, IMAGES))
    if abs(expected.mean()) < 1e-3:  # as from Keras 3.16
        with pytest.raises(cf.UsageError, match="training=True"):
            cf.export(model, tmp_path / "m")


def test_the_features_of_a_nested_backbone_still_train():
    backbone = cf.create_model("resnet8", include_top=False)
    cf.features(keras.Sequential([keras.Input((SIDE, SIDE, 3)), backbone]))(IMAGES, training=True)
    assert backbone.get_layer("stem_bn").moving_mean.numpy().any()


def test_a_mixed_precision_export_keeps_adapted_statistics(tmp_path):
    steps = [adapted(), layers.Conv2D(4, 3, dtype="mixed_float16"), layers.GlobalMaxPooling2D()]
    model = keras.Sequential([keras.Input((SIDE, SIDE, 3)), *steps])
    cf.export(model, tmp_path / "m.tflite", "litert")
    found = open_runner(tmp_path / "m.tflite")(images=IMAGES)["outputs"]
    np.testing.assert_allclose(found, infer(model, IMAGES), atol=0.02)
    assert steps[1].compute_dtype == "float16"


def test_a_layer_that_a_copy_would_change_is_refused(tmp_path):
    class Forgetful(layers.Layer):
        factor = 1.0

        def call(self, x):
            return x * self.factor

    model = keras.Sequential([keras.Input((4, 4, 3)), Forgetful(dtype="mixed_float16")])
    model.layers[0].factor = 2.0
    with pytest.raises(cf.UsageError, match="cannot be copied"):
        cf.export(model, tmp_path / "m")


@pytest.mark.parametrize(
    ("loss", "key"), [("mse", "outputs"), ("categorical_crossentropy", "labels")]
)
def test_the_loss_tells_numbers_from_logits(loss, key):
    model = keras.Sequential([keras.Input((SIDE, SIDE, 3)), layers.Flatten(), layers.Dense(3)])
    with pytest.warns(UserWarning, match="read as class logits"):
        next(cf.predict(model, IMAGES))
    assert_close(
        next(cf.predict(model, IMAGES, task="outputs"))["outputs"][0], infer(model, IMAGES)[0, 0]
    )
    model.compile("sgd", loss)
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert key in next(cf.predict(model, IMAGES))


@pytest.mark.parametrize(("outputs", "loss"), [(1, None), (3, "mae")])
def test_our_own_head_can_be_a_regression(outputs, loss):
    model = cf.create_model(
        "resnet8", classes=outputs, classifier_activation=None, input_shape=(SIDE, SIDE, 3)
    )
    model.compile("sgd", loss)
    assert_close(predicted(model)["outputs"], infer(model, IMAGES))


@pytest.mark.slow
def test_mobilenet_tests_as_it_trains_after_a_short_fit():
    labels = np.arange(80) % 5
    images = pixels(80, 32, 32, 3) / 2 + 25 * labels[:, None, None, None]
    model = cf.applications.MobileNet(alpha=0.25, input_shape=(32, 32, 3), classes=5)
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    trained = model.fit(images, labels, batch_size=80, epochs=200, verbose=0).history["accuracy"]
    assert model.evaluate(images, labels, verbose=0)[1] > trained[-1] - 0.03 > 0.9
