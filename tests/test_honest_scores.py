"""With random labels, every command's figure allows for chance, or there is none."""

import json
import shutil
import warnings

import keras
import numpy as np
import pytest
from scenes_of_noise import LEAKS, family, good_memory, scene, write_families

import keras_cnnfam as cf
from keras_cnnfam.cli.main import main
from keras_cnnfam.formats.card import attach_card
from keras_cnnfam.tasks.intervals import bootstrap_interval, wilson_interval

pytestmark = pytest.mark.usefixtures("without_exports")

QUIET = {"verbose": False, "precision": "float32"}
NO_SCORE = "has learnt from every image"


def finetuned(data, out, **options):
    options = {"model": good_memory(), "head_only": "epochs" not in options, **options}
    return cf.finetune(data, out, **options, **QUIET)


def assert_at_chance(figures):
    """A right interval misses one time in twenty, so this allows half as much again."""
    top1, interval = figures["top1"], figures["interval"]
    assert 1.5 * (interval["low"] - top1) < 0.5 - top1 < 1.5 * (interval["high"] - top1)


@pytest.fixture(scope="module")
def learnt(tmp_path_factory):
    """A folder of photos, and a run that has learnt them by heart."""
    home = tmp_path_factory.mktemp("learnt")
    photos = write_families(home / "photos", range(60))
    assert_at_chance(finetuned(photos, home / "run"))
    answers = cf.predict(home / "run", photos / "a")
    assert np.mean([row["labels"][0] == "a" for row in answers]) > 0.85
    return photos, home / "run"


@pytest.mark.parametrize("leak", LEAKS)
def test_a_leak_within_the_data_does_not_lift_the_score(leak, tmp_path):
    epochs = {"epochs": 3} if leak == "shifted" else {}
    photos = write_families(tmp_path / "photos", range(30), 5, leak)
    metrics = finetuned(photos, tmp_path / "run", **epochs)
    assert_at_chance(metrics)
    assert metrics["groups"] * 5 == metrics["test_images"] == (30 if epochs else 150)
    assert cf.evaluate(tmp_path / "run", photos)["top1"] == pytest.approx(metrics["top1"])


def test_copies_in_the_users_test_set_are_left_out_and_counted(tmp_path):
    write_families(tmp_path / "photos/train", range(40), 2, "shifted")
    write_families(tmp_path / "photos/test", range(20, 70), 1, "resaved")
    metrics = finetuned(tmp_path / "photos", tmp_path / "run")
    figures = cf.evaluate(tmp_path / "run/model.keras", tmp_path / "photos")
    assert (metrics["test_images"], metrics["left_out"]) == (30, 20)
    assert (figures["images"], figures["left_out"]) == (30, 20)
    assert_at_chance(metrics)
    assert len((tmp_path / "run/near_copies.csv").read_text().splitlines()) == 1 + 20


def test_group_mates_give_no_score_though_they_look_unlike(tmp_path):
    def table(name, seeds):
        for seed in seeds:
            scene(seed).save(tmp_path / f"{seed}.png")
        rows = [f"{seed}.png,{'ab'[seed % 2]},cow {seed % 100 // 4}-{seed % 2}" for seed in seeds]
        (tmp_path / name).write_text("\n".join(["path,label,who", *rows]))
        return tmp_path / name

    assert finetuned(table("first.csv", range(40)), tmp_path / "run")["groups"] == 20
    later = table("later.csv", range(132, 148))
    assert cf.evaluate(tmp_path / "run", later)["images"] == 8
    with pytest.warns(UserWarning, match="not used: who"):
        assert cf.evaluate(tmp_path / "run", later, group="none")["images"] == 16
    assert "cow " not in json.dumps(cf.Card.of(cf.load(tmp_path / "run")).to_json())


def test_adding_renaming_and_resaving_do_not_fool_a_model(learnt, tmp_path):
    photos, run = learnt
    changed = shutil.copytree(photos, tmp_path / "changed")
    (changed / "a/s0_0.png").rename(changed / "b/moved.png")
    scene(100).save(changed / "a/new.png")
    figures = cf.evaluate(run, changed)
    assert figures["images"] == 61 and "with 1 new" in figures["data"]
    assert_at_chance(figures)
    assert cf.evaluate(run / "model.keras", changed)["images"] == 1

    for number, leak in enumerate(LEAKS):
        for seed in range(number, 60, len(LEAKS)):
            (folder := tmp_path / "again" / "ab"[seed % 2]).mkdir(parents=True, exist_ok=True)
            family(seed, 2, leak)[1].save(folder / f"{seed}.jpg")
    with pytest.raises(cf.UsageError, match=NO_SCORE):
        cf.evaluate(run, tmp_path / "again")


