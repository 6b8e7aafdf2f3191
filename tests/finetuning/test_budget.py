"""Choosing the network by a limit on its size or its cost."""

import numpy as np
import pytest
from shapes import draw_scenes, write_voc

import keras_cnnfam as cf


@pytest.fixture
def photos(rng):
    return rng.integers(0, 256, (20, 260, 260, 3), "uint8"), np.arange(20) % 2


def planned_model(data, budget):
    settings = cf.finetune(data, "unwritten", budget=budget, dry_run=True, verbose=False)[
        "settings"
    ]
    side = settings["data.image_size"]
    return settings["model"], cf.create_model(
        settings["model"], classes=2, input_shape=(side, side, 3)
    )


def test_ten_megabytes_give_a_small_network(photos):
    name, model = planned_model(photos, "10MB")
    assert name == "mobilenetv3_small_100" and 4 * model.count_params() < 10e6


def test_a_better_network_gets_a_smaller_input_to_fit(photos):
    name, model = planned_model(photos, "200Mmacs")
    assert name == "efficientnet_b0" and 150e6 < cf.cost(model).macs <= 200e6


def test_a_budget_that_cannot_be_followed_is_refused(photos, tmp_path):
    for data, options, message in (
        (photos, {"budget": "1MB"}, "The smallest, mobilenetv3_small_100, needs 6.1 MB"),
        (photos, {"budget": "10MB", "model": "resnet18"}, "give no model or weights"),
        (photos, {"budget": "ten"}, "budget"),
        (write_voc(tmp_path, draw_scenes(12)), {"budget": "10MB"}, "chooses no network for boxes"),
    ):
        with pytest.raises(cf.UsageError, match=message):
            cf.finetune(data, tmp_path / "run", dry_run=True, verbose=False, **options)
