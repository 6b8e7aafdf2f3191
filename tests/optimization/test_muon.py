import keras
import numpy as np
import pytest

import keras_cnnfam as cf
from keras_cnnfam.optimization.muon import orthogonalized
from keras_cnnfam.training import Muon


@pytest.mark.parametrize("shape", [(27, 16), (8, 40), (9, 1)])
def test_a_direction_keeps_its_singular_vectors_and_loses_its_values(shape, rng):
    matrix = (rng.normal(size=shape) * rng.uniform(1, 10, shape[1])).astype("float32")
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    values = left.T @ np.asarray(orthogonalized(matrix)) @ right.T
    np.testing.assert_allclose(values, np.diag(np.diag(values)), atol=1e-3)
    assert 0.65 < np.diag(values).min() <= np.diag(values).max() < 1.25


@pytest.mark.parametrize("scale", [1, 30])
def test_a_kernel_moves_by_a_share_of_its_size_and_does_not_grow(scale, rng):
    start, gradient = rng.normal(size=(2, 3, 3, 4, 8)).astype("float32")
    kernel, bias = keras.Variable(scale * start), keras.Variable([1.0, 1.0])
    Muon(0.01).apply([gradient, keras.ops.array([50.0, -0.1])], [kernel, bias])
    size, step = scale * np.linalg.norm(start), kernel.numpy() - scale * start
    assert np.linalg.norm(step) == pytest.approx(0.01 * size, rel=0.02)
    assert (step * gradient).sum() < 0
    assert np.linalg.norm(kernel.numpy()) <= size * (1 + 1e-6)
    np.testing.assert_allclose(bias.numpy() - 1, [-0.19 * 0.0025, 0.19 * 0.0025], rtol=1e-3)


def test_a_zero_kernel_starts_to_move_and_a_zero_gradient_moves_nothing():
    zero, still = keras.Variable(np.zeros((4, 2), "float32")), keras.Variable(np.eye(2, dtype="f"))
    Muon(0.1).apply([keras.ops.ones((4, 2)), keras.ops.zeros((2, 2))], [zero, still])
    assert np.linalg.norm(zero.numpy()) == pytest.approx(0.1 * 2)
    np.testing.assert_array_equal(still.numpy(), np.eye(2))


def test_a_mirrored_fit_equals_one_devices_and_reloads(mirrored, rng, tmp_path):
    x, y = rng.normal(size=(2, 16, 3)).astype("float32")

    def fit():
        keras.utils.set_random_seed(0)
        model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(3)])
        model.compile(Muon(0.05, 0.8, global_clipnorm=0.1), "mse")
        model.fit(x, y, batch_size=8, shuffle=False, verbose=0)
        return model

    with mirrored.scope():
        spread = fit()
    fit().save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    assert (loaded.optimizer.momentum, loaded.optimizer.iterations.numpy()) == (0.8, 2)
    for found, expected in zip(spread.get_weights(), loaded.get_weights(), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_recipe_with_muon_refuses_weight_decay():
    with pytest.raises(cf.UsageError, match="weight_decay=0"):
        cf.get_recipe("resnet20_cifar10", {"optimizer.name": "muon"})
