import keras
import numpy as np
import pytest
import tensorflow as tf
from support import fashion

# Must come before TensorFlow's first op.
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def mirrored():
    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])


@pytest.fixture(scope="session")
def small_npz(tmp_path_factory):
    """100 training and 33 test images of Fashion-MNIST, at 14x14."""
    images, labels = fashion(133)
    images = images[:, ::2, ::2]
    path = tmp_path_factory.mktemp("data") / "small.npz"
    np.savez(
        path, x_train=images[:100], y_train=labels[:100], x_test=images[100:], y_test=labels[100:]
    )
    return path
