import keras
import numpy as np
import pytest
from PIL import Image
from support import pixels

import keras_cnnfam as cf
from keras_cnnfam.data import photo_cache

OPS = cf.data.augmentation("photos", 8)


@pytest.fixture
def photos(tmp_path):
    for number in range(12):
        file = tmp_path / str(number % 2) / f"{number}.{'png' if number < 3 else 'jpg'}"
        file.parent.mkdir(exist_ok=True)
        small = np.roll(pixels(9, 9, 3), number).astype("uint8")
        Image.fromarray(small).resize((400 + number, 400)).save(file)
    return tmp_path


def epoch_of(split, epoch):
    return np.concatenate([x for x, _ in cf.data.training_batches(split, OPS, 4, epoch=epoch)])


def test_the_photos_that_fit_come_from_memory_with_the_same_pixels(photos, monkeypatch):
    monkeypatch.setenv(photo_cache.VARIABLE, "0")
    expected = epoch_of(cf.data.load(photos).undivided, 1)
    monkeypatch.setenv(photo_cache.VARIABLE, "2")
    split = cf.data.load(photos).undivided
    np.testing.assert_array_equal(epoch_of(split, 1), expected)

    for file in photos.glob("*/*"):
        Image.new("RGB", (9, 9)).save(file)
    again = epoch_of(split, 1)
    kept = again.any(axis=(1, 2, 3))
    assert 5 <= kept.sum() < 12
    np.testing.assert_array_equal(again[kept], expected[kept])


@pytest.mark.slow
def test_cached_photos_feed_a_mirrored_fit(photos, mirrored):
    batches = cf.data.training_batches(cf.data.load(photos).undivided, OPS, 4)
    with mirrored.scope():
        layers = [keras.Input((8, 8, 3)), keras.layers.Flatten(), keras.layers.Dense(2)]
        model = keras.Sequential(layers)
        model.compile("adam", "mse")
    model.fit(batches, epochs=2, verbose=0)
    assert model.optimizer.iterations.numpy() == 6


def test_a_limit_that_is_no_number_is_refused(monkeypatch):
    monkeypatch.setenv(photo_cache.VARIABLE, "2GB")
    with pytest.raises(cf.UsageError, match="whole number of megabytes"):
        photo_cache.cache_limit()
