"""The codec and the file of a compressed model."""

import hashlib
import json
import lzma
import struct
import time
import tracemalloc
from dataclasses import replace

import keras
import numpy as np
import pytest
from support import SHARED_DATA, build, infer, pixels, randomize_statistics

import keras_cnnfam as cf
from keras_cnnfam.experiments.compression.kernels import prune, share
from keras_cnnfam.formats import cnnz
from keras_cnnfam.formats.cnnz.codec import decode, encode


def random_array(rng):
    shape = tuple(rng.integers(1, 14, rng.integers(1, 5)))
    values = rng.normal(size=rng.choice([1, 2, 3, 17, 255, 256, 257, 5000])).astype("float32")
    is_kept = rng.random(shape) < rng.choice([0, 0.002, 0.05, 0.5, 1])
    return rng.choice(values, shape) * is_kept


def test_any_array_comes_back_whole_and_each_stage_can_only_shrink_it(rng):
    kinds = set()
    for _ in range(300):
        array, sizes = random_array(rng), {}
        for stages in ((False, False), (True, False), (False, True), (True, True)):
            layout, contents = encode(array, *stages)
            np.testing.assert_array_equal(decode(layout, contents), array, strict=True)
            assert layout.gap_bits <= 8 * stages[0] and layout.huffman <= stages[1]
            sizes[stages] = len(contents)
            kinds.add((bool(layout.codebook), bool(layout.gap_bits), layout.huffman))
        assert sizes[True, True] == min(sizes.values()) <= sizes[False, False] <= array.nbytes
    assert len(kinds) == 7  # all but Huffman codes with nothing to code


def test_huffman_codes_come_close_to_the_entropy(rng):
    chances = np.array([0.5, 0.25, 0.125, 0.0625, 0.0625])
    array = rng.choice(np.arange(1, 6, dtype="float32"), 100_000, p=chances)
    bits = 8 * len(encode(array)[1]) / array.size
    assert bits == pytest.approx(-(chances * np.log2(chances)).sum(), rel=0.05)


def test_altered_streams_give_the_declared_shape_or_an_error(rng):
    refused = 0
    for _ in range(500):
        layout, contents = encode(random_array(rng))
        altered = bytearray(contents)
        altered[rng.integers(len(altered))] ^= rng.integers(1, 256)
        field = rng.choice(["entries", "codebook", "gap_bits", "value_bytes"])
        if rng.random() < 0.3:
            layout = replace(layout, **{field: int(rng.choice([-1, 0, 1, 7, 2**40]))})
        try:
            assert decode(layout, bytes(altered)).shape == layout.shape
        except ValueError:
            refused += 1
    assert refused > 100


def test_pruning_takes_the_smallest_and_ignores_a_layers_scale(rng):
    for _ in range(30):
        kernels = {name: rng.normal(size=(rng.integers(5, 40), 8)) for name in "abc"}
        overall, own = rng.uniform(0.1, 0.9, 2)
        pruned = prune(kernels, {"*": overall, "c": own})
        zeros = {name: kernel == 0 for name, kernel in pruned.items()}
        assert zeros["c"].sum() == round(own * zeros["c"].size)
        both = np.concatenate([zeros["a"], zeros["b"]])
        assert both.sum() == round(overall * both.size)
        for name, kernel in kernels.items():
            assert np.abs(kernel[zeros[name]]).max(initial=0) < np.abs(kernel[~zeros[name]]).min()
        scaled = prune(kernels | {"a": 64 * kernels["a"]}, {"*": overall, "c": own})
        np.testing.assert_array_equal(scaled["b"], pruned["b"])


def test_shared_values_are_their_clusters_means(rng):
    for _ in range(30):
        kernel, bits = (
            rng.normal(size=500) * (rng.random(500) < rng.choice([0.5, 1])),
            rng.integers(2, 6),
        )
        shared = share(kernel, bits)
        assert len(np.unique(shared)) == 2**bits
        np.testing.assert_array_equal(shared == 0, kernel == 0)
        for value in np.unique(shared):
            assert kernel[shared == value].mean() == pytest.approx(value)


@pytest.fixture(scope="module")
def small():
    model = keras.Sequential(
        [keras.Input((4, 4, 3)), keras.layers.Flatten(), keras.layers.Dense(7)]
    )
    model = keras.Model(model.inputs[0], model.outputs[0])
    return cnnz.to_bytes(model, model.get_weights())


