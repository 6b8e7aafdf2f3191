"""An ONNX file. Needs the `onnx` extra."""

import json
import logging
import textwrap
from pathlib import Path
from typing import Any

from keras_cnnfam._support.errors import ExportFailed, UsageError, needs_extra
from keras_cnnfam.formats.familiar import NOVELTY
from keras_cnnfam.formats.runners import onnx_runner
from keras_cnnfam.tasks.served import Served

_OPSET = 17

# tf2onnx logs an error for each such op, and we then write them ourselves.
logging.getLogger("tf2onnx.tfonnx").addFilter(lambda record: "Erfc" not in record.getMessage())


def write(served: Served, path: Path) -> float:
    """Write an ONNX file, run it, and return its largest difference from the model."""
    try:
        import onnx
        import tf2onnx
    except ImportError as error:
        raise needs_extra("ONNX", "onnx", error) from error

    forward = served.portable(served.shape)
    metadata = {"card": served.card_json}
    if served.task.class_names:
        metadata["class_names"] = json.dumps(served.task.class_names)
    try:
        converted, _ = tf2onnx.convert.from_function(forward, forward.input_signature, opset=_OPSET)
        _embed_captured_constants(converted.graph, forward.get_concrete_function())
        _spell_out_erfc(converted.graph)
        converted.graph.output.sort(key=lambda output: output.name == NOVELTY)
        onnx.helper.set_model_props(converted, metadata)
        onnx.checker.check_model(converted)
        onnx.save(converted, path)
        run, _ = onnx_runner(path)
    except (OSError, UsageError):
        raise
    except Exception as error:  # three libraries, with no common class
        cause = textwrap.shorten(str(error), 400)
        raise ExportFailed(f"The model does not convert to valid ONNX: {cause}") from error
    return served.check_portable(run)


def _embed_captured_constants(graph: Any, function: Any) -> None:
    """Store the captured tensors in the graph.

    tf2onnx makes inputs of the tensors that a layer holds, such as `Normalization`'s mean.
    """
    from onnx.numpy_helper import from_array

    names = (placeholder.name for placeholder in function.inputs[1:])
    captured = dict(zip(names, function.captured_inputs, strict=True))
    for entry in [each for each in graph.input if each.name in captured]:
        graph.initializer.append(from_array(captured[entry.name].numpy(), entry.name))
        graph.input.remove(entry)


def _spell_out_erfc(graph: Any) -> None:
    """Write TensorFlow's `erfc`, which its GELU uses and ONNX lacks, as `1 - erf`."""
    from onnx.helper import make_node

    for at, node in reversed(list(enumerate(graph.node))):
        if node.op_type == "Erfc":
            one, erf = f"{node.name}/one", f"{node.name}/erf"
            spelt = [
                make_node("Constant", [], [one], value_float=1.0),
                make_node("Erf", list(node.input), [erf]),
                make_node("Sub", [one, erf], list(node.output)),
            ]
            del graph.node[at]
            for each in reversed(spelt):
                graph.node.insert(at, each)
