"""Each of a convolution's faster forms gives the stock layer's results."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from support import build, infer, pixels

import keras_cnnfam as cf
from keras_cnnfam._support import onednn
from keras_cnnfam.graph.folding import fold
from keras_cnnfam.graph.tracing import trace
from keras_cnnfam.layers import bfloat16_conv, cpu_conv, winograd


def graph_of(function, shape):
    return tf.function(function, autograph=False).get_concrete_function(tf.TensorSpec(shape)).graph


def uses_xla(model, shape):
    return "_XlaMustCompile" in str(graph_of(model, shape).as_graph_def())


@pytest.mark.parametrize(
    ("groups", "inputs", "outputs", "options"),
    [
        (32, 4, 4, {"padding": "same"}),
        (2, 48, 5, {"strides": 2}),
        (7, 5, 3, {"strides": (1, 2), "padding": "same"}),
        (6, 1, 2, {"dilation_rate": 2}),
    ],
)
def test_outputs_and_gradients_are_the_stock_layers(groups, inputs, outputs, options):
    images, results = tf.random.normal((2, 7, 8, groups * inputs)), []
    for layer_class in (keras.layers.Conv2D, cpu_conv.Conv2D):
        start = keras.initializers.HeNormal(seed=0)
        layer = layer_class(groups * outputs, 3, groups=groups, kernel_initializer=start, **options)
        with tf.GradientTape() as tape:
            tape.watch(images)
            made = layer(images)
            loss = tf.reduce_sum(tf.sin(made))
        results.append([made, *tape.gradient(loss, [images, layer.kernel, layer.bias])])
    for expected, found in zip(*results, strict=True):
        np.testing.assert_allclose(found, expected, atol=2e-4)


def test_a_resnext_avoids_xla_also_after_loading_and_folds(tmp_path):
    model, images = build("resnext"), pixels(2, 32, 32, 3)
    model.save(tmp_path / "m.keras")
    stock = keras.saving.load_model(tmp_path / "m.keras")
    np.testing.assert_allclose(infer(stock, images), infer(model, images), atol=1e-5)
    assert uses_xla(stock, images.shape)
    for ours in (model, cf.load(tmp_path / "m.keras")):
        assert not uses_xla(ours, images.shape)
        kept = [step.operation for step in fold(trace(ours)).steps]
        assert not any(isinstance(operation, keras.layers.Conv2D) for operation in kept)


def with_gradients(convolve, maps, kernel):
    with tf.GradientTape() as tape:
        tape.watch([maps, kernel])
        made = convolve(maps, kernel)
        loss = tf.reduce_sum(tf.sin(made))
    return [made, *tape.gradient(loss, [maps, kernel])]


def test_winograd_is_the_plain_convolution_at_any_shape(rng):
    specs = tf.TensorSpec((None, None, None, 5)), tf.TensorSpec((3, 3, 5, 7))
    ours = tf.function(lambda *x: with_gradients(winograd.convolve, *x), specs, autograph=False)
    for shape in [(2, 4, 4), (2, 1, 1), *rng.integers(2, 14, (10, 3))]:
        maps, kernel = rng.normal(size=(*shape, 5)), rng.normal(0, 0.2, (3, 3, 5, 7))
        exact = with_gradients(
            lambda *x: tf.nn.conv2d(*x, 1, "SAME"), tf.constant(maps), tf.constant(kernel)
        )
        for found, expected in zip(ours(np.float32(maps), np.float32(kernel)), exact, strict=True):
            np.testing.assert_allclose(found, expected, atol=2e-5 * np.abs(expected).max())
    made, _, of_kernel = ours(np.zeros((0, 5, 6, 5), "float32"), np.float32(kernel))
    assert made.shape == (0, 5, 6, 7) and not np.any(of_kernel)


@pytest.mark.parametrize(
    ("options", "is_used"),
    [
        ({}, True),
        ({"activation": "relu", "use_bias": False}, True),
        ({"dilation_rate": 2}, False),
        ({"strides": 2}, False),
        ({"padding": "valid"}, False),
    ],
)
def test_winograd_trains_and_predicts_but_is_never_exported(options, is_used):
    layer = cpu_conv.Conv2D(96, 3, **{"padding": "same", "bias_initializer": "ones"} | options)
    model, maps = keras.Sequential([keras.Input((18, 19, 96)), layer]), pixels(2, 18, 19, 96) / 255
    ways = {
        lambda x: model(x, training=True): is_used,
        fold(trace(model), for_cpu=True).run: is_used,
        model: False,
        fold(trace(model)).run: False,
    }
    for run, is_winograd in ways.items():
        kinds = {op.type for op in graph_of(run, maps.shape).get_operations()}
        assert ("Conv2D" not in kinds) == is_winograd
        np.testing.assert_allclose(run(tf.constant(maps)), model(maps), atol=5e-5)


@pytest.mark.parametrize("sides", [(1, 1), (1, 2), (2, 1), (2, 2), (2, 3)])
@pytest.mark.parametrize(("policy", "tolerance"), [("float32", 1e-5), ("mixed_bfloat16", 0.05)])
def test_a_tiny_map_trains_without_a_convolution(sides, policy, tolerance, rng):
    layer = cpu_conv.Conv2D(7, 3, padding="same", bias_initializer="ones", dtype=policy)
    maps = tf.constant(rng.normal(size=(3, *sides, 5)), "float32")
    layer.build(maps.shape)
    found, expected = (
        with_gradients(lambda x, _, mode=mode: layer(x, training=mode), maps, layer.kernel.value)
        for mode in (True, False)
    )
    for ours, stock in zip(found, expected, strict=True):
        np.testing.assert_allclose(np.float32(ours), np.float32(stock), tolerance, tolerance)
    graph = graph_of(lambda x: layer(x, training=True), (None, *sides, 5))
    assert ("Conv2D" in {op.type for op in graph.get_operations()}) == (max(sides) > 2)


@pytest.mark.parametrize("padding", ["same", "valid"])
@pytest.mark.parametrize(
    ("size", "strides"), [((3, 3), (1, 1)), ((3, 2), (2, 3)), ((1, 1), (2, 2))]
)
def test_a_gradient_along_the_batch_is_the_plain_one(size, strides, padding, rng):
    def plain(maps, kernel):
        return with_gradients(lambda *x: tf.nn.conv2d(*x, strides, padding.upper()), maps, kernel)

    def ours(maps, kernel):
        return with_gradients(
            lambda *x: bfloat16_conv.convolve_short_rows(*x, strides, padding), maps, kernel
        )

    kernel = tf.constant(rng.normal(0, 0.2, (*size, 16, 7)), "float32")
    specs = tf.TensorSpec((None, None, None, 16)), tf.TensorSpec(kernel.shape)
    traced = tf.function(ours, specs, autograph=False)
    for shape in [(0, 4, 4), *rng.integers(3, 9, (4, 3))]:
        maps = tf.constant(rng.normal(size=(*shape, 16)), "float32")
        for found, expected in zip(traced(maps, kernel), plain(maps, kernel), strict=True):
            np.testing.assert_allclose(found, expected, atol=2e-4)


def assert_trains_as_the_stock_layer(layer, maps):
    layer.build(maps.shape)
    stock = getattr(keras.layers, type(layer).__name__).from_config(layer.get_config())
    stock.build(maps.shape)
    stock.set_weights(layer.get_weights())
    found, expected = (
        with_gradients(lambda x, _, each=each: each(x, training=True), maps, each.kernel.value)
        for each in (layer, stock)
    )
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert np.linalg.norm(np.float32(ours - theirs)) < 0.05 * np.linalg.norm(np.float32(theirs))


PLAIN = {"Conv2D"}
ALONG_THE_BATCH = BY_PATCHES = {"Conv2D", "IdentityN"}


@pytest.mark.parametrize(
    ("has_amx", "size", "strides", "shape", "form"),
    [
        (True, 1, 1, (2, 4, 5, 64), {"MatMul"}),
        (True, 3, 2, (16, 4, 5, 64), ALONG_THE_BATCH),
        (True, 3, 1, (2, 4, 5, 64), PLAIN),
        (True, 1, 2, (2, 4, 5, 64), PLAIN),
        (False, 3, 1, (17, 3, 14, 128), BY_PATCHES),
        (False, 3, 1, (16, 3, 15, 128), PLAIN),
        (False, 3, 1, (16, 3, 3, 64), PLAIN),
        (False, 1, 1, (16, 3, 3, 128), {"MatMul"}),
        (False, 1, 1, (2, 3, 29, 128), PLAIN),
        (False, 1, 1, (16, 3, 3, 64), PLAIN),
        (False, 1, 2, (16, 4, 3, 128), PLAIN),
        (False, 1, 2, (3, 4, 6, 128), {"MatMul"}),
    ],
)
def test_the_forms_for_bfloat16_are_used_in_training_alone(
    has_amx, size, strides, shape, form, monkeypatch, rng
):
    def form_of(training):
        graph = graph_of(lambda x: layer(x, training=training), shape)
        return {op.type for op in graph.get_operations()} & {"MatMul", "Conv2D", "IdentityN"}

    options = {"bias_initializer": "ones", "dtype": "mixed_bfloat16"}
    layer = cpu_conv.Conv2D(128, size, strides, "valid" if has_amx else "same", **options)
    monkeypatch.setattr(onednn, "has_amx", lambda: has_amx)
    monkeypatch.setattr(onednn, "has_fast_bfloat16", lambda: True)
    assert_trains_as_the_stock_layer(layer, tf.constant(rng.normal(size=shape), "float32"))
    assert (form_of(True), form_of(False)) == (form, PLAIN)
    monkeypatch.setattr(onednn, "has_fast_bfloat16", lambda: False)
    assert form_of(True) == PLAIN


@pytest.mark.parametrize("shape", [(0, 2, 4, 3), (1, 2, 2, 1), (3, 6, 4, 5)])
def test_halving_keeps_every_other_pixel(shape, rng):
    maps = rng.normal(size=shape).astype("float32")
    halved = tf.function(bfloat16_conv.halved, [tf.TensorSpec((None, *shape[1:]))])
    np.testing.assert_array_equal(halved(maps), maps[:, ::2, ::2])


@pytest.mark.parametrize("shape", [(2, 3, 5, 6), (None, 3, 5, 6), (None, None, None, 6)])
def test_a_1x1_kernel_trains_as_a_product_in_float32(shape, rng):
    layer = cpu_conv.Conv2D(4, 1, activation="tanh", bias_initializer="ones")
    assert_trains_as_the_stock_layer(layer, tf.constant(rng.normal(size=(2, 3, 5, 6)), "float32"))
    graph = graph_of(lambda x: layer(x, training=True), shape)
    assert {op.type for op in graph.get_operations()} & {"MatMul", "Conv2D"} == {"MatMul"}
    assert tuple(graph.outputs[0].shape) == (*shape[:3], 4)


@pytest.mark.parametrize("sides", [(2, 3), (2, 7), (3, 3), (7, 4)])
def test_flat_maps_train_as_with_the_stock_layer_in_bfloat16(sides, rng):
    layer = cpu_conv.Conv2D(128, 3, padding="same", dtype="mixed_bfloat16")
    assert_trains_as_the_stock_layer(
        layer, tf.constant(rng.normal(size=(16, *sides, 128)), "float32")
    )


@pytest.mark.parametrize("has_amx", [False, True])
@pytest.mark.parametrize("sides", [(2, 5), (5, 1), (None, 5), (5, None)])
def test_a_map_that_may_be_smaller_than_the_kernel_is_convolved_plainly(
    has_amx, sides, monkeypatch
):
    monkeypatch.setattr(onednn, "has_amx", lambda: has_amx)
    monkeypatch.setattr(onednn, "has_fast_bfloat16", lambda: True)
    layer = cpu_conv.Conv2D(128, 3, 2, "same", dtype="mixed_bfloat16")
    layer.build(shape := (None, *sides, 128))
    operations = graph_of(lambda x: layer(x, training=True), shape).get_operations()
    assert {op.type for op in operations} & ALONG_THE_BATCH == PLAIN


@pytest.mark.parametrize("height", [1, 4])
def test_striding_over_one_column_in_bfloat16_has_the_gradients_of_float32(height, rng):
    maps = tf.constant(rng.normal(size=(17, height, 1, 32)), "float32")
    layer = cpu_conv.Conv2D(32, 3, 2, "same", use_bias=False, dtype="mixed_bfloat16")
    layer.build(maps.shape)
    kernel = layer.kernel.value
    found = with_gradients(lambda x, _: layer(x, training=True), maps, kernel)
    expected = with_gradients(lambda *x: tf.nn.conv2d(*x, 2, "SAME"), maps, kernel)
    for ours, exact in zip(found, expected, strict=True):
        assert np.linalg.norm(np.float32(ours) - exact) < 0.05 * np.linalg.norm(exact)


@pytest.mark.parametrize(
    ("size", "strides", "dtype"), [(3, 1, tf.bfloat16), (3, 2, tf.float32), (5, 1, tf.float32)]
)
def test_a_depthwise_layer_leaves_bfloat16_where_that_is_slow(size, strides, dtype, rng):
    options = {"depth_multiplier": 2, "bias_initializer": "ones", "dtype": "mixed_bfloat16"}
    layer = cpu_conv.DepthwiseConv2D(size, strides, "same", **options)
    maps = tf.constant(rng.normal(size=(2, 7, 8, 5)), "float32")
    assert_trains_as_the_stock_layer(layer, maps)
    operations = graph_of(layer, maps.shape).get_operations()
    assert [x.outputs[0].dtype for x in operations if x.type == "DepthwiseConv2dNative"] == [dtype]


@pytest.mark.parametrize(("channels", "strides"), [(1, (1, 2)), (8, (2, 2)), (15, (3, 2))])
def test_a_narrow_strided_1x1_kernel_has_the_right_gradient(channels, strides, rng):
    layer = cpu_conv.Conv2D(4, 1, strides, "same", use_bias=False)
    maps = rng.normal(size=(8, 31, 32, channels)).astype("float32")
    layer.build(maps.shape)
    kept = maps[:, :: strides[0], :: strides[1]]
    found = with_gradients(lambda x, _: layer(x), tf.constant(maps), layer.kernel.value)
    expected = kept @ layer.kernel.numpy()[0, 0]
    np.testing.assert_allclose(found[0], expected, atol=1e-5)
    of_kernel = np.einsum("nhwc,nhwf->cf", kept, np.cos(expected))
    np.testing.assert_allclose(found[2][0, 0], of_kernel, atol=2e-3)
    # Which holds also where oneDNN is off, and nothing would crash.
    (conv,) = [x for x in graph_of(layer, maps.shape).get_operations() if x.type == "Conv2D"]
    assert conv.get_attr("strides") == [1, 1, 1, 1]
