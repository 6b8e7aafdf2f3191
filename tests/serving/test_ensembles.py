import json
from dataclasses import replace

import keras
import numpy as np
import pytest
from keras import layers
from PIL import Image
from support import quick_first

import keras_cnnfam as cf
from keras_cnnfam.cli.main import main
from keras_cnnfam.formats.card import attach_card


def saved(path, names, size=12, channels=3, outputs=None, activation="softmax"):
    steps = [layers.Rescaling(1 / 64), layers.Conv2D(4, 3), layers.GlobalMaxPooling2D()]
    head = layers.Dense(outputs or len(names), activation)
    model = keras.Sequential([keras.Input((size, size, channels)), *steps, head], name="same")
    cf.save(model, path, class_names=list(names))
    return str(path)


def by_name(row):
    return np.array([score for _, score in sorted(zip(row["labels"], row["scores"], strict=True))])


@pytest.fixture
def photo(tmp_path, rng):
    coarse = Image.fromarray(rng.integers(0, 255, (3, 3, 3), "uint8"))
    coarse.resize((40, 30)).save(tmp_path / "photo.png")
    return str(tmp_path / "photo.png")


def mean_of(models, photo):
    return np.mean([by_name(next(cf.predict(model, photo))) for model in models], axis=0)


def test_predict_averages_members_of_any_size_and_order(tmp_path, photo, capsys):
    models = [saved(tmp_path / "a.keras", "xy"), saved(tmp_path / "b.keras", "yx", 20, 1)]
    models.append(saved(tmp_path / "c.keras", "xy", outputs=1, activation="sigmoid"))
    assert main(["predict", *models, photo, "--json"]) == 0
    assert by_name(json.loads(capsys.readouterr().out)) == pytest.approx(
        mean_of(models, photo), 1e-5
    )
    with pytest.raises(cf.UsageError, match="same classes"):
        cf.predict([models[0], saved(tmp_path / "d.keras", "xz")], photo)
    with pytest.raises(cf.UsageError, match="of classifiers"):
        cf.predict(models, photo, task="outputs")


def test_locators_make_no_ensemble(tmp_path):
    model = cf.load(saved(tmp_path / "a.keras", "13"))
    attach_card(model, replace(cf.Card.of(model), task="geolocation", places=((0, 0), (9, 9))))
    with pytest.raises(cf.UsageError, match="of classifiers"):
        cf.export([model, model], tmp_path / "served")


@pytest.mark.parametrize("out", quick_first("m.tflite", "served", "m.onnx"))
def test_an_export_holds_the_whole_ensemble(out, tmp_path, photo):
    models = [
        saved(tmp_path / "a.keras", "xyz"),
        saved(tmp_path / "b.keras", "zxy", activation=None),
    ]
    assert main(["export", *models, "--out", str(tmp_path / out)]) == 0
    assert mean_of([tmp_path / out], photo) == pytest.approx(mean_of(models, photo), 1e-4)


def test_the_users_own_average_of_softmaxes_is_not_squashed_again(tmp_path, photo):
    models = [saved(tmp_path / f"{name}.keras", "xy") for name in "ab"]
    images, (first, second) = keras.Input((12, 12, 3)), map(cf.load, models)
    second.name = "other"
    own = keras.Model(images, layers.Average()([first(images), second(images)]))
    assert mean_of([own], photo) == pytest.approx(mean_of(models, photo), 1e-5)
