"""TensorFlow's allocator, on a processor where it leaves oneDNN off."""

import os
import platform
from unittest import mock

import pytest
from packaging.version import Version
from support import run_python

from keras_cnnfam._support import buffers, onednn

LEFT_OFF = """
import os, resource
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
import tensorflow as tf
del os.environ["TF_ENABLE_ONEDNN_OPTS"]
import keras_cnnfam as cf
from keras_cnnfam._support import onednn
onednn.cpu_flags = lambda: frozenset(["avx2"])
{}
assert not [name for name in os.environ if "BFC" in name]
maps = tf.ones((12, 1024, 1024))
for _ in range(10):
    maps + 1
before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
for _ in range(10):
    maps + 1
faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
assert faults < 200, faults  # Even in huge pages, new maps would take 240.
"""
MODEL_FIRST = "cf.applications.SqueezeNet(input_shape=(64, 64, 3), classes=2)"
TENSOR_FIRST = """
maps, layer = tf.ones((2, 4, 4, 4)), cf.layers.BatchNormalization()
tf.function(lambda x: layer(x, training=True))(maps)
"""
needs_new_glibc = pytest.mark.skipif(
    Version(platform.libc_ver()[1] or "0") < Version("2.35"), reason="needs glibc's malloc"
)


@needs_new_glibc
@pytest.mark.parametrize("start", [MODEL_FIRST, TENSOR_FIRST], ids=["model first", "tensor first"])
def test_freed_maps_are_reused(start):
    run_python("-c", LEFT_OFF.format(start))


@pytest.mark.parametrize(
    ("name", "value"),
    [("TF_CPU_ALLOCATOR_USE_BFC", "false"), ("CNNFAM_STOCK", "1"), ("TF_ENABLE_ONEDNN_OPTS", "0")],
)
def test_a_users_choice_stands(name, value, monkeypatch):
    monkeypatch.setattr(onednn, "cpu_flags", lambda: frozenset(["avx2"]))
    monkeypatch.delenv(onednn.VARIABLE, raising=False)
    monkeypatch.setenv(name, value)
    before = dict(os.environ)
    with buffers.reusing_buffers():
        assert os.environ == before


@pytest.mark.parametrize("name", ["MALLOC_TOP_PAD_", "GLIBC_TUNABLES", "TF_CPU_ALLOCATOR_USE_BFC"])
def test_a_users_malloc_is_left_alone(name, monkeypatch):
    monkeypatch.setenv(name, "0")
    with mock.patch("ctypes.CDLL") as library:
        buffers.keep_freed_maps.__wrapped__()
    library.assert_not_called()