def test_nested_blocks_and_dropout_come_back(tmp_path):
    model = randomize_statistics(build("densenet", dropout=0.1, memory_efficient=True))
    (tmp_path / "renamed.bin").write_bytes(cnnz.to_bytes(model, model.get_weights()))
    images = pixels(2, 32, 32, 3)
    np.testing.assert_array_equal(
        infer(cf.load(tmp_path / "renamed.bin"), images), infer(model, images)
    )


def test_any_cut_or_altered_byte_is_refused(small, tmp_path, rng):
    for place in [*range(20), *rng.integers(len(small), size=100)]:
        altered = bytearray(small)
        altered[place] ^= rng.integers(1, 256)
        for contents in (small[:place], altered):
            (tmp_path / "m.cnnz").write_bytes(contents)
            with pytest.raises(cf.UsageError, match=r"not a whole|checksum|format version"):
                cf.load(tmp_path / "m.cnnz")


def with_header(contents, change):
    """With a checksum that matches."""
    (length,) = struct.unpack("<I", contents[12:16])
    packed = lzma.compress(change(lzma.decompress(contents[16 : 16 + length])), preset=0)
    body = contents[:12] + struct.pack("<I", len(packed)) + packed + contents[16 + length : -32]
    return body + hashlib.sha256(body).digest()


def with_a_vast_mean(text):
    header = json.loads(text)
    layer = keras.layers.Normalization((1, 2), mean=0.0, variance=1.0)
    model = keras.Sequential([keras.Input((123, 123, 1)), layer])
    described = json.dumps(keras.saving.serialize_keras_object(model)).replace(" 123,", " 1230000,")
    return json.dumps(header | {"model": json.loads(described)}).encode()


def as_a_lambda(text):
    header = json.loads(text)
    layer = keras.saving.serialize_keras_object(keras.layers.Lambda(lambda x: x))
    layers = header["model"]["config"]["layers"]
    layers[1] |= {"class_name": "Lambda", "config": layer["config"]}
    return json.dumps(header).encode()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace(b"[[7, 48]", b"[[7000000000, 48]"), "cannot hold"),
        (lambda text: text.replace(b'"units": 7', b'"units": 7000000000'), "more weights than"),
        (lambda text: text + b" " * 2**26, "header is incomplete, or past"),
        (lambda text: b"[" * 10**5, "Cannot load"),
        (with_a_vast_mean, "larger than any"),
        (as_a_lambda, "Lambda"),
    ],
)
def test_absurd_sizes_and_code_are_refused_quickly_in_little_memory(
    change, message, small, tmp_path
):
    (tmp_path / "m.cnnz").write_bytes(with_header(small, change))
    started = time.process_time()
    tracemalloc.start()
    with pytest.raises(cf.UsageError, match=message):
        cf.load(tmp_path / "m.cnnz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**8 and time.process_time() - started < 10


@pytest.mark.skipif(not SHARED_DATA.exists(), reason="needs the authors' file")
def test_the_authors_squeezenet_codes_smaller_without_loss(tmp_path):
    model = cf.create_model("squeezenet", weights=SHARED_DATA / "squeezenet_weights")
    (tmp_path / "model.cnnz").write_bytes(contents := cnnz.to_bytes(model, model.get_weights()))
    assert len(contents) < 675_763
    for found, expected in zip(cf.load(tmp_path).get_weights(), model.get_weights(), strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("share", [0, 0.5, 0.95])
def test_a_samples_arrangement_loses_nothing_and_is_near_the_best(share, rng, monkeypatch):
    array = np.round(rng.normal(size=(300, 200)) * 4) * (rng.random((300, 200)) >= share)
    best = len(encode(array)[1])
    monkeypatch.setattr("keras_cnnfam.formats.cnnz.codec._RUN_LENGTH", 512)
    layout, contents = encode(array)
    np.testing.assert_array_equal(decode(layout, contents), array)
    assert len(contents) <= 1.02 * best


def test_pruning_breaks_ties_to_reach_its_share():
    kernels = {name: np.ones((10, 10), "float32") for name in "abc"}
    assert sum(np.count_nonzero(x) for x in prune(kernels, {"*": 0.5 + 1 / 300}).values()) == 149
