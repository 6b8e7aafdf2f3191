"""Running a LiteRT or ONNX file. It needs neither TensorFlow nor Keras.

Each function returns a runner, from float images to named answers, and the shape of an image.
"""

import os
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from keras_cnnfam._support.errors import UsageError, needs_extra
from keras_cnnfam._support.processors import usable_cores

Runner = Callable[[np.ndarray], dict[str, Any]]


def file_runner(path: Path) -> tuple[Runner, Any]:
    is_onnx = path.suffix.lower() == ".onnx"
    return onnx_runner(path) if is_onnx else litert_runner(path.read_bytes())


def litert_runner(contents: bytes) -> tuple[Runner, Any]:
    """An int8 file too takes and gives floats. A batch would be hardly faster than its images."""
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_content=contents, num_threads=usable_cores())
    signature = interpreter.get_signature_runner()
    entry, exits = signature.get_input_details()["images"], signature.get_output_details()
    del signature  # The interpreter refuses to run while anything else refers to it.
    interpreter.allocate_tensors()

    def run(images: np.ndarray) -> dict[str, Any]:
        if entry["dtype"] == np.uint8:
            images = np.clip(images, 0, 255).round()
        interpreter.set_tensor(entry["index"], np.asarray(images, entry["dtype"]))
        interpreter.invoke()
        found = {}
        for name, each in exits.items():
            values, (step, zero) = interpreter.get_tensor(each["index"]), each["quantization"]
            found[name] = step * (values - np.float32(zero)) if step else values
        return found

    return _in_turn(run), entry["shape"].tolist()[1:]


def bfloat16_runner(contents: bytes) -> tuple[Runner, Any]:
    """Run a LiteRT file by OpenVINO, since LiteRT itself has no bfloat16."""
    # OpenVINO reports its own import to Google Analytics, unless it cannot find this package.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    try:
        import openvino
    except ImportError as error:
        raise needs_extra("bfloat16", "bfloat16", error) from error
    core = openvino.Core()
    if "BF16" not in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        raise UsageError("This processor has no bfloat16. Use float32 or int8.")
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "model.tflite").write_bytes(contents)
        try:
            model = core.read_model(Path(scratch, "model.tflite"))
            shape = [side.get_length() for side in list(model.input().partial_shape)[1:]]
            model.reshape([1, *shape])
            compiled = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "bf16"})
        except Exception as error:  # OpenVINO's have no common class
            raise UsageError("This model cannot run in bfloat16. Use float32 or int8.") from error
    request, names = compiled.create_infer_request(), _output_names(contents)
    return _in_turn(lambda x: dict(zip(names, request.infer([x]).values(), strict=True))), shape


def _output_names(contents: bytes) -> list[str]:
    """Return the signature's names for a LiteRT file's outputs, in the file's order."""
    from ai_edge_litert import schema_py_generated as schema

    model = schema.ModelT.InitFromPackedBuf(contents)
    name_of = {each.tensorIndex: each.name.decode() for each in model.signatureDefs[0].outputs}
    return [name_of[index] for index in model.subgraphs[0].outputs]


def onnx_runner(path: Path) -> tuple[Runner, Any]:
    session = onnx_session(path)
    names, (entry,) = [each.name for each in session.get_outputs()], session.get_inputs()
    batch, *shape = [side if isinstance(side, int) else None for side in entry.shape]

    def run(images: np.ndarray) -> dict[str, Any]:
        return dict(zip(names, session.run(names, {"images": images}), strict=True))

    return _in_turn(run) if batch == 1 else run, shape


def onnx_session(path: Path, is_to_run: bool = True) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime
    except ImportError as error:
        raise needs_extra("ONNX", "onnx", error) from error
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3  # Errors alone. It warns of each constant that it tidies away.
    if not is_to_run:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _in_turn(run: Runner) -> Runner:
    """Make a runner of batches, for any thread, from one that takes a single image."""
    lock = threading.Lock()

    def run_all(images: np.ndarray) -> dict[str, Any]:
        with lock:
            each = [run(image[None]) for image in images]
        return {name: np.concatenate([found[name] for found in each]) for name in each[0]}

    return run_all
