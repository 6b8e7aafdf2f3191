import keras
import numpy as np
import pytest
import tensorflow as tf
from runs import assert_same_weights
from support import build, infer, pixels

import keras_cnnfam as cf

SMALL = {"input_shape": (8, 8, 3), "growth_rate": 2}


def twins(**arguments):
    models = []
    for memory_efficient in (False, True):
        keras.utils.set_random_seed(0)
        models.append(build("densenet", memory_efficient=memory_efficient, **SMALL, **arguments))
    models[1].set_weights(models[0].get_weights())
    return models


def fit(model):
    model.compile(cf.training.SGD(0.1), "sparse_categorical_crossentropy")
    model.fit(pixels(8, 8, 8, 3), np.arange(8), 4, shuffle=False, verbose=0)


@pytest.mark.parametrize("arguments", [{"dropout": 0.2}, {"bottleneck": False, "depth": 10}])
@pytest.mark.slow
def test_training_gives_the_same_weights_and_statistics(arguments):
    ordinary, efficient = twins(**arguments)
    before = ordinary.get_layer("block1_layer1_3x3_bn").get_weights()
    fit(ordinary), fit(efficient)
    assert not any(map(np.allclose, before, ordinary.get_layer("block1_layer1_3x3_bn").weights))
    assert_same_weights(ordinary, efficient, atol=1e-5)


def test_the_gradient_reads_no_concatenation_but_a_blocks_last():
    def concatenations_kept(model):
        @tf.function(autograph=False)
        def gradients(images):
            with tf.GradientTape() as tape:
                loss = model(images, training=True)[:, 0]
            return tape.gradient(loss, model.trainable_weights)

        ops = gradients.get_concrete_function(tf.zeros((2, 8, 8, 3))).graph.get_operations()
        read = [op.inputs[1].op.type for op in ops if op.type == "FusedBatchNormGradV3"]
        return read.count("ConcatV2")

    assert [concatenations_kept(model) for model in twins()] == [6, 3]  # of three blocks


@pytest.mark.parametrize("suffix", [".weights.h5", ".keras"])
def test_weight_files_go_both_ways(suffix, tmp_path, rng):
    path, images = tmp_path / f"m{suffix}", pixels(2, 8, 8, 3)
    for writer, reader in (pair := twins(), pair[::-1]):
        writer.set_weights(
            [rng.uniform(0.1, 0.2, w.shape) * rng.choice([1, 2], w.shape) for w in writer.weights]
        )
        (writer.save if suffix == ".keras" else writer.save_weights)(path)
        is_efficient = reader is pair[1]
        built = build("densenet", weights=path, memory_efficient=is_efficient, **SMALL)
        assert_same_weights(built, writer)
        if is_efficient or suffix != ".keras":
            reader.load_weights(path)
            assert_same_weights(reader, writer)
    if suffix == ".keras":
        assert cf.load(path).get_layer("block1").memory_efficient
        np.testing.assert_array_equal(infer(cf.load(path), images), infer(pair[1], images))


@pytest.mark.slow
def test_a_weight_file_keeps_the_optimiser(tmp_path):
    ordinary, efficient = twins()
    fit(efficient)
    efficient.save_weights(tmp_path / "m.weights.h5")
    ordinary.compile(cf.training.SGD(0.1), "sparse_categorical_crossentropy")
    ordinary.optimizer.build(ordinary.trainable_weights)
    ordinary.load_weights(tmp_path / "m.weights.h5")
    for found, kept in zip(
        ordinary.optimizer.variables, efficient.optimizer.variables, strict=True
    ):
        np.testing.assert_array_equal(found, kept)
