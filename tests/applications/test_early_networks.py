"""What LeNet, AlexNet and VGG need that later networks do not."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from support import build, infer, pixels

import keras_cnnfam as cf


def test_local_response_normalisation_equals_tensorflows():
    maps = pixels(2, 4, 3, 9) - 50
    expected = tf.nn.local_response_normalization(maps, 2, bias=2, alpha=1e-4, beta=0.75)
    np.testing.assert_allclose(cf.layers.LocalResponseNormalization()(maps), expected, rtol=1e-5)


def test_alexnet_has_the_papers_sizes_groups_and_biases():
    model = cf.applications.AlexNet()
    convs = [model.get_layer(f"conv{number}_conv") for number in range(1, 6)]
    assert [conv.output.shape[1] for conv in convs] == [55, 27, 13, 13, 13]
    assert [conv.groups for conv in convs] == [1, 2, 1, 2, 2]
    assert [conv.bias.numpy().mean() for conv in convs] == [0, 1, 0, 1, 1]


def test_lenet_has_the_papers_sparse_c3_and_distances():
    model, images = cf.applications.LeNet5(classifier_activation=None), pixels(2, 32, 32, 1)
    inputs = [model.get_layer(f"c3_map{n}_conv").kernel.shape[2] for n in range(1, 17)]
    assert inputs == [3] * 6 + [4] * 9 + [6]
    codes = -np.array(model.get_layer("rbf_gap").offset)
    assert (codes.shape, set(codes.flat)) == ((10, 84), {-1, 1})
    f6 = infer(keras.Model(model.input, model.get_layer("rbf_repeat").input), images)
    np.testing.assert_allclose(infer(model, images), -((f6[:, None] - codes) ** 2).sum(-1), 1e-5)


@pytest.mark.parametrize(("family", "size"), [("vgg", 64), ("alexnet", 99)])
def test_dense_to_conv_keeps_the_outputs_and_frees_the_size(family, size):
    model = build(family, input_shape=(size, size, 3), classes=4, classifier_activation=None)
    sliding, images = cf.dense_to_conv(model), pixels(2, size, size, 3)
    np.testing.assert_allclose(infer(sliding, images), infer(model, images), rtol=1e-3, atol=1e-5)
    assert infer(sliding, pixels(2, size + 70, size + 33, 3)).shape == (2, 4)
    with pytest.raises(cf.UsageError, match="cannot take images"):
        cf.dense_to_conv(model, (size - 33, size, 3))


def test_dense_to_conv_averages_the_scores_of_every_window():
    stack = [keras.layers.Flatten(), keras.layers.Dense(5, "relu"), keras.layers.Dense(3)]
    model, images = keras.Sequential([keras.Input((2, 3, 2)), *stack]), pixels(2, 4, 4, 2) / 255
    windows = [infer(model, images[:, y : y + 2, x : x + 3]) for y in range(3) for x in range(2)]
    found = infer(cf.dense_to_conv(model), images)
    np.testing.assert_allclose(found, np.mean(windows, axis=0), atol=1e-6)
