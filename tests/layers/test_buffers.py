"""TensorFlow's allocator, on a processor where it leaves oneDNN off."""

import os
import platform

import pytest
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
cf.applications.SqueezeNet(input_shape=(64, 64, 3), classes=2)
assert not [name for name in os.environ if "BFC" in name]
maps = tf.ones((16, 1024, 1024))
maps + 1
before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
for _ in range(5):
    maps + 1
faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
assert faults < 100, faults  # Even in huge pages, new maps would take 160.
"""


@pytest.mark.skipif(platform.system() != "Linux", reason="counts Linux's page faults")
def test_after_building_a_model_freed_maps_are_reused():
    run_python("-c", LEFT_OFF)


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
