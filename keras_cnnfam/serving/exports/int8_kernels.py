"""A LiteRT file whose large kernels are in int8, and whose maps stay in float.

LiteRT then rounds each such layer's input as it runs, with a scale for each pixel of a dense
layer. One fixed scale for a whole map, as full int8 has, ruins networks whose channels differ
widely in size. The converter's own form of this also rounds depthwise and small kernels, which
hold few bytes and cause most of the error.
"""

from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from keras_cnnfam.serving.exports.litert_editing import floats_in, new_buffer, new_code, packed

_CONV, _DENSE = schema.BuiltinOperator.CONV_2D, schema.BuiltinOperator.FULLY_CONNECTED
_VERSIONS = {_CONV: 5, _DENSE: 12}  # the first that take a scale for each filter
_LEAST_WEIGHTS = 10_000


def with_int8_kernels(contents: bytes) -> bytes:
    """Return a float file with the large kernels of its convolutions and dense layers in int8."""
    model = schema.ModelT.InitFromPackedBuf(contents)
    kinds = [code.builtinCode for code in model.operatorCodes]
    codes = {kind: new_code(model, kind, version) for kind, version in _VERSIONS.items()}
    for graph in model.subgraphs:
        rounded: dict[tuple[int, int], int] = {}  # so that a shared kernel is stored once
        for operator in graph.operators:
            kind = kinds[operator.opcodeIndex]
            if kind not in _VERSIONS or not _is_worth_rounding(model, graph, operator):
                continue
            maps, kernel, *bias = operator.inputs
            if kind == _DENSE or _is_pointwise(graph.tensors[kernel], operator.builtinOptions):
                _make_dense(operator, keeps_axes=kind == _CONV)
                kind = _DENSE
            if (kernel, kind) not in rounded:
                rounded[kernel, kind] = len(graph.tensors)
                graph.tensors.append(_rounded(model, graph.tensors[kernel], kind))
            operator.opcodeIndex = codes[kind]
            operator.inputs = [maps, rounded[kernel, kind], *bias]
    _drop_unread_weights(model)
    return packed(model, len(contents))


def _is_worth_rounding(model: Any, graph: Any, operator: Any) -> bool:
    maps, kernel = (graph.tensors[index] for index in operator.inputs[:2])
    is_fixed = floats_in(model, kernel) is not None
    is_grouped = len(kernel.shape) == 4 and kernel.shape[-1] != maps.shape[-1]
    return is_fixed and not is_grouped and np.prod(kernel.shape) >= _LEAST_WEIGHTS


def _is_pointwise(kernel: Any, options: Any) -> bool:
    return (*kernel.shape[1:3], options.strideH, options.strideW) == (1, 1, 1, 1)


def _make_dense(operator: Any, keeps_axes: bool) -> None:
    options = schema.FullyConnectedOptionsT()
    options.fusedActivationFunction = operator.builtinOptions.fusedActivationFunction
    options.keepNumDims = keeps_axes or operator.builtinOptions.keepNumDims
    options.asymmetricQuantizeInputs = True
    operator.builtinOptions = options
    operator.builtinOptionsType = schema.BuiltinOptions.FullyConnectedOptions


def _rounded(model: Any, kernel: Any, kind: int) -> Any:
    """Return a kernel as a new tensor in int8, with a scale for each filter."""
    rows = model.buffers[kernel.buffer].data.view(np.float32).reshape(kernel.shape[0], -1)
    scales = np.maximum(np.abs(rows).max(axis=1), 1e-12) / 127
    tensor = schema.TensorT()
    tensor.name, tensor.type = kernel.name + b"_int8", schema.TensorType.INT8
    tensor.shape = np.array(rows.shape if kind == _DENSE else kernel.shape, np.int32)
    tensor.quantization = schema.QuantizationParametersT()
    tensor.quantization.scale = scales
    tensor.quantization.zeroPoint = np.zeros(len(scales), np.int64)
    tensor.buffer = new_buffer(model, np.round(rows / scales[:, None]).astype(np.int8))
    return tensor


def _drop_unread_weights(model: Any) -> None:
    kept = {entry.buffer for entry in model.metadata or ()}
    for graph in model.subgraphs:
        read = {*graph.outputs, *(index for each in graph.operators for index in each.inputs)}
        kept |= {graph.tensors[index].buffer for index in read if index >= 0}
    for number, buffer in enumerate(model.buffers):
        if number not in kept:
            buffer.data = None
