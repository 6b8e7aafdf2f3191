"""GELU inside the matrix product before it, for answers that need no gradient, on TensorFlow.

oneDNN adds the bias and applies GELU while each block of the product is still in the cache. But
TensorFlow asks for that only where the three ops are neighbours, and on a map a dense layer puts a
reshape between them. So the ops are added to the graph again, with that reshape last.
"""

import tensorflow as tf


def after_dense(maps: tf.Tensor) -> tf.Tensor | None:
    """Return the GELU of a dense layer's traced output, or None for any other tensor."""
    if not tf.is_symbolic_tensor(maps) or maps.op.type != "BiasAdd":
        return None
    product, bias = maps.op.inputs
    if product.op.type != "Reshape" or product.op.inputs[0].op.type != "MatMul":
        return None
    rows, shape = product.op.inputs
    return tf.ensure_shape(tf.reshape(tf.nn.gelu(tf.nn.bias_add(rows, bias)), shape), maps.shape)
