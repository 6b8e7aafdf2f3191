"""Answering without TensorFlow: converted models, their cache, and rougher precisions."""

import json
import os
import sys
from dataclasses import replace
from unittest import mock

import keras
import numpy as np
import pytest
from PIL import Image
from support import colour_model, infer, pixels, run_python, write_colours

import keras_cnnfam as cf
from keras_cnnfam._support import onednn
from keras_cnnfam.cli import predict
from keras_cnnfam.cli.main import main
from keras_cnnfam.formats.card import Card, View, attach_card
from keras_cnnfam.formats.runners import litert_runner, onnx_session
from keras_cnnfam.serving.networks import converted, converter
from keras_cnnfam.task_names import TASK_FOR
from keras_cnnfam.tasks.novelty import measure_familiar

pytestmark = pytest.mark.converts

NAMES = ("red", "green", "blue")
# The packages that `pip install ./runtime` leaves out.
WITHOUT_THE_HEAVY = """
import sys
for name in "tensorflow keras jax matplotlib scipy rich h5py etils yaml jinja2 av".split():
    sys.modules[name] = None
import importlib
from keras_cnnfam.cli.main import main
for task in sys.argv[1].split():
    importlib.import_module(f"keras_cnnfam.tasks.{task}.answers").PRESENTER
print([main(command.split()) for command in sys.argv[2:]])
"""
FIRST_USE = """
import sys
import keras_cnnfam as cf
print(cf.Predictor(sys.argv[1])(sys.argv[2])["labels"][0], {"tensorflow", "keras"} & {*sys.modules})
"""


@pytest.fixture(scope="module")
def doors(tmp_path_factory):
    """A model that can tell novelty, in every form, and some photos."""
    folder, model = tmp_path_factory.mktemp("doors"), colour_model(NAMES)
    features = np.random.default_rng(0).uniform(50, 200, (40, 3))
    familiar = measure_familiar(model, features[:, :3], np.array_split(np.arange(40), 4))
    attach_card(model, replace(Card.of(model), view=View(16, 0.8), familiar=familiar))
    cf.save(model, folder / "m.keras")
    for name, format in {"m.tflite": "litert", "m.onnx": "onnx", "saved": "saved_model"}.items():
        cf.export(model, folder / name, format)
    return model, folder, write_colours(folder / "photos", dict.fromkeys(NAMES, 2))


@pytest.fixture
def conversions(monkeypatch, tmp_path):
    """The models that have been converted, into an empty cache."""
    made, convert = [], converter.convert
    monkeypatch.setattr(converted, "folder", lambda: tmp_path / "cache")
    monkeypatch.setattr(converter, "convert", lambda **x: made.append(x["model"]) or convert(**x))
    return made


@pytest.mark.parametrize("name", ["m.keras", "m.tflite", "m.onnx", "saved"])
def test_every_form_gives_the_models_answers_and_novelty(name, doors, monkeypatch):
    model, folder, photos = doors
    expected = list(cf.predict(model, photos))
    monkeypatch.setattr("keras_cnnfam.serving.networks.on_keras.network_of", None)
    for found, wanted in zip(cf.predict(folder / name, photos), expected, strict=True):
        assert list(found) == list(wanted) == ["path", "labels", "scores", "novelty", "unfamiliar"]
        assert found["labels"] == wanted["labels"]
        assert found["scores"] == pytest.approx(wanted["scores"], abs=1e-5)
        assert found["novelty"] == pytest.approx(wanted["novelty"], rel=1e-2, abs=1e-4)


def test_probabilities_stay_a_files_first_output(doors):
    from ai_edge_litert.interpreter import Interpreter

    outputs = Interpreter(str(doors[1] / "m.tflite")).get_output_details()
    assert [each["shape"].tolist() for each in outputs] == [[1, 3], [1, 1]]
    outputs = onnx_session(doors[1] / "m.onnx").get_outputs()
    assert [each.name for each in outputs] == ["probabilities", "novelty"]


def test_commands_run_with_none_of_the_heavy_packages(doors, tmp_path):
    _, folder, photos = doors
    commands = [
        f"predict {folder}/m.tflite {photos} --draw {tmp_path}/drawn --csv {tmp_path}/a.csv",
        f"predict {folder}/m.tflite {photos}/blue/0.jpg --json --precision int8",
        f"predict {folder}/m.keras {photos}",
    ]
    tasks, env = " ".join(TASK_FOR.values()), {"CNNFAM_WEIGHTS": str(tmp_path)}
    *_, row, statuses = run_python("-c", WITHOUT_THE_HEAVY, tasks, *commands, env=env).splitlines()
    assert statuses == "[0, 0, 2]"
    assert json.loads(row)["labels"][0] == "blue"
    assert len(list((tmp_path / "drawn").glob("*_answer.jpg"))) == 6


def test_the_first_use_converts_in_another_process(doors, tmp_path):
    _, folder, photos = doors
    arguments = "-c", FIRST_USE, folder / "m.keras", photos / "green/0.jpg"
    assert run_python(*arguments, env={"CNNFAM_WEIGHTS": str(tmp_path)}) == "green set()\n"
    assert len(list(tmp_path.glob("converted/*.tflite"))) == 1


