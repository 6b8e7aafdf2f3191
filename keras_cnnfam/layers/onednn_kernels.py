"""oneDNN's kernels for our layers alone, where TensorFlow has left oneDNN off.

TensorFlow decides that once, on import, and for every op. But oneDNN's kernels are there all the
same, as twins of the stock ops that take the same inputs. So a function is traced as usual, and its
ops are then added to the graph again as their twins. Nothing reads the first ones, and they never
run.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from keras_cnnfam._support.buffers import keep_freed_maps

Tensors = Sequence[tf.Tensor]

_NATIVE = (
    *("Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter", "DepthwiseConv2dNative"),
    *("DepthwiseConv2dNativeBackpropInput", "DepthwiseConv2dNativeBackpropFilter"),
    *("FusedBatchNormV3", "FusedBatchNormGradV3"),
)
_TWINS = {name: f"_MklNative{name}" for name in _NATIVE}
_TWINS |= {name: f"_Mkl{name}" for name in ("MatMul", "BatchMatMulV2")}
_LABEL = {"_kernel": tf.compat.v1.AttrValue(s=b"MklNameChangeOp")}


def can_run() -> bool:
    """Return whether the code that is being traced can hold these kernels. XLA has its own."""
    is_traced = tf.inside_function() and not tf.executing_eagerly()
    return is_traced and tf.__internal__.get_enclosing_xla_context() is None and _are_built_in()


def run(function: Callable[..., Tensors], *inputs: Any) -> Tensors:
    """Return `function(*inputs)`, with oneDNN's kernels in it and in its gradients of any order."""
    keep_freed_maps()

    def backward(*tensors: tf.Tensor) -> Tensors:
        given, upstream = tensors[: len(inputs)], tensors[len(inputs) :]
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(given)
            outputs = list(function(*given))  # TensorFlow merges this with the forward pass.
        shaped = [tf.ensure_shape(x, y.shape) for x, y in zip(upstream, outputs, strict=True)]
        return tape.gradient(outputs, given, shaped, unconnected_gradients="zero")

    @tf.custom_gradient
    def forward(*given: tf.Tensor) -> Any:
        return _as_twins(function, given), lambda *upstream: run(backward, *given, *upstream)

    return forward(*map(tf.convert_to_tensor, inputs))


def convolve(convolution: Callable[[Any, Any], Any], maps: Any, kernel: Any) -> tf.Tensor:
    """Return `run`'s convolution, in which a lone image has a blank one beside it.

    Without AVX-512, oneDNN takes hundreds of times as long over one image as over two.
    """

    def listed(maps: tf.Tensor, kernel: tf.Tensor) -> Tensors:
        return [convolution(maps, kernel)]

    if (maps.shape[0] or 0) > 1:
        return run(listed, maps, kernel)[0]
    images = tf.shape(maps)[0]
    # Neither the pad nor the slice copies anything, unless it has something to change.
    padded = tf.pad(maps, [(0, tf.maximum(2 - images, 0)), (0, 0), (0, 0), (0, 0)])
    (outputs,) = run(listed, tf.ensure_shape(padded, (None, *maps.shape[1:])), kernel)
    kept = tf.slice(outputs, (0, 0, 0, 0), (images, -1, -1, -1))
    return tf.ensure_shape(kept, (maps.shape[0], *outputs.shape[1:]))


def _as_twins(function: Callable[..., Tensors], inputs: Tensors) -> Tensors:
    graph = tf.compat.v1.get_default_graph()
    outputs, copies = function(*inputs), {each.ref(): each for each in inputs}

    def copied(tensor: tf.Tensor) -> tf.Tensor:
        if tensor.ref() not in copies:
            operation = tensor.op
            sources = [copied(each) for each in operation.inputs]
            is_same = all(x is y for x, y in zip(sources, operation.inputs, strict=True))
            made = operation
            if not is_same or operation.type in _TWINS:
                made = _twin(graph, operation, sources)
            for old, new in zip(operation.outputs, made.outputs, strict=True):
                new.set_shape(old.shape)
                copies[old.ref()] = new
        return copies[tensor.ref()]

    return [copied(each) for each in outputs]


def _twin(graph: tf.Graph, operation: tf.Operation, inputs: Tensors) -> tf.Operation:
    kind, attributes = operation.type, dict(operation.node_def.attr)
    if kind in _TWINS and operation.outputs[0].dtype == tf.float32:
        kind, attributes = _TWINS[kind], attributes | _LABEL
    types = [each.dtype for each in operation.outputs]
    return graph.create_op(kind, inputs, types, name=operation.type, attrs=attributes)


@functools.cache
def _are_built_in() -> bool:
    """Return whether this TensorFlow has the twins. PyPI's has; one built from source may not."""

    @tf.function(autograph=False)
    def probe() -> Tensors:
        ones = tf.ones((2, 1, 1, 1))
        return _as_twins(lambda x: [tf.nn.conv2d(x, x[:1], 1, "VALID")], [ones])

    with tf.init_scope():
        try:
            probe()
        except (tf.errors.OpError, ValueError):
            return False
    return True