@pytest.mark.parametrize(
    ("words", "made", "said"),
    [
        ("export {run} --int8 --max_drop 1 --out {out}.tflite", "{out}.tflite", "has no score"),
        ("export {run} --out {out}", "{out}", ""),
        (
            "compress {run} --out {out} --prune_epochs 1 --share_epochs 0 --max_drop 1",
            "{out}",
            "No score",
        ),
        (
            "distill {run} --student resnet8 --data {photos} --out {out} --set epochs=1",
            "{out}",
            "agreement",
        ),
        ("finetune {photos} --weights {run} --epochs 2 --out {out}", "{out}", "There is no score"),
    ],
)
def test_no_command_scores_what_a_model_learnt_and_its_product_knows_it(
    words, made, said, learnt, tmp_path, capsys
):
    places = dict(zip(("photos", "run"), learnt, strict=True), out=tmp_path / "out")
    assert main([word.format(**places) for word in words.split()]) == 0
    printed = capsys.readouterr().out
    assert said in printed
    assert "top-1" not in printed.lower() and "validation accuracy" not in printed
    assert main(["evaluate", made.format(**places), "--data", str(places["photos"])]) == 2
    assert NO_SCORE in capsys.readouterr().err


def test_further_training_is_scored_on_the_new_photos_alone(learnt, tmp_path):
    more = write_families(shutil.copytree(learnt[0], tmp_path / "more"), range(60, 100))
    metrics = cf.finetune(more, tmp_path / "run", weights=learnt[1], head_only=True, **QUIET)
    assert (metrics["test_images"], metrics["left_out"]) == (40, 60)
    assert_at_chance(metrics)


def test_an_ensemble_and_a_model_built_on_another_know_its_images(learnt):
    photos, run = learnt
    inner = cf.load(run)
    around = keras.Model(inner.input, inner.output)
    stranger = cf.create_model("resnet8", classes=2, input_shape=(8, 8, 3))
    attach_card(stranger, cf.Card(cf.data.View(8), ("a", "b")))
    for models in ([stranger, inner], around):
        with pytest.raises(cf.UsageError, match=NO_SCORE), warnings.catch_warnings(action="ignore"):
            cf.evaluate(models, photos)


def test_near_copies_of_an_identity_do_not_find_each_other(tmp_path):
    for seed in range(24):
        (folder := tmp_path / f"person{seed // 2}").mkdir(exist_ok=True)
        for number, image in enumerate(family(seed, 3, "resaved")):
            image.save(folder / f"{seed}_{number}.png")
    figures = cf.evaluate(good_memory(), tmp_path, task="embedding")
    assert (figures["images"], figures["groups"]) == (24, 12)
    assert figures["recall_at_1"] < 0.4


def test_a_sweep_refuses_a_test_set_of_training_images(small_npz, tmp_path):
    arrays = np.load(small_npz)
    pair = arrays["x_train"], arrays["y_train"]
    with pytest.raises(cf.UsageError, match=NO_SCORE):
        cf.sweep("resnet8", tmp_path, data=(pair, pair), grid={"depth": [8]})


def test_intervals_count_groups_and_hold_the_truth(rng):
    groups, held = np.repeat(range(40), 6), []
    for _ in range(60):
        is_right = (rng.random(40) < 0.7)[groups]
        drawn = bootstrap_interval(lambda rows, x=is_right: x[rows].mean(), groups)
        held.append(
            [x["low"] < 0.7 < x["high"] for x in (wilson_interval(is_right.mean(), groups), drawn)]
        )
    assert (np.mean(held, 0) > 0.85).all()
    assert wilson_interval(0.5, groups) == wilson_interval(0.5, np.arange(40))


def test_a_cross_validated_interval_allows_for_images_that_answer_each_other(rng):
    groups, held = np.arange(60), []
    for _ in range(300):
        labels = rng.integers(0, 2, 60)
        # Each image is answered by its partner's label, so their answers are right together.
        share = np.mean(labels == labels[groups ^ 1])
        intervals = (wilson_interval(share, groups, each) for each in (False, True))
        held.append([x["low"] < 0.5 < x["high"] for x in intervals])
    plain, wider = np.mean(held, 0)
    assert plain < 0.9 < wider
