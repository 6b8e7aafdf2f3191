import gc
import os
import sys
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf
from support import fashion

from keras_cnnfam.serving.networks import converted

# Must come before TensorFlow's first op.
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
STARTING_ENVIRONMENT = dict(os.environ)
# Building graphs makes so many objects that Python would keep stopping to look for garbage.
gc.freeze()
gc.set_threshold(20_000)


def pytest_fixture_setup(fixturedef):
    """A module's fixtures are made before `seeded` runs, and would differ from run to run."""
    if fixturedef.scope != "function":
        keras.utils.set_random_seed(0)


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)


@pytest.fixture(autouse=True)
def own_environment():
    """A command turns oneDNN on by a variable. A later test's subprocess would round otherwise."""
    with mock.patch.dict(os.environ, STARTING_ENVIRONMENT, clear=True):
        yield


@pytest.fixture(autouse=True)
def collected(request):
    """Graphs of the large networks lie in reference cycles, and would add up to tens of GB."""
    yield
    if request.node.get_closest_marker("slow"):
        gc.collect()


@pytest.fixture(autouse=True)
def own_conversions(request, tmp_path_factory, monkeypatch):
    """Converting takes seconds, so a quick test stays on Keras unless it is marked `converts`."""
    monkeypatch.setattr(converted, "folder", lambda: tmp_path_factory.getbasetemp() / "converted")
    if not any(map(request.node.get_closest_marker, ("slow", "converts"))):
        monkeypatch.setattr(converted, "_convert", lambda *_: None)


@pytest.fixture(scope="module")
def without_exports():
    """For tests that never open a run's SavedModel, which takes a third of a tiny run's time."""
    with mock.patch("keras_cnnfam.training.run.Run._export"):
        yield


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


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """Makes the URL that it returns stand for `tmp_path`, where `epath` calls TensorFlow."""

    def localized(function):
        def call(*arguments, **options):
            local = [str(x).replace("gs://b", str(tmp_path)) for x in arguments[:2]]
            assert not any("://" in each for each in local)
            return function(*local, *arguments[2:], **options)

        return call

    names = "GFile copy exists glob isdir listdir makedirs mkdir remove rename rmtree stat walk"
    for name in names.split():
        monkeypatch.setattr(tf.io.gfile, name, localized(getattr(tf.io.gfile, name)))
    monkeypatch.delenv("EPATH_USE_TF", raising=False)
    monkeypatch.setitem(sys.modules, "google.cloud", None)  # or `epath` would ask about the bucket
    return "gs://b"
