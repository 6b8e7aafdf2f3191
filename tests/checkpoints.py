"""Made-up checkpoints in PyTorch's layout, for tests that need neither it nor a download."""

import hashlib
from dataclasses import replace

import numpy as np
import safetensors.numpy
from support import calibrate, pixels

import keras_cnnfam as cf
from keras_cnnfam.zoo.catalogue import records
from keras_cnnfam.zoo.naming import NAMINGS
from keras_cnnfam.zoo.peers import PEERS

ROLES = {"kernel": "weight", "gamma": "weight", "beta": "bias", "bias": "bias"}
ROLES |= {"moving_mean": "running_mean", "moving_variance": "running_var"}


def made_up_arrays(peer_name, **arguments):
    """A random model of any image size that gives logits, and its arrays as the peer has them."""
    peer = PEERS[peer_name]
    mean, std = peer.statistics
    options = {"input_shape": (None, None, 3), "classifier_activation": None, **peer.graph}
    model = cf.create_model(peer.model, mean=mean, std=std, **options, **arguments)
    calibrate(model, pixels(4, 64, 64, 3))
    layers = [layer for layer in model.layers if layer.weights]
    names, arrays = NAMINGS[peer.naming]([layer.name for layer in layers]), {}
    for name, layer in zip(names, layers, strict=True):
        for weight in layer.weights:
            array = weight.numpy()
            array = array.transpose(3, 2, 0, 1) if array.ndim == 4 else array.T
            arrays[f"{name}.{ROLES[weight.name]}"] = np.ascontiguousarray(array)
    return model, arrays


def made_up_checkpoint(peer_name, path):
    model, arrays = made_up_arrays(peer_name)
    safetensors.numpy.save_file(arrays, path)
    return model


def publish(monkeypatch, name, path, **changes):
    """Make the catalogue's record `name` describe the file at `path`."""
    checksum = f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}"
    record = replace(records()[name], **({"checksum": checksum} | changes))
    monkeypatch.setitem(records(), name, record)
    return record
