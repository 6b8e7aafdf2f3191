import json
import re

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from runs import history
from support import ROOT, colour_model, infer, write_colours, write_images

import keras_cnnfam as cf
from keras_cnnfam.cli.main import main
from keras_cnnfam.data.opening import open_data
from keras_cnnfam.data.reading import Reading
from keras_cnnfam.graph.embedder import before_last_kernel
from keras_cnnfam.tasks.imitation import SoftScores
from keras_cnnfam.tasks.multilabel.scores import mean_average_precision

QUICK = {"precision": "float32", "verbose": False}


def test_the_softened_loss_has_hintons_gradient(rng):
    teachers, students = rng.normal(0, 3, (2, 5, 3)).astype("float32")
    with tf.GradientTape() as tape:
        tape.watch(logits := tf.constant(students))
        (losses,) = SoftScores(4.0).losses({"target": tf.nn.softmax(teachers)}, [logits]).values()
    expected = 4 * (tf.nn.softmax(students / 4) - tf.nn.softmax(teachers / 4))
    np.testing.assert_allclose(tape.gradient(losses, logits), expected, atol=1e-5)


def test_mean_average_precision_is_its_definition(rng):
    for _ in range(50):
        scores, truth = rng.integers(0, 8, (20, 3)), rng.random((20, 3)) < [0.5, 0.9, 0]
        each = [
            np.mean([is_true[column >= score].mean() for score in column[is_true]])
            for column, is_true in zip(scores.T[:2], truth.T[:2], strict=True)
        ]
        assert mean_average_precision(scores, truth) == pytest.approx(np.mean(each))


def test_a_classifiers_embedding_is_what_its_head_reads():
    images = np.ones((2, 16, 16, 3), "float32") * [1, 2, 3]
    np.testing.assert_allclose(
        infer(before_last_kernel(colour_model("rgb")), images), [[1, 2, 3]] * 2
    )


