"""One tiny run on the JAX backend. `test_jax.py` has the thorough ones, which are slow."""

import json

import numpy as np
import pytest
from runs import CNNFAM, NO_TENSORFLOW, history, outcome, scored_arrays, start_training
from support import infer, run_python

import keras_cnnfam as cf


def test_a_run_on_jax_learns_and_tensorflow_agrees_with_its_score(small_npz, tmp_path):
    settings = {"model": "densenet_bc_40_12", "model_args.depth": 10, "model_args.growth_rate": 4}
    on_jax = {"env": {"KERAS_BACKEND": "jax"}, "program": NO_TENSORFLOW + CNNFAM}
    outcome(start_training(small_npz, tmp_path, settings | {"epochs": 4}, **on_jax))
    assert "jax" in json.loads((tmp_path / "recipe.json").read_text())["versions"]
    losses = [row["loss"] for row in history(tmp_path)]
    assert len(losses) == 4
    assert losses[-1] < losses[0]

    images, labels = scored_arrays(small_npz)
    probabilities = infer(cf.load(tmp_path), images)
    loss = -np.log(probabilities[np.arange(len(labels)), labels]).mean()
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["loss"] == pytest.approx(loss, rel=1e-3)


def test_an_accelerators_loop_makes_the_updates_of_single_calls(small_npz):
    code = """
import functools, sys, keras_cnnfam as cf
from keras_cnnfam.training.on_jax import engine
settings = {"steps": 5, "batch_size": 4, "data.image_size": 8, "data.classes": 0, "keep": "last"}
for _ in range(2):
    recipe = cf.get_recipe("quickstart", settings)
    print(cf.train(recipe, None, data=sys.argv[1], verbose=False, steps_per_call=3)["loss"])
    engine.JaxStep = functools.partial(engine.LoopingStep, most_steps=3)
"""
    single, looped = map(
        float, run_python("-c", code, small_npz, env={"KERAS_BACKEND": "jax"}).split()
    )
    assert looped == pytest.approx(single, rel=1e-4)
