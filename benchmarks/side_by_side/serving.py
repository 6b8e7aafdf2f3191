"""One 224x224 image through an export, in a process that has only loaded it."""

import os
from pathlib import Path
from typing import Any

from side_by_side.racing import Step
from side_by_side.training import CASES

MODELS = ("mobilenet", "resnet50")
_IMAGE = (1, 224, 224, 3)


def our_model(name: str, classes: int = 1000) -> Any:
    import keras_cnnfam as cf

    return _as_if_trained(cf.create_model(name, classes=classes))


def stock_model(name: str, classes: int = 1000) -> Any:
    import keras

    constructor = getattr(keras.applications, str(CASES[name].stock))
    return _as_if_trained(constructor(weights=None, classes=classes))


def _as_if_trained(model: Any) -> Any:
    """A fresh model's shifts are zero, and adding them would be optimised away."""
    import numpy as np

    rng = np.random.default_rng(0)
    for weight in model.weights:
        if weight.name in ("beta", "bias", "moving_mean"):
            weight.assign(rng.normal(0, 0.1, weight.shape))
    return model


def write_exports(name: str, photos: Path, folder: Path) -> None:
    """`photos` calibrate int8."""
    import keras_cnnfam as cf

    classes = len(cf.data.load(photos).class_names)
    stock_model(name, classes).export(str(folder / "stock"), verbose=False)
    model = our_model(name, classes)
    cf.export(model, folder / "ours")
    cf.export(model, folder / "float.tflite", "litert")
    cf.export(model, folder / "int8.tflite", "litert", int8=True, data=photos, max_drop=1)


def saved_model(path: Path) -> Step:
    import tensorflow as tf

    loaded, image = tf.saved_model.load(str(path)), tf.random.uniform(_IMAGE, maxval=255)

    def step() -> int:
        (scores,) = loaded.signatures["serving_default"](image).values()
        return len(scores.numpy())

    return step


def litert(path: Path) -> Step:
    import numpy as np
    import tensorflow as tf

    run = tf.lite.Interpreter(str(path), num_threads=os.cpu_count()).get_signature_runner()
    dtype = run.get_input_details()["images"]["dtype"]
    image = np.random.default_rng(0).uniform(0, 255, _IMAGE).astype(dtype)
    return lambda: len(run(images=image)["probabilities"])
