import csv
import json
import re
from pathlib import Path
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from runs import AtEpoch, assert_same_weights, history, interrupt
from support import ROOT, SHARED_DATA, build, calibrate, pixels, write_colours

import keras_cnnfam as cf
from keras_cnnfam.cli.main import main
from keras_cnnfam.recipes.general import general_recipe
from keras_cnnfam.tasks.classification.discriminant_head import DiscriminantFit
from keras_cnnfam.tasks.feature_reader import FeatureReader
from keras_cnnfam.training.head_first.method import HeadFirst

LAST_STAGES = {"keep": "last", "transfer.stages": 2}
NAMES = ("10", "2", "[é] *")
needs_flowers = pytest.mark.skipif(not SHARED_DATA.exists(), reason="needs the flower photos")


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """Options for a small "pretrained" model, and photos without a split."""
    root = tmp_path_factory.mktemp("start")
    keras.utils.set_random_seed(0)
    cf.save(calibrate(build("resnet", classes=3), pixels(8, 32, 32, 3)), root / "start.keras")
    return {
        "data": write_colours(root / "photos", dict.fromkeys(NAMES, 14)),
        "model": "resnet8",
        "weights": root / "start.keras",
        "epochs": 3,
        "precision": "float32",
    }


@pytest.fixture(scope="module")
def run(start, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    cf.finetune(out=out, overrides=LAST_STAGES, **start)
    return out


def changed_layers(before, after):
    return {
        old.name
        for old, new in zip(before.layers, after.layers, strict=True)
        if not all(map(np.array_equal, old.get_weights(), new.get_weights()))
    }


def test_bn_stays_frozen_also_after_a_reload(start, run):
    before, model = cf.load(start["weights"]), cf.load(run)
    assert [row["unfrozen"] for row in history(run)] == [0, 1, 1]
    for each in (model, keras.saving.load_model(run / "model.keras")):
        each.compile("adam", "sparse_categorical_crossentropy")
        each.fit(pixels(4, 32, 32, 3), np.arange(4) % 3, verbose=0)
        changed = changed_layers(before, each)
        assert "stage3_block1_1_conv" in changed
        assert not [name for name in changed if name.endswith("_bn")]


def test_only_the_last_two_stages_change_at_a_rate_that_suits_them(start, run):
    before = cf.load(start["weights"])
    changed = changed_layers(before, cf.load(run))
    assert {name.split("_")[0] for name in changed} == {"stage2", "stage3", "logits"}
    size = np.median([before.get_layer(name).kernel.numpy().std() for name in changed])
    # Two steps into a cosine of four, it is a little past its peak.
    assert 0.5 < history(run)[1]["learning_rate"] / (0.003 * size) < 1


@pytest.mark.slow
def test_harmful_unfreezing_leaves_the_heads_model(start, tmp_path, monkeypatch, capsys):
    settings = {"optimizer.lr": 0.3, "transfer.patience": 2}
    monkeypatch.setattr(
        HeadFirst, "is_faultless", property(lambda _: False, lambda *_: None), False
    )
    metrics = cf.finetune(out=tmp_path, overrides=settings, **start | {"epochs": 30})
    assert history(tmp_path)[-1]["val_accuracy"] < 1
    assert metrics["epochs"] < 10
    assert "Kept the head alone: top-1 100.00%" in capsys.readouterr().out
    assert (metrics["kept_epoch"], metrics["top1"]) == (1, 1)
    assert changed_layers(cf.load(start["weights"]), cf.load(tmp_path)) == {"logits"}


def test_a_last_epoch_that_is_clearly_worse_gives_way_to_the_head(start, tmp_path, capsys):
    def ruin(model):
        for layer in model.layers:
            if layer.name.endswith("_conv"):
                layer.kernel.assign(0 * layer.kernel)

    sides = set()

    def note_side(self, batch):
        sides.add(batch["image"].shape[1])
        return forward(self, batch)

    forward, settings = cf.tasks.Classification.forward, LAST_STAGES | {"transfer.crop_size": 24}
    settings |= {"transfer.checks_augmentation": False}
    plan = cf.finetune(out=tmp_path, overrides=settings, dry_run=True, **start)["settings"]
    recipe = cf.get_recipe(general_recipe("", "resnet8", "", 32), plan)
    with mock.patch.object(cf.tasks.Classification, "forward", note_side):
        metrics = cf.train(recipe, tmp_path, callbacks=[AtEpoch(2, ruin)], precision="float32")
    assert (metrics["kept_epoch"], metrics["top1"], sides) == (1, 1, {24})
    assert changed_layers(cf.load(start["weights"]), cf.load(tmp_path)) == {"logits"}
    assert cf.load(tmp_path).input_shape[1:3] == (32, 32)
    said = capsys.readouterr().out
    assert "Kept the head alone, which did clearly better" in said
    assert re.search(r"The model takes 0.\d MB, and \d+.\d ms for one photo", said)


def test_the_kept_head_is_that_of_all_the_images(start, run):
    model, metrics = cf.load(run), json.loads((run / "metrics.json").read_text())
    assert (metrics["head_refitted"], metrics["cross_validated"]) == (True, True)
    kept = model.get_layer("logits").get_weights()[0]
    whole, solved, reader = cf.data.load(start["data"]).undivided, [], FeatureReader(model)
    for split in (whole, whole.divide(0.1)[0]):
        fit = DiscriminantFit(model, 3, is_balanced=False)
        fit.add(reader.read(split))
        solved.append(fit.solve()[0])
    errors = [np.abs(each / each.std() - kept / kept.std()).max() for each in solved]
    assert errors[0] < 1e-3 < errors[1]


def test_a_finished_run_holds_its_model_twice_and_little_else(run):
    assert not list((run / "checkpoints").iterdir())
    assert {"review.html", "doubtful_labels.csv", "saved_model"} <= {x.name for x in run.iterdir()}


def test_predict_and_the_bytes_signature_flag_other_photos(start, run, tmp_path):
    Image.fromarray(np.uint8(np.indices((36, 36, 3))[0] // 6 % 2 * 255)).save(tmp_path / "s.png")
    photos = [start["data"] / "2/0.jpg", tmp_path / "s.png"]
    rows = list(cf.predict(run, photos))
    assert [row["unfamiliar"] for row in rows] == [False, True]
    signatures = tf.saved_model.load(str(run / "saved_model")).signatures
    served = signatures["classify_bytes"](image_bytes=[photo.read_bytes() for photo in photos])
    np.testing.assert_allclose(served["novelty"], [row["novelty"] for row in rows], rtol=1e-2)
    assert list(signatures["serving_default"].structured_outputs) == ["probabilities"]

    kernel = (trained_further := cf.load(run)).get_layer("stage3_block1_1_conv").kernel
    kernel.assign(2 * kernel)
    assert "novelty" not in next(cf.predict(trained_further, photos))


@pytest.mark.slow
def test_a_clearly_worse_solved_head_leaves_the_trained_one(start, tmp_path, monkeypatch):
    monkeypatch.setattr(
        HeadFirst, "_after_unfreezing", spoilt(HeadFirst._after_unfreezing, monkeypatch)
    )
    metrics = cf.finetune(out=tmp_path, overrides=LAST_STAGES, **start)
    assert (metrics["head_refitted"], metrics["top1"]) == (False, 1)


def spoilt(method, monkeypatch):
    def with_wrong_solutions(*arguments):
        solve = DiscriminantFit.solve
        monkeypatch.setattr(DiscriminantFit, "solve", lambda fit: [-x for x in solve(fit)])
        return method(*arguments)

    return with_wrong_solutions


@pytest.mark.slow
def test_a_stopped_run_has_a_usable_head_and_resumes_to_the_same_model(start, run, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        cf.train(
            cf.get_recipe(run / "recipe.json"),
            tmp_path,
            callbacks=[AtEpoch(2, interrupt)],
            precision="float32",
        )
    assert next(cf.predict(tmp_path, start["data"] / "2/0.jpg"))["labels"][0] == "2"
    assert changed_layers(cf.load(start["weights"]), cf.load(tmp_path)) == {"logits"}
    cf.finetune(out=tmp_path, overrides=LAST_STAGES, **start)
    assert_same_weights(tmp_path, run, atol=1e-4)


def test_class_weights_scale_each_images_gradient():
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(2, kernel_initializer="zeros")])
    step = cf.training.TrainStep(model, keras.optimizers.SGD(1.0), class_weights=[2 / 3, 2])
    (figures,) = step(iter([(tf.constant([[0.0], [0], [0], [1]]), tf.one_hot([0, 0, 0, 1], 2))]))
    kernel, bias = model.get_weights()
    assert figures["loss"] == pytest.approx(np.log(2))
    np.testing.assert_allclose([*kernel[0], *bias], [-0.25, 0.25, 0, 0], atol=1e-6)


@pytest.mark.slow
def test_the_commands_on_a_run(start, run, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photo = str(start["data"] / "2/0.jpg")
    assert main(["evaluate", str(run), "--json", "--out", "report"]) == 0
    figures, metrics = (
        json.loads(capsys.readouterr().out),
        json.loads((run / "metrics.json").read_text()),
    )
    assert figures["data"].endswith("the part held out")
    assert (figures["images"], figures["loss"]) == (9, pytest.approx(metrics["loss"], abs=1e-5))
    assert "Training curves" in (tmp_path / "report/report.html").read_text("utf-8")
    assert main(["explain", str(run), photo]) == 0
    assert main(["export", str(run), "--out", "m.tflite", "--int8"]) == 0
    assert main(["predict", str(run), photo]) == 0
    output = capsys.readouterr().out
    assert (output.count("0.jpg: 2 "), "It has no score" in output) == (2, True)
    assert (tmp_path / "0_gradcam.png").is_file()
    other = ROOT / "tests/stored/0.1.0/finetune"
    assert main(["compare", str(run), str(other)]) == 0
    table, warning = capsys.readouterr()
    assert re.search(r"top-1 +100.00% +\d+\.\d\d%", table)
    assert re.search(r"data.image_size +32 +\d+", table)
    assert ("seed" in table, "different images" in warning) == (False, True)


@pytest.mark.slow
def test_three_photos_a_class_from_scratch(tmp_path):
    photos = write_colours(tmp_path / "photos", {"a": 3, "b": 6})
    (photos / "a/bad.jpg").touch()
    command = f"finetune {photos} --out {photos}/run --model resnet8 --weights none --epochs 1"
    assert main(command.split()) == 2
    assert not (photos / "run").exists()
    for _ in range(2):  # the second time, the run is not taken for a class
        assert main([*command.split(), "--skip_unreadable", "--class_weights"]) == 0
    recipe = json.loads((photos / "run/recipe.json").read_text())["recipe"]
    assert (recipe["batch_size"], recipe["transfer"]["freeze_bn"]) == (5, False)
    assert main(["evaluate", str(photos / "run")]) == 0  # skips what the run skipped


@needs_flowers
@pytest.mark.slow
def test_squeezenets_convolutional_head_learns_flowers(tmp_path):
    weights = SHARED_DATA / "squeezenet_weights"
    options = {"model": "squeezenet", "weights": weights, "epochs": 1, "image_size": 128}
    assert cf.finetune(SHARED_DATA / "flowers", tmp_path, **options)["top1"] > 0.65


@pytest.fixture(scope="module")
def flowers_run(tmp_path_factory):
    out = tmp_path_factory.mktemp("flowers")
    return out, cf.finetune(SHARED_DATA / "flowers", out)


@needs_flowers
@pytest.mark.slow
def test_the_defaults_on_flowers(flowers_run):
    """It has scored 97% on these 100 photos, with a standard error of 1.7 points."""
    assert flowers_run[1]["top1"] >= 0.97 - 2 * 0.017


@needs_flowers
@pytest.mark.slow
def test_the_flowers_model_in_int8(flowers_run, tmp_path):
    options = {"int8": True, "data": SHARED_DATA / "flowers"}
    report = cf.export(cf.load(flowers_run[0]), tmp_path / "m.tflite", "litert", **options)
    assert report["top1_int8"] >= report["top1_float"] - 0.0201


@needs_flowers
@pytest.mark.slow
def test_the_flowers_model_flags_other_photos(flowers_run):
    folders = (SHARED_DATA / "flowers/val", SHARED_DATA / "detection/voc100/JPEGImages")
    own, others = ([row["novelty"] for row in cf.predict(flowers_run[0], x)] for x in folders)
    print("AUROC", auroc := np.greater.outer(others, own).mean())
    assert auroc > 0.95


@needs_flowers
@pytest.mark.slow
def test_swapped_flower_labels_and_resaved_photos_are_found(tmp_path, rng):
    photos = sorted((SHARED_DATA / "flowers/train").glob("*/*.jpg"))
    names = sorted({photo.parent.name for photo in photos})
    labels = {photo: photo.parent.name for photo in photos}
    for photo in (swapped := rng.choice(photos, 15, replace=False)):
        labels[photo] = rng.choice([name for name in names if name != labels[photo]])
    rows = [f"{photo},{label},train" for photo, label in labels.items()]
    for at, photo in enumerate(photos[::6]):
        width, height = (image := Image.open(photo)).size
        sides = [(width, height), (width // 4, height // 4), (2 * width, 2 * height), (224, 224)]
        image.resize(sides[at % 4]).save(copy := tmp_path / f"{at}.jpg", quality=50)
        rows.append(f"{copy},{labels[photo]},test")
    rows += [f"{x},{x.parent.name},test" for x in (SHARED_DATA / "flowers/val").glob("*/*.jpg")]
    (table := tmp_path / "photos.csv").write_text("\n".join(["path,label,split", *rows]))
    cf.finetune(table, run := tmp_path / "run", head_only=True)
    copies, doubtful = (
        [
            Path(row["image"]).name
            for row in csv.DictReader((run / name).read_text("utf-8-sig").splitlines())
        ]
        for name in ("near_copies.csv", "doubtful_labels.csv")
    )
    found = len({*doubtful[:30]} & {photo.name for photo in swapped})
    print(f"{found} of 15 swapped labels are among the first 30; {len(copies)} near copies")
    assert found >= 12
    assert {f"{at}.jpg" for at in range(50)} <= {*copies}
    assert len(copies) <= 52
