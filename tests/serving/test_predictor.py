"""`cf.Predictor`, and the one that `cf.predict` keeps for a Keras model."""

import gc
import itertools
import json
import weakref
from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from support import colour_model, infer, pixels, write_colours

import keras_cnnfam as cf
from keras_cnnfam.cli.main import main
from keras_cnnfam.formats.card import attach_card
from keras_cnnfam.tasks.base import TASKS
from keras_cnnfam.zoo.variants import VARIANTS

NAMES = ("red", "green", "blue")


def plain(channel, height=20, width=30):
    return np.tile(np.eye(3, dtype="uint8")[channel] * 100, (height, width, 1))


@pytest.fixture
def traced(monkeypatch):
    """The functions that TensorFlow has been asked for."""
    functions, function = [], tf.function
    monkeypatch.setattr(tf, "function", lambda f, **x: functions.append(f) or function(f, **x))
    return functions


def test_it_answers_as_the_model_and_predict_do_for_every_kind_of_image(tmp_path):
    model, array, file = colour_model(NAMES), pixels(16, 16, 3).astype("uint8"), tmp_path / "a.png"
    array[..., 1] //= 2
    Image.fromarray(array).save(file)
    expected = np.sort(infer(model, np.float32([array] * 2))[0])[:0:-1]
    predictor = cf.Predictor(model, top=2)
    given = [file, str(file), file.read_bytes(), Image.open(file), array, array[None] * 1.0]
    for image in (*given, tf.constant(array)):
        assert predictor(image)["scores"] == pytest.approx(expected, 1e-5)
    assert predictor(file)["path"] == str(file)
    assert predictor(array) == next(cf.predict(model, array, top=2))
    assert predictor(array[..., 0])["scores"] == pytest.approx([1 / 3] * 2)
    assert predictor(b"text").keys() == {"index", "error"}
    with pytest.raises(cf.UsageError, match="takes one image; got 2"):
        predictor([array, array])
    with pytest.raises(cf.UsageError, match="precision"):
        cf.Predictor(model, precision="int4")


def test_images_of_new_sizes_are_not_traced_again():
    class Counted(keras.layers.Layer):
        calls = 0

        def call(self, x):
            Counted.calls += 1
            return x

    model = keras.Sequential([keras.Input((16, 16, 3)), Counted(), colour_model(NAMES)])
    predictor = cf.Predictor(model)
    predictor(plain(0))
    list(predictor.map([plain(0)] * 2))
    before = Counted.calls
    assert [predictor(plain(n, 9 + n, 40 - n))["labels"][0] for n in range(3)] == ["0", "1", "2"]
    assert len(list(predictor.map([plain(1, 5, n) for n in range(1, 40)]))) == 39
    assert Counted.calls == before


@pytest.mark.parametrize("answer", [cf.predict, lambda model, x: cf.Predictor(model).map(x)])
def test_an_endless_camera_is_answered_frame_by_frame(answer):
    class Camera:
        """It fills the same array with each frame, as drivers do."""

        taken = 0

        def __iter__(self):
            frame = plain(0)
            for self.taken in itertools.count(1):
                frame[:] = plain(self.taken % 3)
                yield frame

    camera = Camera()
    rows = answer(colour_model(NAMES), [plain(0), camera])
    for index, row in zip(range(5), rows, strict=False):
        assert (camera.taken, row["index"], row["labels"][0]) == (index, index, NAMES[index % 3])


def test_a_list_runs_in_batches():
    class Count(keras.layers.Layer):
        def call(self, x):
            return keras.ops.ones_like(x[:, 0, 0]) * keras.ops.cast(keras.ops.shape(x)[0], x.dtype)

    model = keras.Sequential([keras.Input((4, 4, 3)), Count()])
    rows = cf.Predictor(model, batch_size=3).map(pixels(5, 4, 4, 3))
    assert [row["outputs"][0] for row in rows] == [3, 3, 3, 2, 2]


def test_a_name_opens_as_on_the_command_line(monkeypatch):
    monkeypatch.setitem(VARIANTS, "colours", replace(VARIANTS["resnet8"], builder=object))
    monkeypatch.setattr(
        "keras_cnnfam.applications.by_name.build_users_model", lambda *_: colour_model(NAMES)
    )
    assert cf.Predictor("colours")(plain(2))["labels"][0] == "blue"


def test_predict_traces_again_only_when_the_model_has_changed(traced):
    def best():
        traced.clear()
        row = next(cf.predict(model, plain(0)))
        return row["labels"][0], round(row["scores"][0], 2), bool(traced)

    model = colour_model(NAMES)
    assert best() == ("red", 0.79, True)
    assert best() == ("red", 0.79, False)
    model.layers[0].set_weights([np.eye(3)[None, None, ::-1]])
    assert best() == ("blue", 0.79, True)
    attach_card(model, replace(cf.Card.of(model), class_names=tuple("abc")))
    assert best() == ("c", 0.79, True)
    model.layers[0].activation = keras.activations.relu6
    assert best() == ("c", 0.36, True)


def test_predict_keeps_no_model_alive():
    model = colour_model(NAMES)
    next(cf.predict(model, plain(0)))
    reference = weakref.ref(model)
    del model
    gc.collect()
    assert reference() is None


def test_a_users_presenter_words_the_commands_output(tmp_path, capsys, monkeypatch):
    class Words(cf.tasks.Presenter):
        def line(self, row):
            return f"{row['labels'][0]:.1f} red"

    class Redness(cf.tasks.Task):
        def losses(self, batch, outputs):
            return {"red": outputs[:, 0]}

        def answers(self, outputs):
            return {"labels": outputs, "boxes": outputs[:, :1]}  # names that our tasks use too

    monkeypatch.setitem(TASKS, "Redness", TASKS.pop("Redness"))
    cf.save(colour_model(NAMES), tmp_path / "m.keras")
    Image.fromarray(plain(0)).save(tmp_path / "a.png")
    photos = write_colours(tmp_path / "photos", dict.fromkeys(NAMES, 1))

    def printed(command, *words):
        words = [command, tmp_path / "m.keras", *words, "--task", "Redness"]
        assert main([*map(str, words)]) == 0
        return capsys.readouterr().out

    assert "labels 0.787 0.1065 0.1065" in printed("predict", tmp_path / "a.png")
    assert "\nLoss 0.3" in printed("evaluate", "--data", photos, "--out", tmp_path / "report")
    Redness.presenter = lambda task: Words(task)
    assert printed("predict", tmp_path / "a.png").endswith("a.png: 0.8 red\n")
    assert len(json.loads(printed("predict", tmp_path / "a.png", "--json"))["labels"]) == 3
