"""The JSON of TF Serving's REST API, for the signatures that our SavedModels have."""

import base64
import json
from typing import Any

import numpy as np

from keras_cnnfam.formats.export_files import DEFAULT, UINT8
from keras_cnnfam.serving.server import limits
from keras_cnnfam.serving.server.limits import Refusal
from keras_cnnfam.serving.server.model import Model

_IMAGES, _FILES = "images", "image_bytes"
_TYPES = {"f": "DT_FLOAT", "i": "DT_INT32", "u": "DT_UINT8", "b": "DT_BOOL", "O": "DT_STRING"}


def status(model: Model) -> dict[str, Any]:
    fine = {"error_code": "OK", "error_message": ""}
    entry = {"version": str(model.version), "state": "AVAILABLE", "status": fine}
    return {"model_version_status": [entry]}


def metadata(model: Model, name: str) -> dict[str, Any]:
    sides = (None, None, model.channels) if model.presenter.resizes else model.input.shape
    signatures = {}
    for signature, key in _inputs(model).items():
        if key == _FILES:
            given, found = _tensor(key, "O", ()), model.from_files([model.blank])
        else:
            given = _tensor(key, "u" if signature == UINT8 else "f", sides)
            found = model.from_pixels([model.blank])
        signatures[signature] = {
            "inputs": {key: given},
            "outputs": {x: _tensor(x, y.dtype.kind, y.shape[1:]) for x, y in found.items()},
            "method_name": "tensorflow/serving/predict",
        }
    return {
        "model_spec": {"name": name, "signature_name": "", "version": str(model.version)},
        "metadata": {"signature_def": {"signature_def": signatures}},
    }


def predict(model: Model, body: bytes) -> dict[str, Any]:
    """Answer a request of "instances" with "predictions", or one of "inputs" with "outputs"."""
    try:
        request = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise Refusal(400, f"The body is not JSON: {error}.") from error
    if not isinstance(request, dict) or ("instances" in request) == ("inputs" in request):
        raise Refusal(400, 'The body must be an object with either "instances" or "inputs".')
    inputs, signature = _inputs(model), request.get("signature_name") or DEFAULT
    if not isinstance(signature, str) or signature not in inputs:
        raise Refusal(400, f"signature_name must be one of {', '.join(inputs)}.")
    key = inputs[signature]
    values = _unnamed(request.get("instances", request.get("inputs")), key)
    if not isinstance(values, list) or not values:
        raise Refusal(400, f"Give a list of one or more values of {key}.")
    if len(values) > limits.MOST_INSTANCES:
        raise Refusal(413, f"A request may have up to {limits.MOST_INSTANCES} images.")
    values = [_unnamed(value, key) for value in values]
    if key == _FILES:
        found = model.from_files([_file(value) for value in values])
    else:
        found = model.from_pixels(list(_pixels(values, model.channels)))

    columns = {name: each.tolist() for name, each in found.items()}
    for name in filter(lambda name: name.endswith("_bytes"), columns):
        columns[name] = [{"b64": base64.b64encode(each).decode()} for each in columns[name]]
    if len(columns) == 1:
        (answer,) = columns.values()
    elif "inputs" in request:
        answer = columns
    else:
        rows = zip(*columns.values(), strict=True)
        answer = [dict(zip(columns, row, strict=True)) for row in rows]
    return {"outputs" if "inputs" in request else "predictions": answer}


def _inputs(model: Model) -> dict[str, str]:
    """Return the name of each signature's input."""
    inputs, for_files = {DEFAULT: _IMAGES, UINT8: _IMAGES}, model.presenter.bytes_signature
    return inputs | ({for_files: _FILES} if for_files and model.channels in (1, 3) else {})


def _tensor(name: str, kind: str, shape: tuple[int | None, ...]) -> dict[str, Any]:
    sides = [{"size": str(-1 if side is None else side), "name": ""} for side in (None, *shape)]
    described = {"dim": sides, "unknown_rank": False}
    return {"dtype": _TYPES[kind], "tensor_shape": described, "name": f"{name}:0"}


def _unnamed(value: Any, key: str) -> Any:
    """A signature's only input may be given with its name, or without."""
    return value[key] if isinstance(value, dict) and list(value) == [key] else value


def _file(value: Any) -> bytes:
    try:
        return base64.urlsafe_b64decode(value["b64"] + "==")  # This takes both alphabets.
    except (TypeError, KeyError, ValueError) as error:
        raise Refusal(400, 'Give each image file as {"b64": "its bytes in base64"}.') from error


def _pixels(values: list[Any], channels: int) -> np.ndarray:
    advice = f"Give each image as numbers, in lists of one height x width x {channels}."
    try:
        images = np.array(values, np.float32)
    except (TypeError, ValueError, OverflowError) as error:
        raise Refusal(400, f"{advice} For files, name a signature_name.") from error
    if images.ndim != 4 or images.shape[3] != channels or not np.isfinite(images).all():
        raise Refusal(400, advice)
    return images
