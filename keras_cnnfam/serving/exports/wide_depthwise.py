"""A LiteRT file's 7x7 depthwise convolutions, each as the sum of three smaller ones.

LiteRT's fast kernels hold up to 25 taps, and it takes ten times as long over more. So a kernel is
cut into its middle 5x5, its top and bottom rows, and the rest of its sides. Dilation puts the last
two in their places.
"""

import copy
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from keras_cnnfam.serving.exports.litert_editing import floats_in, new_buffer, new_code, packed

_DEPTHWISE = schema.BuiltinOperator.DEPTHWISE_CONV_2D
_SIDE, _DILATED_VERSION = 7, 2
_MIDDLE, _ENDS, _ALL = slice(1, 6), slice(0, 7, 6), slice(0, 7)
_PARTS = ((_MIDDLE, _MIDDLE), (_ENDS, _ALL), (_MIDDLE, _ENDS))  # rows and columns


def with_split_depthwise(contents: bytes) -> bytes:
    model = schema.ModelT.InitFromPackedBuf(contents)
    graph = model.subgraphs[0]
    wide = {id(each) for each in graph.operators if _is_wide(model, graph, each)}
    if not wide:
        return contents
    codes = (
        new_code(model, _DEPTHWISE, _DILATED_VERSION),
        new_code(model, schema.BuiltinOperator.ADD, 1),
    )
    operators = []
    for each in graph.operators:
        operators += _in_parts(model, graph, each, *codes) if id(each) in wide else [each]
    graph.operators = operators
    return packed(model, len(contents))


def _is_wide(model: Any, graph: Any, operator: Any) -> bool:
    if model.operatorCodes[operator.opcodeIndex].builtinCode != _DEPTHWISE:
        return False
    kernel, options = floats_in(model, graph.tensors[operator.inputs[1]]), operator.builtinOptions
    steps = {options.strideH, options.strideW, options.dilationHFactor, options.dilationWFactor}
    is_plain = steps == {1} and options.padding == schema.Padding.SAME
    return is_plain and kernel is not None and kernel.shape[1:3] == (_SIDE, _SIDE)


def _in_parts(model: Any, graph: Any, whole: Any, depthwise: int, add: int) -> list[Any]:
    """Return the three convolutions and the two sums that take one convolution's place."""
    maps, kernel, bias = whole.inputs
    weights: Any = floats_in(model, graph.tensors[kernel])

    def new_tensor(like: int, values: np.ndarray | None = None) -> int:
        tensor = copy.copy(graph.tensors[like])
        tensor.name += b"_%d" % len(graph.tensors)
        if values is not None:
            tensor.shape, tensor.buffer = list(values.shape), new_buffer(model, values)
        graph.tensors.append(tensor)
        return len(graph.tensors) - 1

    no_bias = new_tensor(bias, np.zeros(weights.shape[-1], np.float32))
    parts = []
    for (rows, columns), own_bias in zip(_PARTS, (bias, no_bias, no_bias), strict=True):
        part = copy.deepcopy(whole)
        part.opcodeIndex = depthwise
        part.inputs = [maps, new_tensor(kernel, weights[:, rows, columns]), own_bias]
        part.outputs = [new_tensor(whole.outputs[0])]
        options = part.builtinOptions
        options.dilationHFactor, options.dilationWFactor = rows.step or 1, columns.step or 1
        options.fusedActivationFunction = schema.ActivationFunctionType.NONE
        parts.append(part)
    rim = _sum(add, parts[1], parts[2], new_tensor(whole.outputs[0]))
    total = _sum(add, parts[0], rim, whole.outputs[0])
    total.builtinOptions.fusedActivationFunction = whole.builtinOptions.fusedActivationFunction
    return [*parts, rim, total]


def _sum(code: int, first: Any, second: Any, output: int) -> Any:
    operator = schema.OperatorT()
    operator.opcodeIndex = code
    operator.inputs, operator.outputs = [first.outputs[0], second.outputs[0]], [output]
    operator.builtinOptionsType = schema.BuiltinOptions.AddOptions
    operator.builtinOptions = schema.AddOptionsT()
    return operator
