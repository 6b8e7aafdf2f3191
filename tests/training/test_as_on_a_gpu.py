"""What only a machine with an accelerator would meet, as far as it can be shown without one."""

from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from support import FAMILIES, run_python, tiny_recipe

import keras_cnnfam as cf
from keras_cnnfam._support import onednn
from keras_cnnfam.layers.detection.maps import EnlargeAndAdd
from keras_cnnfam.task_names import TASK_FOR
from keras_cnnfam.training.on_tensorflow import engine, strategies
from keras_cnnfam.training.options import Options

SCRIPT = Path(__file__).with_name("as_on_a_gpu.py")


def test_a_grouped_network_trains_and_exports_with_its_weights_on_other_devices(tmp_path):
    run_python(SCRIPT, tmp_path, "resnext")


@pytest.mark.slow
@pytest.mark.parametrize("part", range(3))
def test_every_family_and_task_does(part, tmp_path):
    run_python(SCRIPT, tmp_path, *[*TASK_FOR.values(), *FAMILIES][part::3])


@pytest.mark.parametrize("sides", [((8, 6), (4, 3)), ((7, 5), (4, 3)), ((19, 10), (10, 5))])
def test_a_pyramids_enlarging_is_tensorflows_and_has_a_compiled_gradient(sides, rng):
    fine, coarse = (tf.constant(rng.random((2, *each, 3)), "float32") for each in sides)

    def run():
        with tf.GradientTape() as tape:
            tape.watch(coarse)
            total = EnlargeAndAdd()([fine, coarse])
        return total, tf.convert_to_tensor(tape.gradient(total, coarse))

    total, gradient = tf.function(run, jit_compile=True, autograph=False)()
    np.testing.assert_allclose(total, fine + tf.image.resize(coarse, sides[0], "nearest"))
    assert np.sum(gradient) == np.size(fine)


class Uncompilable(keras.layers.Layer):
    def call(self, images):
        return images + 0 * tf.strings.to_number(tf.as_string(tf.reduce_max(images)))


def with_such_a_layer(input_shape):
    return keras.Sequential([keras.Input(input_shape), Uncompilable(), keras.layers.Conv2D(2, 1)])


def test_a_step_that_we_chose_to_compile_goes_on_without(small_npz, monkeypatch, capsys):
    monkeypatch.setattr(engine, "device_kind", lambda strategy: "GPU")
    recipe, options = (
        tiny_recipe(small_npz, steps=6),
        {"model": with_such_a_layer, "precision": "float32"},
    )
    expected = cf.train(recipe, None, xla=False, **options)["loss"]
    assert cf.train(recipe, None, **options)["loss"] == pytest.approx(expected)
    assert "goes on without it" in capsys.readouterr().out
    with pytest.raises(tf.errors.InvalidArgumentError):
        cf.train(recipe, None, xla=True, **options)


def test_a_tpu_refuses_what_it_cannot_compile(monkeypatch):
    monkeypatch.setattr(engine, "device_kind", lambda strategy: "TPU")
    task = cf.tasks.Detection()
    task.model = cf.applications.FasterRCNN("resnet8", classes=["x"], input_shape=(32, 32, 3))
    with pytest.raises(cf.UsageError, match="Train it on a GPU"):
        engine.TensorFlowEngine(Options()).prepare(task, cf.get_recipe("quickstart"))


def test_recomputing_keeps_xla_off():
    assert not cf.layers.DenseBlock(2, 4, memory_efficient=True).supports_jit
    assert cf.layers.DenseBlock(2, 4).supports_jit


def test_a_gpu_doubles_no_lone_image_and_a_new_card_is_warned_of(monkeypatch):
    monkeypatch.setenv(onednn.VARIABLE, "1")
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    monkeypatch.setattr(onednn, "_is_x86", lambda: True)
    assert onednn.fewest_images() == 2
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: ["card"])
    assert onednn.fewest_images() == 1
    built = {"cuda_compute_capabilities": ["sm_60", "sm_89", "compute_90"]}
    monkeypatch.setattr(tf.sysconfig, "get_build_info", lambda: built)
    details = {"compute_capability": (12, 0)}
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda card: details)
    with pytest.warns(UserWarning, match=r"capability 12\.0"):
        strategies.warn_of_long_compile()
