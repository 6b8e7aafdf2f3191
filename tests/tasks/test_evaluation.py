import keras
import numpy as np
import pytest
import tensorflow as tf
from support import build, infer, pixels, randomize_statistics

import keras_cnnfam as cf
from keras_cnnfam._support import onednn
from keras_cnnfam.data import View, views

IMAGES, LABELS = pixels(9, 16, 24, 3), np.arange(9)


@pytest.fixture
def split(tmp_path):
    np.savez(tmp_path / "data.npz", x=IMAGES, y=LABELS, x_test=IMAGES, y_test=LABELS)
    return cf.data.load(tmp_path / "data.npz").test


def classifier(size):
    return randomize_statistics(build("resnet", input_shape=(size, size, 3), classes=9))


def by_hand(model, protocol):
    flexible = classifier(None)
    flexible.set_weights(model.get_weights())
    if protocol == "dense":
        inputs = [
            tf.image.resize(IMAGES, (side, side * 3 // 2), antialias=True) for side in (8, 32)
        ]
    elif protocol == "10-crop":
        inputs = np.stack([views.ten_crops(tf.constant(x), View(8, 0.5)) for x in IMAGES], axis=1)
    else:
        inputs = [IMAGES[:, 4:12, 8:16]]
    scores = np.mean([infer(flexible, images) for images in inputs], axis=0)
    ranks = (scores > scores[LABELS, LABELS, None]).sum(1)
    loss = -np.log(scores[LABELS, LABELS]).mean()
    return pytest.approx(
        {"loss": loss, "top1": np.mean(ranks < 1), "top5": np.mean(ranks < 5)}, 1e-5
    )


@pytest.mark.parametrize("protocol", ["1-crop", "10-crop", "dense"])
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_protocols_by_hand(protocol, is_mirrored, split, mirrored):
    with (mirrored if is_mirrored else tf.distribute.get_strategy()).scope():
        model = classifier(12)
    options = {"view": View(8, 0.5), "scales": (8, 32), "batch_size": 4}
    found = cf.training.evaluate(model, split, protocol, **options)
    assert {key: found[key] for key in ("loss", "top1", "top5")} == by_hand(model, protocol)


def test_a_dead_network_scores_chance(split):
    model = classifier(12)
    model.get_layer("logits").kernel.assign(np.zeros((64, 9)))
    assert cf.training.evaluate(model, split)["top1"] == pytest.approx(1 / 9)


@pytest.mark.parametrize(("protocol", "batch_size"), [("1-crop", 8), ("1-crop", 1), ("dense", 8)])
def test_no_batch_of_one_reaches_the_model(protocol, batch_size, split, monkeypatch):
    monkeypatch.setattr(onednn, "fewest_images", lambda: 2)
    smallest = tf.Variable(100)

    class Spy(keras.layers.GlobalAveragePooling2D):
        def call(self, x):
            smallest.assign(tf.minimum(smallest, tf.shape(x)[0]))
            return super().call(x)

    head = [Spy(), keras.layers.Dense(9), keras.layers.Activation("softmax")]
    model = keras.Sequential([keras.Input((8, 8, 3)), *head])
    cf.training.evaluate(model, split, protocol, scales=(8,), batch_size=batch_size)
    assert 2 <= int(smallest) <= 8


def test_mismatches_are_refused(split):
    with pytest.raises(cf.UsageError, match="10 classes; the data has 3 and 9"):
        cf.training.evaluate(build("resnet"), split)
    fixed = build("resnet", classes=9, mean=np.zeros((32, 32, 3)))
    with pytest.raises(cf.UsageError, match="per-pixel mean"):
        cf.training.evaluate(fixed, split, "dense")
