"""Changing a LiteRT file's graph, as the objects of its schema. It needs no TensorFlow."""

from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema


def packed(model: Any, likely_bytes: int) -> bytes:
    builder = flatbuffers.Builder(likely_bytes)
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def new_code(model: Any, kind: int, version: int) -> int:
    code = schema.OperatorCodeT()
    code.builtinCode = code.deprecatedBuiltinCode = kind
    code.version = version
    model.operatorCodes.append(code)
    return len(model.operatorCodes) - 1


def new_buffer(model: Any, values: np.ndarray) -> int:
    buffer = schema.BufferT()
    buffer.data = np.ascontiguousarray(values).ravel().view(np.uint8)
    model.buffers.append(buffer)
    return len(model.buffers) - 1


def floats_in(model: Any, tensor: Any) -> np.ndarray | None:
    """Return a tensor's values, if they are fixed and in float32."""
    data = model.buffers[tensor.buffer].data
    if data is None or tensor.type != schema.TensorType.FLOAT32:
        return None
    return data.view(np.float32).reshape(tensor.shape)
