"""Showing augmented images again, so that a frozen backbone runs once for all of them."""

import collections

import keras
import numpy as np
import pytest
import tensorflow as tf
from runs import AtEpoch, assert_same_weights, history, interrupt
from shapes import draw_scenes, tiny_recipe, write_coco

import keras_cnnfam as cf
from keras_cnnfam.training.on_tensorflow import reuse

pytestmark = pytest.mark.usefixtures("without_exports")

FROZEN = {"transfer.stages": 0, "transfer.freeze_bn": False, "transfer.reuse": 2}
QUIET = {"precision": "float32", "verbose": False}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("shapes")
    write_coco(root / "train", draw_scenes(16))
    write_coco(root / "test", draw_scenes(4, seed=1))
    return root


def test_each_image_is_run_once_and_shown_often_from_any_step(data, monkeypatch):
    monkeypatch.setattr(reuse, "_PIXELS_A_ROUND", 2 * 4 * 32 * 48)  # two batches
    recipe, computed = tiny_recipe(data, **{"transfer.reuse": 3}), collections.Counter()

    def frozen(batch):
        computed.update(batch["image"].numpy().tolist())
        return {"double": 2 * batch["image"]}

    def fresh(first):
        return (
            tf.data.Dataset.from_tensor_slices({"image": tf.range(1, 21)})
            .batch(4, True)
            .skip(first)
        )

    def dealt(first_step):
        batches = list(reuse.Reuse(recipe, 0, frozen).batches(fresh, first_step))
        assert all(np.array_equal(x["double"], 2 * x["image"]) for x in batches)
        return [x["image"].numpy().tolist() for x in batches]

    whole = dealt(0)
    assert [computed[image] for image in range(1, 21)] == [1] * 20
    assert np.bincount(np.ravel(whole)).tolist() == [0] + [3] * 20
    assert len({frozenset(batch) for batch in whole}) > 5
    assert all(dealt(step) == whole[step:] for step in (1, 6, 13))


def test_the_head_on_kept_maps_gives_what_the_whole_network_does(data, rng):
    task = cf.tasks.Detection()
    cf.train(tiny_recipe(data, "anchor_free", steps=1, **FROZEN), None, task=task, **QUIET)
    for layer in task.model.layers:
        layer.trainable = False  # so that BN is the same in both
    batch = {"image": tf.constant(rng.uniform(0, 255, (2, 32, 48, 3)), tf.float32)}
    maps = task.frozen_outputs(batch)
    on_maps = task.forward({"image": 0 * batch["image"], **maps})
    assert len(maps) == 1
    for ours, whole in zip(on_maps[1:], task.forward(batch)[1:], strict=True):
        np.testing.assert_allclose(ours, whole, atol=1e-5)


def test_a_first_model_is_saved_early_and_the_run_resumes(data, tmp_path):
    settings = FROZEN | {"epochs": 3, "schedule.first_cycle": 1, "keep": "last"}
    recipe = tiny_recipe(data, "anchor_free", **settings)
    with pytest.raises(KeyboardInterrupt):
        cf.train(recipe, tmp_path, callbacks=[AtEpoch(2, interrupt)], **QUIET)
    first = cf.load(tmp_path)
    assert cf.Card.of(first).class_names == ("blue", "red")
    assert keras.saving.load_model(tmp_path / "model.keras").count_params() == first.count_params()

    cf.train(recipe, tmp_path, **QUIET)
    assert [row["step"] for row in history(tmp_path)] == [6, 12, 18]
    task = cf.tasks.Detection()
    cf.train(recipe, None, task=task, **QUIET)
    assert_same_weights(tmp_path, task.model)
    last = task.model.get_layer("head_boxes_conv").kernel
    assert not np.allclose(first.get_layer("head_boxes_conv").kernel, last)


def test_the_layers_after_the_backbone_take_their_own_rate(data):
    def moves(**settings):
        task, before = cf.tasks.Detection(), {}
        settings |= {"steps": 1, "schedule.warmup_fraction": 0}
        note = AtEpoch(0, lambda model: before.update({x.path: x.numpy() for x in model.weights}))
        recipe = tiny_recipe(data, "anchor_free", **settings)
        cf.train(recipe, None, task=task, callbacks=[note], **QUIET)
        kernels = [
            task.model.get_layer(x).kernel for x in ("stage3_block1_1_conv", "head_boxes_conv")
        ]
        return [np.abs(x.numpy() - before[x.path]).max() for x in kernels]

    # Adam's first step is as large as its rate.
    assert moves(**{"optimizer.lr": 1e-3, "transfer.top_lr": 1e-2}) == pytest.approx(
        [1e-3, 1e-2], rel=0.01
    )
