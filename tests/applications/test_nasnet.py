"""Genotypes and drop-path."""

import contextlib
import copy
import json
import random

import keras
import numpy as np
import pytest
from support import build, infer, pixels, quick_first, randomize_statistics

import keras_cnnfam as cf
from keras_cnnfam.applications.nasnet import NASNET_A, OPERATIONS
from keras_cnnfam.layers.genotype import read_genotype


def random_cell(draw, operations):
    states, blocks = ["h", "p"], []
    for number in range(1, (len(operations) + 3) // 2):
        left, right = operations[2 * number - 2], operations[(2 * number - 1) % len(operations)]
        combination = draw.choice(["add", "concat"])
        blocks.append([left, draw.choice(states), right, draw.choice(states), combination])
        states.append(f"b{number}")
    return {"blocks": blocks}


@pytest.mark.parametrize("seed", quick_first(0, 1))
def test_any_genotype_of_the_13_operations_builds_and_reloads(seed, tmp_path):
    draw = random.Random(seed)
    genotype = {kind: random_cell(draw, draw.sample(OPERATIONS, 13)) for kind in NASNET_A}
    shape = (draw.randint(8, 13), draw.randint(8, 13), 3)
    model = build("nasnet", genotype=json.loads(json.dumps(genotype)), input_shape=shape)
    cf.save(randomize_statistics(model), tmp_path / "m.keras")
    images = pixels(2, *shape)
    assert np.isfinite(model(images, training=False)).all()
    np.testing.assert_array_equal(
        infer(cf.load(tmp_path / "m.keras"), images), infer(model, images)
    )


@pytest.mark.parametrize(
    ("operation", "reach"),
    [
        *(("identity", 1), ("conv_1x1", 1), ("conv_3x3", 3), ("dilated_3x3", 5)),
        *(("conv_1x3_3x1", 3), ("conv_1x7_7x1", 7), ("avg_3x3", 3)),
        *((f"sep_{k}x{k}", 2 * k - 1) for k in (3, 5, 7)),
        *((f"max_{k}x{k}", k) for k in (3, 5, 7)),
    ],
)
def test_each_operation_has_its_reach(operation, reach):
    cell = cf.layers.NASCell({"blocks": [[operation, "h", "identity", "p"]]}, 8)
    impulse, zeros = np.zeros((2, 2, 17, 17, 8), "float32")
    impulse[:, 8, 8] = 1
    touched = np.abs(cell([impulse, zeros])[0]).sum(-1) > 0
    assert np.ptp(np.argwhere(touched), axis=0).tolist() == [reach - 1] * 2


def test_a_nested_cell_reloads(tmp_path):
    images = keras.Input((7, 8, 3))
    cell = cf.layers.NASCell(NASNET_A["reduction"], 4, 2, drop_path=0.2)
    model = randomize_statistics(keras.Model(images, cell([images, images])))
    cf.save(model, tmp_path / "m.keras")
    batch = pixels(2, 7, 8, 3)
    np.testing.assert_array_equal(infer(cf.load(tmp_path / "m.keras"), batch), infer(model, batch))


def test_any_edit_of_a_genotype_is_accepted_or_refused_cleanly():
    draw, accepted = random.Random(0), 0
    junk = [None, 3, "", "h", "b1", "b9", "add", "sep_3x3", [], ["h"], [[]], {}, {"blocks": 1}]
    for _ in range(1000):
        genotype = node = copy.deepcopy(NASNET_A)
        while True:
            key = draw.choice(list(node) if isinstance(node, dict) else range(len(node)))
            if isinstance(node[key], str) or draw.random() < 0.15:
                break
            node = node[key]
        node[key] = draw.choice(junk)
        with contextlib.suppress(cf.UsageError):
            checked = read_genotype(genotype)
            assert read_genotype(checked) == checked
            accepted += 1
    assert 20 < accepted < 500


@pytest.mark.parametrize(
    ("block", "message"),
    [
        (["sep3x3", "h", "identity", "p"], "Did you mean 'sep_3x3'"),
        (["identity", "b1", "identity", "p"], "normal cell's block 1 reads a state"),
        (["identity", "h"], r"Expected \[op, state, op, state\]"),
    ],
)
def test_a_wrong_block_is_named(block, message):
    with pytest.raises(cf.UsageError, match=message):
        build("nasnet", genotype=NASNET_A | {"normal": {"blocks": [block]}})


def test_drop_path_grows_with_depth_and_spares_identities():
    drops = [x for x in build("nasnet", drop_path=0.5).layers if x.name.endswith("_drop")]
    assert sorted({layer.rate for layer in drops}) == pytest.approx([0.1, 0.2, 0.3, 0.4, 0.5])
    assert len(drops) == 3 * 8 + 2 * 9


def test_drop_path_follows_the_schedule_in_a_compiled_fit_after_a_reload(tmp_path):
    cf.save(build("nasnet", drop_path=0.8), tmp_path / "m.keras")
    drop = cf.load(tmp_path / "m.keras").get_layer("cell3_b1_left_drop")
    model = keras.Sequential([keras.Input((2, 2, 1)), drop, keras.layers.Conv2D(1, 1)])
    model.layers[-1].set_weights([np.ones((1, 1, 1, 1)), np.zeros(1)])

    def dropped(_, outputs):
        return keras.ops.all(outputs == 0, axis=(1, 2, 3))

    def mean(_, outputs):
        return outputs

    model.compile(keras.optimizers.SGD(0.0), "mse", metrics=[dropped, mean])
    ones, schedule = np.ones((4000, 2, 2, 1)), cf.training.DropPathSchedule()
    logs = model.fit(ones, ones, 4000, epochs=4, callbacks=[schedule], verbose=0).history
    assert logs["dropped"] == pytest.approx([0, 0.2, 0.4, 0.6], abs=0.03)
    assert logs["mean"] == pytest.approx([1] * 4, abs=0.06)
    np.testing.assert_array_equal(infer(model, ones), ones)
