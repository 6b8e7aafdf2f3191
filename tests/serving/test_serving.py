"""`classify_bytes`, and its agreement with predict and evaluate."""

import csv
import gc
import weakref

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from support import ROOT, build, calibrate, infer, pixels, quick_first, run_python

import keras_cnnfam as cf
from keras_cnnfam.formats.card import Card, View, attach_card
from keras_cnnfam.graph.folding import fold
from keras_cnnfam.graph.tracing import trace
from keras_cnnfam.tasks.framed_model import FramedModel

NAMES = ("a", "é", "<b>")
GRAPH_MODE_LOADER = """
import sys
sys.modules["keras_cnnfam"] = sys.modules["keras"] = None
import tensorflow.compat.v1 as tf
with tf.Session(graph=tf.Graph()) as session:
    meta = tf.saved_model.loader.load(session, ["serve"], sys.argv[1])
    signature = meta.signature_def["classify_bytes"]
    feed = {signature.inputs["image_bytes"].name: [open(sys.argv[2], "rb").read()] * 2}
    print(session.run(signature.outputs["scores"].name, feed)[0, 0])
    functions = meta.graph_def.library.function
    print(*{node.op for function in functions for node in function.node_def})
"""


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Checkerboards, which any difference in resizing turns into other patterns."""
    root = tmp_path_factory.mktemp("photos")
    (root / "a").mkdir()
    tags = Image.Exif()
    for name, height, width, square in (
        ("1.png", 97, 131, 1),
        ("2.jpg", 75, 50, 2),
        ("3.webp", 64, 90, 3),
        ("4.jpg", 1100, 1300, 21),
        ("5.png", 20, 25, 1),
    ):
        board = (np.indices((height, width)) // square).sum(0)[..., None] % 2 * (255, 160, 90)
        board[: height // 3, : width // 2, 2] = 255
        tags[274] = 3 + int(name[0])
        Image.fromarray(board.astype("uint8")).save(root / "a" / name, exif=tags)
    return root


def exported(folder, shape, view):
    images = pixels(8, *(side or 24 for side in shape))
    model = calibrate(build("resnet", input_shape=shape, classes=3), images)
    attach_card(model, Card(view, NAMES))
    cf.export(model, folder)
    return model


@pytest.mark.parametrize(
    ("shape", "view"),
    quick_first(
        ((24, 24, 3), View(24, 0.875, interpolation="bicubic")),
        ((None, None, 1), View(24, 0.8, keep_aspect=False)),
        ((16, 24, 3), View(24)),
    ),
)
def test_evaluate_predict_and_serving_agree(shape, view, photos, tmp_path):
    model = exported(tmp_path / "served", shape, view)
    predicted = list(cf.predict(model, photos))
    files = sorted(photos.rglob("*.*"))
    loaded = tf.saved_model.load(str(tmp_path / "served"))
    served = loaded.signatures["classify_bytes"](image_bytes=[f.read_bytes() for f in files])
    cf.evaluate(model, photos, out=tmp_path / "report")
    with (tmp_path / "report/predictions.csv").open(encoding="utf-8-sig") as file:
        evaluated = [float(row["confidence"]) for row in csv.DictReader(file)]

    scores = np.array([row["scores"] for row in predicted])
    assert np.ptp(scores[:, 0]) > 1e-2
    np.testing.assert_allclose(served["scores"], scores, atol=1e-3)
    np.testing.assert_allclose(evaluated, scores[:, 0], atol=1e-3)
    labels = [[label.decode() for label in row] for row in served["labels"].numpy()]
    assert labels == [row["labels"] for row in predicted]
    for bad in (b"", b"GIF89a" + bytes(20), files[1].read_bytes()[:700]):
        with pytest.raises(tf.errors.InvalidArgumentError):
            loaded.signatures["classify_bytes"](image_bytes=[bad])


@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16"])
def test_predict_gives_the_scores_of_a_model_with_the_users_own_layers(policy, photos):
    class Halved(keras.layers.BatchNormalization):
        def call(self, inputs, training=None):
            return super().call(inputs, training=training) / 2

    body = calibrate(build("resnet", include_top=False, pooling="avg"), pixels(8, 24, 24, 3))
    head = [keras.layers.Dense(3, dtype=policy), Halved(dtype=policy), keras.layers.Softmax()]
    model = keras.Sequential([keras.Input((24, 24, 3)), body, *head])
    (row,) = cf.predict(model, photos / "a/1.png")
    image, _ = FramedModel.of(model).read(photos / "a/1.png")
    expected = np.sort(infer(model, image[None])[0])[::-1]
    np.testing.assert_allclose(row["scores"], expected, atol=1e-5 if policy == "float32" else 1e-2)


@pytest.mark.slow
def test_the_graph_mode_loader_and_the_client(photos, tmp_path):
    model, image = exported(tmp_path, (24, 24, 3), View(24)), photos / "a/2.jpg"
    (expected,) = cf.predict(model, image)
    score, ops = run_python("-c", GRAPH_MODE_LOADER, tmp_path, image).splitlines()
    assert float(score) == pytest.approx(expected["scores"][0], abs=1e-3)
    assert "DecodeJpeg" in ops
    assert not any(word in ops for word in ("PyFunc", "BatchNorm", "Xla"))
    output = run_python(ROOT / "applications/classify_files.py", tmp_path, image)
    assert f"2.jpg: {expected['labels'][0]} {float(score):.1%}" in output


def test_copies_of_a_large_models_kernels_do_not_pile_up():
    model = keras.Sequential([keras.Input((1, 1, 2300)), keras.layers.Conv2D(2300, 1)])
    gc.disable()
    try:
        folded = fold(trace(model))
        tf.function(folded.run, autograph=False)(tf.zeros((2, 1, 1, 2300)))
        kernel = weakref.ref(folded.steps[0].operation.kernel)
        del folded
        fold(trace(model))
        assert kernel() is None
    finally:
        gc.enable()
