"""`import_weights` and the files that it reads. `test_peers.py` checks the results."""

import contextlib
import os
import pickle
import random

import keras
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from checkpoints import made_up_arrays
from support import ROOT, infer, pixels

import keras_cnnfam as cf
from keras_cnnfam.zoo.torch_files import read_torch_file

PEER = "torchvision/squeezenet1_1"
# From `torch.save`, in both of its formats: see the folder's README.
TORCH_FILES = [ROOT / "tests/torch_files" / name for name in ("zip.pth", "legacy.pth")]


@pytest.fixture(scope="module")
def made_up():
    return made_up_arrays(PEER, classes=7)


def test_order_wrappers_and_counters_do_not_matter(made_up):
    model, arrays = made_up
    wrapped = {f"module.{name}": arrays[name] for name in sorted(arrays, reverse=True)}
    checkpoint = {"epoch": 3, "state_dict": wrapped | {"module.bn.num_batches_tracked": 9}}
    imported = cf.import_weights(PEER, checkpoint, (40, 41, 3), classifier_activation=None)
    images = pixels(2, 40, 41, 3)
    np.testing.assert_allclose(infer(imported, images), infer(model, images), rtol=1e-5)


@pytest.mark.parametrize("dtype", ["float32", "float16", ml_dtypes.bfloat16])
def test_safetensors_files_of_any_precision(dtype, made_up, tmp_path):
    arrays = {name: array.astype(dtype) for name, array in made_up[1].items()}
    safetensors.numpy.save_file(arrays, tmp_path / "m.safetensors")
    kernel = cf.import_weights(PEER, tmp_path / "m.safetensors").get_layer("conv1_conv").kernel
    np.testing.assert_allclose(kernel, made_up[0].get_layer("conv1_conv").kernel, atol=2e-3)
    (tmp_path / "cut.safetensors").write_bytes((tmp_path / "m.safetensors").read_bytes()[:-9])
    with pytest.raises(cf.UsageError, match=r"cut\.safetensors: it is truncated"):
        cf.import_weights(PEER, tmp_path / "cut.safetensors")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"features.3.squeeze.bias": None}, r"Missing: 'features.3.squeeze.bias'\.$"),
        ({"features.99.weight": np.ones(1)}, r"1_1. Extra: 'features.99.weight'\.$"),
        ({"features.0.bias": np.ones(5)}, r"Misshapen: 'features.0.bias' is \(5,\), not \(64,\)"),
        ({"features.0.bias": np.full(64, np.nan)}, "'features.0.bias' has NaN"),
        ({"features.0.bias": "text"}, "'features.0.bias' is not an array"),
    ],
)
def test_a_wrong_array_is_named(changes, message, made_up):
    arrays = {name: array for name, array in (made_up[1] | changes).items() if array is not None}
    with pytest.raises(cf.UsageError, match=message):
        cf.import_weights(PEER, arrays)


def test_other_mistakes(made_up):
    with pytest.raises(cf.UsageError, match="Did you mean 'torchvision/resnet50'"):
        cf.import_weights("torchvision/resnet5", made_up[1])
    with pytest.raises(cf.UsageError, match="no names to match"):
        cf.import_weights(PEER, list(made_up[1].values()))


def test_a_keras_model_of_another_width_without_a_top():
    peer = keras.applications.MobileNet((64, 64, 3), 0.25, include_top=False, weights=None)
    expected = peer.get_layer("conv_pw_13").kernel
    model = cf.import_weights("keras/MobileNet", peer, include_top=False)
    np.testing.assert_array_equal(model.get_layer("block13_pointwise_conv").kernel, expected)


@pytest.mark.parametrize("path", TORCH_FILES, ids=lambda path: path.stem)
def test_torch_files_are_read_without_torch(path):
    grid = np.arange(12).reshape(3, 4)
    arrays = read_torch_file(path)
    expected = {"grid": grid, "turned": grid.T, "part": grid[1:, 2], "half": grid, "count": 7}
    assert arrays.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_array_equal(arrays[name].astype(float), values)


def test_a_damaged_torch_file_is_read_or_refused_cleanly(tmp_path):
    draw, path, read = random.Random(0), tmp_path / "m.pth", 0
    for _ in range(400):
        content = bytearray(draw.choice(TORCH_FILES).read_bytes())
        content[draw.randrange(len(content))] = draw.randrange(256)
        path.write_bytes(content[: draw.choice([None, draw.randrange(len(content))])])
        with contextlib.suppress(ValueError, OSError):
            read += bool(read_torch_file(path))
    assert 0 < read < 200


def test_a_pickle_cannot_run_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "m.pth").write_bytes(pickle.dumps(MakesAFolder()))
    with pytest.raises(cf.UsageError, match="mkdir, and only tensors are read"):
        cf.import_weights(PEER, tmp_path / "m.pth")
    assert not (tmp_path / "ran").exists()
