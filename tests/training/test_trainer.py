import gc
import json
import weakref

import keras
import numpy as np
import psutil
import pytest
import tensorflow as tf
from PIL import Image
from runs import AtEpoch, history, interrupt, scored_arrays, snapshot, untimed
from support import fashion, infer, tiny_recipe

import keras_cnnfam as cf
from keras_cnnfam.training.job import Job
from keras_cnnfam.training.on_tensorflow import engine
from keras_cnnfam.training.on_tensorflow.step import TensorFlowStep
from keras_cnnfam.training.options import Options
from keras_cnnfam.training.run import make_engine
from keras_cnnfam.training.run_data import sets_for
from keras_cnnfam.training.run_folder import RunFolder
from keras_cnnfam.zoo.catalogue import imagenet_classes


@pytest.fixture(scope="module")
def finished(small_npz, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "a run (é)"
    recipe = tiny_recipe(small_npz, steps=23, data__normalization="pixel")
    return recipe, folder, cf.train(recipe, folder, verbose=False)


def test_the_run_folder(finished, small_npz):
    _, folder, metrics = finished
    expected = "checkpoints curves.png history.csv metrics.json model.keras recipe.json saved_model"
    assert sorted(entry.name for entry in folder.iterdir()) == expected.split()
    assert [row["step"] for row in history(folder)] == [5, 10, 15, 20, 23]
    assert len(list((folder / "checkpoints").iterdir())) <= 4
    record = json.loads((folder / "recipe.json").read_text())
    assert (record["recipe"]["seed"], record["versions"]["keras"]) == (0, keras.__version__)
    assert record["runtime"]["precision"] in ("float32", "mixed_bfloat16")

    images, labels = scored_arrays(small_npz)
    loaded = tf.saved_model.load(str(folder / "saved_model"))
    served = loaded.signatures["serving_default"](images=images)
    for scores in (served["probabilities"].numpy(), infer(cf.load(folder), images)):
        assert np.mean(scores.argmax(1) == labels) == pytest.approx(metrics["top1"])
        loss = -np.log(scores[np.arange(len(labels)), labels]).mean()
        assert loss == pytest.approx(metrics["loss"], rel=1e-4)
    assert keras.config.dtype_policy().name == "float32"


def test_the_pixel_mean_is_that_of_the_images_trained_on(finished, small_npz):
    rows = cf.data.load(small_npz).train.divide(finished[0].data.holdout)[0].rows
    mean = cf.load(finished[1]).get_layer("normalization").get_config()["mean"]
    np.testing.assert_allclose(mean, np.load(small_npz)["x_train"][rows].mean(0), atol=1e-4)


def test_a_finished_run_is_left_alone_and_another_is_refused(finished, small_npz, tmp_path):
    recipe, folder, metrics = finished
    before, arrays = snapshot(folder), dict(np.load(small_npz))
    np.savez_compressed(tmp_path / "moved.npz", **arrays)
    assert cf.train(recipe, folder, data=tmp_path / "moved.npz") == metrics
    with pytest.raises(cf.UsageError, match="steps was 23, is 24"):
        cf.train(tiny_recipe(small_npz, steps=24, data__normalization="pixel"), folder)
    arrays["x_train"][50, 5, 5] += 1
    np.savez(tmp_path / "other.npz", **arrays)
    with pytest.raises(cf.UsageError, match="other data"):
        cf.train(recipe, folder, data=tmp_path / "other.npz")
    with pytest.raises(cf.UsageError, match="not a run folder"):
        cf.train(recipe, tmp_path)
    assert snapshot(folder) == before


def test_a_run_that_loses_the_race_for_an_empty_folder_is_refused(small_npz, tmp_path):
    slow, quick = RunFolder(tmp_path), RunFolder(tmp_path)
    slow.check_recipe(tiny_recipe(small_npz, seed=1))
    data = {role: {"images": 1, "fingerprint": ""} for role in ("train", "test")}
    with quick:
        quick.begin(tiny_recipe(small_npz, seed=2), data, {}, {})
    with slow, pytest.raises(cf.UsageError, match="seed was 2, is 1"):
        slow.begin(tiny_recipe(small_npz, seed=1), data, {}, {})


@pytest.mark.slow
def test_an_interrupted_run_ends_as_an_unbroken_one(small_npz, tmp_path, capsys):
    recipe = tiny_recipe(
        small_npz,
        model="densenet_bc_40_12",
        model_args__depth=10,
        model_args__dropout=0.2,
        data__mixup=0.2,
        data__cutout=3,
        epochs=6,
        optimizer__lr=1e-3,
        schedule__name="plateau",
        schedule__patience=2,
        schedule__warmup_fraction=0,
        keep="last",
    )
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    cf.train(recipe, whole, verbose=False)
    with pytest.raises(KeyboardInterrupt):
        cf.train(recipe, broken, callbacks=[AtEpoch(3, interrupt)], verbose=False)
    newest = max((broken / "checkpoints").iterdir())
    newest.write_bytes(newest.read_bytes()[:500])
    with pytest.warns(UserWarning, match="damaged"):
        cf.train(recipe, broken)
    assert "Resuming from step 10 of 30" in capsys.readouterr().out
    assert untimed(broken) == untimed(whole)
    assert history(whole)[-1]["learning_rate"] < 2e-4
    for mine, theirs in zip(*(cf.load(f).get_weights() for f in (whole, broken)), strict=True):
        np.testing.assert_array_equal(mine, theirs)


def test_the_best_epoch_on_held_out_images_is_kept(small_npz, tmp_path):
    def wreck(model):
        for layer in model.layers:
            if hasattr(layer, "gamma"):
                layer.gamma.assign(0 * layer.gamma)

    recipe = tiny_recipe(small_npz, epochs=12, data__holdout=0.3)
    options = {"callbacks": [AtEpoch(9, wreck)], "precision": "float32", "verbose": False}
    metrics = cf.train(recipe, tmp_path, **options)
    rows = history(tmp_path)
    assert (
        metrics["val_top1"] == max(row["val_accuracy"] for row in rows) > rows[-1]["val_accuracy"]
    )
    held_out = sets_for(recipe, cf.tasks.Classification(), None).validation
    with pytest.raises(cf.UsageError, match="no score"):
        cf.training.evaluate(cf.load(tmp_path), held_out)
    plain = keras.saving.load_model(tmp_path / "model.keras")  # which has no card
    loss = cf.training.evaluate(plain, held_out)["loss"]
    assert loss == pytest.approx(rows[metrics["kept_epoch"] - 1]["val_loss"], rel=1e-4)


def test_nan_stops_the_run_and_keeps_the_last_good_state(small_npz, tmp_path):
    good = []

    def poison(model):
        good.extend(model.get_weights())
        model.get_layer("logits").bias.assign(np.full(10, np.nan))

    with pytest.raises(ArithmeticError, match=r"nan at step 1 of epoch 2.*step 5 is kept"):
        cf.train(tiny_recipe(small_npz), tmp_path, callbacks=[AtEpoch(1, poison)], verbose=False)
    assert max((tmp_path / "checkpoints").iterdir()).name == "step-000000005.npz"
    assert not (tmp_path / "metrics.json").exists()
    kept = cf.load(tmp_path / "last_good.keras").get_weights()
    for found, expected in zip(kept, good, strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"data__source": "absent.npz"}, "does not exist"),
        ({"data__classes": 9}, "label 9 .* out of range"),
        ({"batch_size": 128}, "do not fill one batch"),
        ({"data__holdout": 0}, "other than the test set"),
        ({"model": "squeezenet"}, "at least 21x21"),
        ({"model_args__dept": 8}, "Did you mean 'depth'"),
        (
            {"model": "densenet_bc_40_12", "test__protocols": "dense", "test__scales": 1},
            "too small",
        ),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(overrides, message, small_npz, tmp_path):
    with pytest.raises(cf.UsageError, match=message):
        cf.train(tiny_recipe(small_npz, **overrides), tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    root = tmp_path_factory.mktemp("photos")
    for index, image in enumerate(fashion(23)[0]):
        path = root / ("train" if index < 18 else "val") / "abc"[index % 3] / f"{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[..., 0]).resize((40 + index, 50)).save(path)
    return root


def one_recipe_of_each_kind():
    """Few recipes, which between them use every way of training that any classifier's has."""
    keys = ("data.augmentation", "data.normalization", "optimizer.name", "optimizer.style")
    keys += ("schedule.name", "test.protocols", "task", "transfer.head_first")
    switches = ("optimizer.averaging", "model_args.aux_heads", "data.first_size", "data.cutout")
    switches += ("test.crop_size", "test.mirror", "synchronized_bn", "schedule.warmup_lr")
    chosen, seen = [], set()
    for recipe in map(cf.get_recipe, cf.list_recipes()):
        settings = recipe.settings()
        ways = {(key, settings[key]) for key in keys}
        ways |= {(key, bool(settings.get(key))) for key in switches}
        if not recipe.trains_a_detector and not recipe.task and not ways <= seen:
            chosen.append(recipe.name)
            seen |= ways
    return chosen


@pytest.mark.slow
@pytest.mark.parametrize("name", one_recipe_of_each_kind())
def test_recipes_run_from_class_folders(name, photos):
    paper = cf.get_recipe(name)
    needs_room = paper.model_args.get("aux_heads") or paper.model == "xception"
    side = min(paper.data.image_size, 128 if needs_room else 40)
    overrides = {"steps": 2, "batch_size": 4, "data.image_size": side, "test.scales": (40, 48)}
    overrides["accumulation"] = min(2, paper.accumulation)
    # SENet-154's rate of 1, for 2,048 images, overflows on four.
    overrides["optimizer.lr"] = paper.optimizer.lr * min(1, 4 / paper.batch_size)
    if paper.data.first_size:
        overrides["data.first_size"] = min(side, paper.data.first_size)
    if paper.model_args.get("weights"):
        overrides |= {"model_args.weights": None, "data.classes": 0}
    recipe = cf.get_recipe(name, overrides)
    task = cf.tasks.Classification()
    metrics = cf.train(recipe, None, task=task, data=photos, verbose=False)
    assert tuple(metrics["protocols"]) == recipe.test.protocols
    assert np.isfinite(metrics["loss"])
    assert cf.Card.of(task.model).class_names == ("a", "b", "c")


@pytest.mark.slow
def test_averaged_weights_are_validated_kept_and_resumed(small_npz, tmp_path):
    class Averager(keras.callbacks.Callback):
        mean = None

        def on_train_batch_end(self, batch, logs=None):
            now = self.model.get_layer("logits").kernel.numpy()
            self.last, self.mean = now, now if self.mean is None else (self.mean + now) / 2

    recipe = tiny_recipe(small_npz, epochs=4, optimizer__averaging=0.5, keep="last")
    whole, broken, by_hand = tmp_path / "whole", tmp_path / "broken", Averager()
    options = {"precision": "float32", "verbose": False}
    cf.train(recipe, whole, callbacks=[by_hand], **options)
    with pytest.raises(KeyboardInterrupt):
        cf.train(recipe, broken, callbacks=[AtEpoch(2, interrupt)], **options)
    cf.train(recipe, broken, **options)
    assert np.abs(by_hand.mean - by_hand.last).max() > 1e-4
    for folder in (whole, broken):
        np.testing.assert_allclose(
            cf.load(folder).get_layer("logits").kernel, by_hand.mean, atol=1e-6
        )
    held_out = cf.data.load(small_npz).train.divide(recipe.data.holdout)[1]
    model = cf.load(whole)
    model.compile(loss="categorical_crossentropy")
    loss = model.evaluate(cf.data.evaluation_batches(held_out, cf.Card.of(model).view), verbose=0)
    assert loss == pytest.approx(history(whole)[-1]["val_loss"], rel=1e-4)


@pytest.mark.parametrize("runs", [2, pytest.param(30, marks=pytest.mark.slow)])
def test_runs_without_a_folder_leave_nothing_behind(runs, small_npz, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    models, sizes = [], []
    for seed in range(runs):
        recipe = tiny_recipe(small_npz, steps=2, seed=seed, model_args__batch_norm=False)
        cf.train(recipe, None, task=(task := cf.tasks.Classification()), verbose=False)
        models.append(weakref.ref(task.model))
        sizes.append(psutil.Process().memory_info().rss)
    del task
    gc.collect()
    assert not any(model() for model in models) and not list(tmp_path.iterdir())
    assert max(sizes[runs // 2 :]) - max(sizes[: runs // 2]) < 100e6


@pytest.mark.parametrize(("steps", "momentum"), [(200, 0.9), (20_000, 0.9997)])
def test_only_a_long_run_has_the_released_bn_momentum(steps, momentum, small_npz):
    recipe = tiny_recipe(small_npz, model="mobilenet_025", steps=steps, data__image_size=32)
    task = cf.tasks.Classification()
    job = Job(recipe, task, sets_for(recipe, task, None), make_engine(Options()).sample)
    assert job.build_model().get_layer("stem_bn").momentum == momentum


def test_imagenets_wordnet_ids_become_names():
    ids = [each for each, _ in imagenet_classes()]
    data = cf.data.load({"x": np.full((2000, 1, 1), 9), "y": np.tile(ids, 2)})
    (task := cf.tasks.Classification()).start(tiny_recipe(""), data)
    assert task.class_names[:2] == ("tench", "goldfish")
    assert task.record()["class_names"] == ids  # as a released run recorded them


def test_one_pipeline_serves_every_epoch_with_each_ones_own_batches(small_npz, monkeypatch):
    def losses():
        log = keras.callbacks.History()
        cf.train(tiny_recipe(small_npz, epochs=3), None, callbacks=[log], verbose=False)
        return log.history["loss"]

    started, feed = [], TensorFlowStep.feed
    monkeypatch.setattr(TensorFlowStep, "feed", lambda *x: started.append(1) or feed(*x))
    shared = losses()
    assert len(started) == 1
    monkeypatch.setattr(engine, "OpenFeed", lambda *_: None)
    assert losses() == shared and len(started) == 4