def test_a_model_is_converted_once_for_its_contents(conversions, tmp_path):
    def best(name):
        return cf.Predictor(tmp_path / name)(np.uint8([[[200, 0, 0]]]))["labels"][0]

    cf.save(colour_model(NAMES), tmp_path / "a.keras")
    (tmp_path / "copy.keras").write_bytes((tmp_path / "a.keras").read_bytes())
    assert (best("a.keras"), best("copy.keras"), len(conversions)) == ("red", "red", 1)
    (cached,) = tmp_path.glob("cache/*.tflite")
    cached.write_bytes(b"damaged")
    assert (best("a.keras"), best("a.keras"), len(conversions)) == ("red", "red", 2)

    stamp = (tmp_path / "a.keras").stat()
    cf.save(colour_model("xyz"), tmp_path / "a.keras")
    os.utime(tmp_path / "a.keras", ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert best("a.keras") == "x"


def test_the_cache_drops_what_was_used_longest_ago(conversions, tmp_path, monkeypatch):
    monkeypatch.setattr(converted, "_MOST_BYTES", 1)
    for name in "ab":
        cf.save(colour_model([name, "y", "z"]), tmp_path / f"{name}.keras")
        cf.Predictor(tmp_path / f"{name}.keras")
    assert len(list(tmp_path.glob("cache/*"))) == 2  # one file, and its note
    cf.Predictor(tmp_path / "b.keras")
    assert len(conversions) == 2


def test_a_users_own_layer_is_never_frozen_into_the_cache(conversions, tmp_path):
    class Shift(keras.layers.Layer):
        by = 0

        def call(self, x):
            return keras.ops.roll(x, Shift.by, -1)

    with mock.patch.dict(keras.saving.get_custom_objects()):
        keras.saving.register_keras_serializable("runtime_tests")(Shift)
        model = keras.Sequential([keras.Input((16, 16, 3)), Shift(), colour_model(NAMES)])
        cf.save(model, tmp_path / "a.keras", class_names=NAMES)
        for Shift.by, name in enumerate(NAMES):
            assert (
                cf.Predictor(tmp_path / "a.keras")(np.uint8([[[200, 0, 0]]]))["labels"][0] == name
            )
    assert len(conversions) == 1


def wide_model(second_kernel):
    """Its last kernel is large enough to be rounded to int8."""
    pooled = [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(5000, use_bias=False)]
    model = keras.Sequential([keras.Input((4, 4, 3)), *pooled, keras.layers.Dense(3, "softmax")])
    model.layers[1].set_weights([np.pad(np.eye(3), [(0, 0), (0, 4997)])])
    model.layers[2].set_weights([second_kernel, np.zeros(3)])
    attach_card(model, Card(View(4), NAMES))
    return model


@pytest.mark.parametrize("precision", ["int8", "bfloat16"])
def test_a_rougher_precision_is_near_float32_but_not_it(precision, doors, rng):
    if precision == "bfloat16" and not {"avx512_bf16", "amx_bf16"} & onednn.cpu_flags():
        with pytest.raises(cf.UsageError, match="has no bfloat16"):
            cf.Predictor(doors[1] / "m.tflite", precision)
        return
    model, images = wide_model(rng.normal(0, 0.01, (5000, 3))), pixels(12, 4, 4, 3)
    found = [row["scores"] for row in cf.predict(model, images, precision=precision)]
    assert 1e-5 < np.abs(found - np.sort(infer(model, images))[:, ::-1]).max() < 0.03
    assert sys.modules.get("openvino_telemetry") is None


def test_a_precision_that_changes_the_answers_is_refused(doors, tmp_path, capsys):
    kernel = np.zeros((5000, 3))
    kernel[:3], kernel[9] = np.eye(3) / 20, 1000  # beside which the first rows round to nothing
    cf.export(wide_model(kernel), tmp_path / "m.tflite", "litert")
    assert main(["predict", str(tmp_path / "m.tflite"), str(doors[2]), "--precision", "int8"]) == 2
    printed = capsys.readouterr()
    assert "past the limit of 10%" in printed.err
    assert not printed.out


def test_a_wide_depthwise_kernel_is_split_and_gives_the_same(tmp_path, rng):
    layer = keras.layers.DepthwiseConv2D(7, padding="same", activation="relu")
    model = keras.Sequential([keras.Input((9, 12, 3)), layer])
    layer.set_weights([rng.normal(0, 0.01, (7, 7, 3, 1)), rng.normal(size=3)])
    cf.export(model, tmp_path / "m.tflite", "litert")
    from ai_edge_litert.interpreter import Interpreter

    shapes = [
        x["shape"].tolist() for x in Interpreter(str(tmp_path / "m.tflite")).get_tensor_details()
    ]
    assert [1, 2, 7, 3] in shapes
    images = pixels(2, 9, 12, 3)
    found = litert_runner((tmp_path / "m.tflite").read_bytes())[0](images)["outputs"]
    np.testing.assert_allclose(found, infer(model, images), atol=1e-4)


def test_an_export_fails_if_predict_would_frame_files_otherwise(tmp_path, monkeypatch):
    monkeypatch.setattr(Image.Image, "resize", lambda self, size, *_: self.crop((0, 0, *size)))
    for name, format in {"m.tflite": "litert", "saved": "saved_model"}.items():
        with pytest.raises(cf.ExportFailed, match="differ"):
            cf.export(colour_model(NAMES), tmp_path / name, format)


def test_only_many_images_go_to_a_gpu(monkeypatch):
    monkeypatch.setattr(predict, "has_nvidia_card", lambda: True)
    assert not predict._suits_a_gpu(10**5, "float32")  # TensorFlow cannot use it
    monkeypatch.setattr("tensorflow.config.list_physical_devices", lambda kind: ["a card"])
    assert predict._suits_a_gpu(10**5, "float32")
    assert not predict._suits_a_gpu(100, "float32")
    assert not predict._suits_a_gpu(10**5, "int8")
