"""`Predictor` and `cnnfam predict` beside PyTorch, ONNX Runtime and OpenVINO, at their defaults.

python benchmarks/serving.py latency
python benchmarks/serving.py command --photos FOLDER
python benchmarks/serving.py accuracy --photos FOLDER    # with labels.tsv: paths and class numbers

The peers run timm's own networks, on a ready tensor. Ours is given a 224x224 array, and its time
includes framing that and naming the labels. It needs the `peers`, `onnx` and `bfloat16` extras, and
an idle machine. Each of our networks is converted before anything is timed.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags
from side_by_side.racing import Step, race, run_apart

import keras_cnnfam as cf
from keras_cnnfam._support.tables import format_table

_USUAL = "resnet18.a1_in1k,resnet50.a1_in1k,densenet121.ra_in1k,efficientnet_b0.ra_in1k"
MODELS = flags.DEFINE_list("models", f"{_USUAL},convnext_tiny.fb_in22k", "Checkpoints.")
PHOTOS = flags.DEFINE_string("photos", ".", "A folder of JPEG files.")

_PRECISIONS = ("float32", "int8", "bfloat16")
_INPUT = (1, 3, 224, 224)
_WARM_UP = 10


def ours(name: str, precision: str) -> Step:
    predictor = cf.Predictor(name, precision)
    image = (
        np.random.default_rng(0).integers(0, 256, (7, 7, 3), "uint8").repeat(32, 0).repeat(32, 1)
    )
    for _ in range(_WARM_UP):
        predictor(image)
    return lambda: int("labels" in predictor(image))


def eager(name: str) -> Step:
    import timm
    import torch

    model, images = timm.create_model(name, pretrained=True).eval(), torch.rand(_INPUT)
    return torch.inference_mode()(lambda: len(model(images)))


def write_onnx(name: str, file: str) -> None:
    import timm
    import torch

    model = timm.create_model(name, pretrained=True).eval()
    torch.onnx.export(model, (torch.rand(_INPUT),), file, input_names=["x"], dynamo=False)


def onnx_runtime(file: str) -> Step:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    session, images = onnxruntime.InferenceSession(file), np.random.rand(*_INPUT).astype("f4")
    return lambda: len(session.run(None, {"x": images})[0])


def openvino(file: str, settings: dict[str, str]) -> Step:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    model = openvino.Core().compile_model(file, "CPU", settings)
    images = np.random.rand(*_INPUT).astype("f4")
    return lambda: len(model(images)[0])


def latency(name: str) -> dict[str, float]:
    """Return milliseconds for one image."""
    with tempfile.TemporaryDirectory() as scratch:
        file = f"{scratch}/model.onnx"
        run_apart(write_onnx, name, file)
        contenders: dict[str, Any] = {
            "PyTorch": partial(eager, name),
            "ONNX Runtime": partial(onnx_runtime, file),
            "OpenVINO, float32": partial(openvino, file, {"INFERENCE_PRECISION_HINT": "f32"}),
            "OpenVINO": partial(openvino, file, {}),
            **{f"Ours, {each}": partial(ours, name, each) for each in _PRECISIONS},
        }
        results = race(contenders, rounds=5, seconds=0.4, start_together=True)
    return {key: 1000 / each.rate for key, each in results.items()}


def command(name: str) -> dict[str, float]:
    """Return seconds from a process's start to its end, and its peak memory."""
    folder, figures = Path(PHOTOS.value), {}
    programs = {
        "timm": [str(Path(__file__).parent / "side_by_side/timm_predict.py")],
        "Ours": ["-m", "keras_cnnfam", "predict"],
    }
    for what, path in {"one": next(folder.rglob("*.[jJ][pP]*")), "all": folder}.items():
        for who, program in programs.items():
            started = time.perf_counter()
            process = subprocess.Popen(
                [sys.executable, *program, name, path], stdout=subprocess.DEVNULL
            )
            _, status, usage = os.wait4(process.pid, 0)
            assert status == 0
            figures[f"{who}, {what}: s"] = time.perf_counter() - started
            figures[f"{who}, {what}: MB"] = usage.ru_maxrss / 1000
    return figures


def accuracy(name: str) -> dict[str, float]:
    """Return top-1 if the classes are ImageNet's, and how often the label is float32's."""
    folder, figures = Path(PHOTOS.value), {}
    files, classes = zip(
        *map(str.split, (folder / "labels.tsv").read_text().splitlines()), strict=True
    )
    best = {}
    for precision in _PRECISIONS:
        predictor = cf.Predictor(name, precision)
        rows = predictor.map([folder / file for file in files])
        best[precision] = np.array([row["labels"][0] for row in rows])
        names = predictor.presenter.names
        is_right = best[precision] == names[[*map(int, classes)]]
        figures[f"{precision}: top-1"] = 100 * is_right.mean() if len(names) == 1000 else np.nan
        figures[f"{precision}: same"] = 100 * np.mean(best[precision] == best["float32"])
    return figures


def main(arguments: list[str]) -> None:
    measure = {each.__name__: each for each in (latency, command, accuracy)}[arguments[1]]
    for name in MODELS.value:
        run_apart(convert, name)
    rows = {name: measure(name) for name in MODELS.value}
    keys = [key for key in rows[MODELS.value[0]] if all(key in row for row in rows.values())]
    rows["Geometric mean"] = {
        key: statistics.geometric_mean(row[key] for row in rows.values()) for key in keys
    }
    cells = [[name, *(f"{row[key]:.1f}" for key in keys)] for name, row in rows.items()]
    print(format_table(["", *keys], cells, range(1, len(keys) + 1)))


def convert(name: str) -> None:
    cf.Predictor(name)


if __name__ == "__main__":
    app.run(main)
