"""The same files give the same answers on TensorFlow, JAX and PyTorch."""

import json
import shutil

import keras
import numpy as np
import pytest
from support import ROOT, calibrate, colour_model, pixels, run_python, write_colours

import keras_cnnfam as cf

NAMES = ["green", "red", "yellow"]
OTHER_TASKS = ("multilabel", "regression", "geolocation", "embedding", "classification")


def later_network():
    images = keras.Input((24, 24, 3))
    x = cf.layers.InvertedResidual(8, 2, excitation="efficientnet", activation="swish").inline(
        keras.layers.Rescaling(1 / 255)(images)
    )
    x = cf.layers.ConvNeXtBlock(layer_scale=30.0).inline(x)
    scores = keras.layers.Dense(3, "softmax")(keras.layers.GlobalAveragePooling2D()(x))
    return calibrate(keras.Model(images, scores), pixels(8, 24, 24, 3))


def grey_network():
    layers = [keras.Input((16, 16, 1)), keras.layers.Conv2D(3, 1), colour_model(NAMES)]
    return keras.Sequential(layers)


def answers_on(backend, folder):
    script = ROOT / "tests/on_a_backend.py"
    printed = run_python(script, folder, env={"KERAS_BACKEND": backend})
    return json.loads(printed.splitlines()[-1])


def test_answers_agree_on_every_backend(tmp_path):
    write_colours(tmp_path / "photos", dict.fromkeys(NAMES, 2))
    cf.save(later_network(), tmp_path / "later.keras", class_names=NAMES)
    cf.save(grey_network(), tmp_path / "grey.keras", class_names=NAMES)
    for task in OTHER_TASKS:
        run = ROOT / "tests/stored/0.2.0/finished" / task
        shutil.copy(run / "model.keras", tmp_path / f"{task}.keras")
    expected = answers_on("tensorflow", tmp_path)
    assert np.ptp(expected["explain"]) > 0.1

    for backend in ("jax", "torch"):
        found = answers_on(backend, tmp_path)
        assert found.keys() == expected.keys()
        for key, wanted in expected.items():
            for pair in zip(*map(keras.tree.flatten, (found[key], wanted)), strict=True):
                is_number = isinstance(pair[1], float)
                limit = pytest.approx(pair[1], rel=1e-3, abs=1e-4) if is_number else pair[1]
                assert pair[0] == limit, (backend, key)