@pytest.mark.slow
def test_unlabelled_photos_teach_a_student_of_another_size(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photos = write_colours(tmp_path / "photos", dict.fromkeys("rgb", 14))
    for file in list(photos.glob("*/*")):
        file.rename(photos / f"{file.parent.name}{file.name}")
    cf.save(colour_model(("red", "green", "blue"), size=24), "teacher.keras")
    command = "distill teacher.keras --student resnet8 --data photos --out run --precision float32"
    command += " --set data.image_size=8 data.padding=1 epochs=8 batch_size=8 optimizer.lr=0.01"
    assert main(command.split()) == 0
    assert "Test agreement 100.00%" in capsys.readouterr().out
    assert "val_agreement" in history(tmp_path / "run")[0]
    assert main(["predict", "run", "photos/g0.jpg", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["labels"][0] == "green"
    assert main([*command.split(), "--temperature", "3"]) == 2
    assert "temperature was 2.0, is 3.0" in capsys.readouterr().err
    assert main([*command.split(), "--label_weight", "0.5"]) == 2


def network(activation, size, kernel=None):
    layers = keras.layers
    steps = [
        layers.Rescaling(1 / 64, -2),
        layers.GlobalAveragePooling2D(),
        layers.Dense(3, activation),
    ]
    model = keras.Sequential([keras.Input((size, size, 3)), *steps])
    if kernel is not None:
        model.set_weights([kernel, np.zeros(3)])
    return model


@pytest.fixture
def colours(tmp_path, rng):
    """Plain images. An attribute is that a channel is bright."""
    shades = rng.integers(0, 256, (240, 3), "uint8")
    images = np.tile(shades[:, None, None], (1, 8, 8, 1))
    np.savez(
        tmp_path / "x.npz", x_train=images[:200], x_test=images[200:], y_test=shades[200:] > 128
    )
    return tmp_path / "x.npz"


SETTINGS = {"epochs": 8, "optimizer.lr": 0.1, "data.augmentation": "none"}


def test_attributes_are_scored_against_the_truth(colours, tmp_path):
    # Right about two attributes, and the opposite of the third.
    teacher = network("sigmoid", None, np.diag([4.0, 4, -4]))
    student, out = network("sigmoid", 8), tmp_path / "run"
    metrics = cf.distill(
        teacher, student, colours, out, objective="attributes", overrides=SETTINGS, **QUICK
    )
    assert 0.7 < metrics["teacher_mean_average_precision"] < 0.85
    assert metrics["mean_average_precision"] == pytest.approx(
        metrics["teacher_mean_average_precision"], abs=0.02
    )
    assert history(out)[-1]["val_mean_average_precision"] > 0.97  # against the teacher


@pytest.mark.slow
def test_an_embedding_student_is_served_as_vectors(colours, tmp_path, capsys):
    teacher, out = network(None, 12, np.eye(3) * 2), tmp_path / "run"
    settings = SETTINGS | {"data.image_size": 8, "optimizer.lr": 0.02}
    metrics = cf.distill(
        teacher, "resnet8", colours, out, objective="embeddings", overrides=settings, **QUICK
    )
    images = np.load(colours)["x_test"].astype("float32")
    found = tf.saved_model.load(str(out / "saved_model")).signatures["serving_default"](
        images=images
    )
    wanted = infer(teacher, tf.image.resize(images, (12, 12)))
    assert np.square(found["outputs"] - wanted).sum(1).mean() == pytest.approx(
        metrics["loss"], rel=1e-3
    )
    assert metrics["explained_variance"] > 0.8
    card = cf.Card.of(cf.load(out))
    assert (card.task, card.outputs, card.class_names) == ("embedding", "embedding", None)

    Image.fromarray(images[0].astype("uint8")).save(photo := str(tmp_path / "0.png"))
    for student in (out, ROOT / "tests/stored/0.1.0/embedding"):
        assert main(["predict", str(student), photo]) == 0
        assert re.fullmatch(r".*png: embedding [^%]+\n", capsys.readouterr().out)
        assert main(["explain", str(student), photo]) == 2
        assert "it gives embedding" in capsys.readouterr().err
    (row,) = cf.predict(cf.load(out), photo)
    np.testing.assert_allclose(row["embedding"], found["outputs"][0], atol=1e-4)


@pytest.mark.slow
def test_labels_alone_outvote_a_wrong_teacher(tmp_path):
    photos = write_colours(tmp_path / "photos", dict.fromkeys("rgb", 14))
    options = {"label_weight": 1, "overrides": SETTINGS | {"batch_size": 8}, **QUICK}
    metrics = cf.distill(
        colour_model("gbr"), network("softmax", 8), photos, tmp_path / "run", **options
    )
    assert (metrics["top1"], metrics["teacher_top1"], metrics["agreement"]) == (1, 0, 0)


@pytest.mark.parametrize(
    ("teacher", "student", "objective", "message"),
    [
        ("softmax", "sigmoid", "attributes", "picks one class"),
        ("sigmoid", "softmax", "scores", "ends in a sigmoid"),
        ("softmax", None, "scores", "must end in 3 outputs with the activation softmax"),
    ],
)
def test_a_mismatch_is_refused(teacher, student, objective, message, colours, tmp_path):
    with pytest.raises(cf.UsageError, match=message):
        cf.distill(
            network(teacher, 8), network(student, 8), colours, tmp_path / "run", objective=objective
        )
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("folders", "has_classes"),
    [(["."], False), (["train"], False), (["2024/may"], False), (["a", "b"], True)],
)
def test_folders_with_and_without_classes(folders, has_classes, tmp_path):
    write_images(
        tmp_path, *(f"{folder}/{number}.png" for folder in folders for number in range(10))
    )
    opened = open_data(tmp_path, Reading(("classes", "other")))
    assert (opened.kind == "classes") == has_classes
    assert len(opened.sets["train"]) == 10 * len(folders)
