"""A model from the user's own `fit()`: its names and framing, its inputs, and its exports."""

import csv
import errno
import io
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import empty_pb2, unknown_fields
from PIL import Image
from runs import snapshot
from support import colour_model, infer, pixels, write_colours

import keras_cnnfam as cf
from keras_cnnfam.cli.main import main
from keras_cnnfam.formats.card import attach_card

NAMES = ("=red", "绿色", "blue")
EXPORTS = ("served", "m.tflite", "m.onnx")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Photos, and a model that knew no names, as a file and in each export."""
    root, model = tmp_path_factory.mktemp("made"), colour_model("abc")
    attach_card(model, None)
    write_colours(root / "photos", dict.fromkeys(NAMES, 2))
    cf.save(model, root / "m.keras", class_names=np.array(NAMES))
    for name, format in zip(EXPORTS, ("saved_model", "litert", "onnx"), strict=True):
        cf.export(model, root / name, format, class_names=NAMES)
    assert cf.Card.of(model) is None
    return root


@pytest.fixture(autouse=True)
def in_a_copy(made, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(made, tmp_path, dirs_exist_ok=True))


def test_a_card_claims_only_the_framing_that_it_is_told():
    model = cf.applications.SqueezeNet(input_shape=(48, 144, 3), classes=2)
    assert cf.Card.of(model).view == cf.data.View(48, 1.0, False, width=144)
    model, view = cf.create_model("resnet8", input_shape=(8, 8, 3), classes=2), cf.data.View(8, 0.5)
    assert cf.Card.of(model).view == cf.data.View(8, 1.0, False)
    cf.save(model, "v.keras", view=view)
    assert cf.Card.of(cf.load("v.keras")).view == view
    for options, message in (
        ({"class_names": ["a", "b", "c"]}, "3 class names for 2 outputs"),
        ({"class_names": {"a", "b"}}, "in the order"),
        ({"view": cf.data.View(9)}, "takes images of 8x8"),
    ):
        with pytest.raises(cf.UsageError, match=message):
            cf.save(model, "w.keras", **options)


def test_an_image_gives_one_answer_in_any_form(tmp_path):
    array, model = pixels(20, 30, 3).astype("uint8"), cf.load("m.keras")
    image, file = Image.fromarray(array), tmp_path / "x.png"
    image.save(file)
    given = [file, file.read_bytes(), io.BytesIO(file.read_bytes()), image, array, array[None]]
    first, *rows, broken = cf.predict(model, [*given, tf.constant(array), b"text"])
    assert [row.pop("index") for row in rows] == [1, 2, 3, 4, 5, 6] and "error" in broken
    for row in rows:
        assert row == {"labels": first["labels"], "scores": pytest.approx(first["scores"], 1e-5)}
    assert len(list(cf.predict(model, pixels(5, 20, 30)))) == 5  # grey ones
    with pytest.raises(cf.UsageError, match="run from 0 to 1"):
        cf.predict(model, array / 255)
    with pytest.raises(cf.UsageError, match="channels-first"):
        cf.predict(model, array.transpose(2, 0, 1))


@pytest.mark.parametrize("export", EXPORTS)
def test_commands_open_an_export_or_say_why_not(export, capsys):
    def printed(*command):
        assert main(command) == 0
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    expected, found = (printed("predict", each, "photos", "--json") for each in ("m.keras", export))
    assert [row["labels"][0] for row in found] == [name for name in sorted(NAMES) for _ in "12"]
    np.testing.assert_allclose(*([x["scores"] for x in y] for y in (found, expected)), atol=1e-5)
    assert printed("evaluate", export, "--data", "photos", "--json")[0]["top1"] == 1
    for command in ("explain {} photos", "summary {}", "export {} --out x", "compress {} --out x"):
        assert main(command.format(export).split()) == 2
        assert "is an export" in capsys.readouterr().err


@pytest.mark.slow
def test_a_table_and_overlays_replace_only_their_own_kind(tmp_path, capsys):
    for _ in range(2):
        assert main(["predict", "m.keras", "photos", "--top", "2", "--csv", "t.csv"]) == 0
        assert (
            main(["explain", "m.keras", "photos/blue", "photos/=red/0.jpg", "--out", "maps"]) == 0
        )
        assert main(["explain", "m.keras", "photos/blue/0.jpg", "--out", "map.jpg"]) == 0
        assert main(["evaluate", "m.keras", "--data", "photos", "--out", "report"]) == 0
    with (tmp_path / "t.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [*rows[0]] == ["path", "label_1", "score_1", "label_2", "score_2", "error"]
    assert [row["label_1"] for row in rows[::2]] == ["'=red", "blue", "绿色"]
    assert len(list(tmp_path.glob("maps/*.png"))) == 3

    for name in ("t.csv", "report/report.html", "m.tflite", "m.onnx"):
        (tmp_path / name).write_text("path,label_1,error\n<title>Mine</title>")
    colour_model("abc").export("keras_own", verbose=False)
    before = snapshot(tmp_path)
    for command in (
        "predict m.keras photos --csv t.csv",
        "explain m.keras photos/blue/0.jpg --out photos/blue/1.jpg",
        "evaluate m.keras --data photos --out report",
        *(f"export m.keras --out {name}" for name in ("m.tflite", "m.onnx", "keras_own")),
    ):
        assert main(command.split()) == 2, command
    assert snapshot(tmp_path) == before


def test_exporting_again_keeps_the_users_files(tmp_path):
    mine = [tmp_path / "served" / x for x in ("assets.extra/tf_serving_warmup_requests", "a.txt")]
    for file in mine:
        file.write_text("mine")
    cf.export("m.keras", "served", class_names=["x", "y", "z"])
    assert [file.read_text() for file in mine] == ["mine"] * 2
    assert cf.Card.of(cf.load("served")).class_names == ("x", "y", "z")


def test_versions_for_tf_serving_have_a_warm_up_request_and_take_bytes(tmp_path):
    (tmp_path / "models/9").mkdir(parents=True)
    assert main(["export", "m.keras", "--out", "models", "--versioned"]) == 0
    assert cf.Card.of(cf.load("models")).class_names == NAMES
    records = tf.data.TFRecordDataset("models/10/assets.extra/tf_serving_warmup_requests")

    def field(message, number):
        found = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(message))
        return next(each.data for each in found if each.field_number == number)

    served, warmed = tf.saved_model.load("models/10"), {}
    for record in records:
        request = field(field(record.numpy(), 6), 1)  # predict_log.request
        name, entry = field(field(request, 1), 3).decode(), field(request, 2)
        warmed[name] = tf.make_ndarray(type(tf.make_tensor_proto(0)).FromString(field(entry, 2)))
        assert served.signatures[name](**{field(entry, 1).decode(): tf.constant(warmed[name])})
    assert warmed.keys() == served.signatures.keys()
    images = warmed["serving_default"].round()
    found = served.signatures["serving_default"](images=images)["probabilities"]
    from_bytes = served.signatures["serving_uint8"](images=images.astype("uint8"))["probabilities"]
    np.testing.assert_allclose([found, from_bytes], [infer(cf.load("m.keras"), images)] * 2, 1e-4)
    with pytest.raises(cf.UsageError, match="not a folder of numbered versions"):
        cf.export("m.keras", "served", versioned=True)


def test_a_full_disk_during_an_export_is_one_line(monkeypatch, capsys):
    def fail(*_):
        raise tf.errors.ResourceExhaustedError(None, None, f"x; {os.strerror(errno.ENOSPC)}")

    monkeypatch.setattr(tf.saved_model, "save", fail)
    assert main(["export", "m.keras", "--out", "served"]) == 2
    assert "no room" in capsys.readouterr().err


def test_a_report_goes_to_a_bucket(bucket, tmp_path):
    assert main(["evaluate", "m.keras", "--data", "photos", "--out", f"{bucket}/report"]) == 0
    assert (tmp_path / "report/report.html").is_file() and not (tmp_path / "gs:").exists()


def test_output_in_a_windows_code_page_escapes_other_letters(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(stream := io.BytesIO(), "cp1252"))
    assert main(["predict", "m.keras", "photos", "--top", "1"]) == 0
    assert rb"\u7eff\u8272 " in stream.getvalue()


MEDIAPIPE_PROGRAM = """
import sys, mediapipe
from mediapipe.tasks.python import vision
with vision.ImageClassifier.create_from_model_path(sys.argv[1]) as classifier:
    found = classifier.classify(mediapipe.Image.create_from_file(sys.argv[2]))
print(found.classifications[0].categories[0].category_name)
"""


@pytest.mark.slow
def test_mediapipe_reads_the_litert_metadata(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "env"], check=True)
    python = shutil.which("python", path=os.pathsep.join(("env/bin", "env/Scripts")))
    subprocess.run([python, "-m", "pip", "install", "--quiet", "mediapipe"], check=True)
    cf.export("m.keras", "small.tflite", "litert", int8=True, data="photos", max_drop=1)
    for file in ("m.tflite", "small.tflite"):
        command = [python, "-c", MEDIAPIPE_PROGRAM, file, "photos/blue/0.jpg"]
        assert subprocess.check_output(command, text=True).strip() == "blue"
