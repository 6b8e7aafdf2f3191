"""One step of momentum SGD with weight decay, on a batch that is already in memory."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple
from unittest import mock

from keras_cnnfam._support import onednn
from side_by_side.racing import Step
from side_by_side.torch_networks import best_device, torch_network

_RATE, _MOMENTUM, _DECAY = 1e-3, 0.9, 1e-4
_MATRIX_SIDE = 2048
MATRIX_MACS = _MATRIX_SIDE**3


class Case(NamedTuple):
    batch_size: int = 16
    side: int = 224
    classes: int = 1000
    stock: str | None = None  # its constructor in keras.applications
    is_grouped: bool = False


CASES = {
    "resnet20": Case(128, 32, 10),
    "mobilenet": Case(stock="MobileNet"),
    "resnet50": Case(stock="ResNet50"),
    "densenet121": Case(stock="DenseNet121"),
    "resnext50_32x4d": Case(is_grouped=True),
    "squeezenet": Case(side=227),
    "mobilenetv2_100": Case(stock="MobileNetV2"),
    "efficientnet_b0": Case(stock="EfficientNetB0"),
    "convnext_tiny": Case(stock="ConvNeXtTiny"),
}


def ours(name: str, precision: str, case: Case | None = None, **arguments: Any) -> Step:
    """The trainer's own step."""
    case = case or CASES[name]
    onednn.choose(case.batch_size)
    import keras
    import tensorflow as tf

    import keras_cnnfam as cf

    keras.config.set_dtype_policy(precision)
    optimizer = cf.training.SGD(_RATE, _MOMENTUM, coupled_decay=_DECAY)
    has_gpu = bool(tf.config.list_logical_devices("GPU"))
    shape = (case.side, case.side, 3)
    model = cf.create_model(name, classes=case.classes, input_shape=shape, **arguments)
    step = cf.training.TrainStep(model, optimizer, xla=has_gpu)
    feed = step.feed(_endless_batches(case))
    return lambda: len(step(feed)) * case.batch_size


def stock_keras(name: str, precision: str) -> Step:
    """The step of `fit()`, with default settings."""
    import keras

    import keras_cnnfam as cf

    case = CASES[name]
    keras.config.set_dtype_policy(precision)
    if case.stock:
        model = getattr(keras.applications, case.stock)(weights=None)
    else:
        # keras.applications lacks it. Our config names stock layers, so this builds those.
        model = keras.Model.from_config(cf.create_model(name).get_config())
    return _step_of_fit(model, case)


def own_fit(name: str, precision: str) -> Step:
    """Our model in the user's `fit()`, with default settings."""
    import keras

    import keras_cnnfam as cf

    keras.config.set_dtype_policy(precision)
    return _step_of_fit(cf.create_model(name), CASES[name])


def own_fit_left_off(name: str, precision: str) -> Step:
    """The same, as on a processor where TensorFlow leaves oneDNN off.

    A dataset is made before the model, which is the usual order and the slower one.
    """
    os.environ[onednn.VARIABLE] = "0"
    import tensorflow  # noqa: F401  (It reads the variable now.)

    del os.environ[onednn.VARIABLE]
    mock.patch.object(onednn, "cpu_flags", lambda: frozenset(["avx2"])).start()
    _endless_batches(CASES[name])
    return own_fit(name, precision)


def _step_of_fit(model: Any, case: Case) -> Step:
    import keras

    optimizer = keras.optimizers.SGD(_RATE, _MOMENTUM, weight_decay=_DECAY)
    model.compile(optimizer, "categorical_crossentropy")
    batch = next(iter(_endless_batches(case)))

    def step() -> int:
        model.train_on_batch(*batch)
        return case.batch_size

    return step


def pytorch(name: str, precision: str, compiled: bool = False) -> Step:
    import torch

    case, device = CASES[name], best_device()
    layout = {"device": device, "memory_format": torch.channels_last}
    network = torch_network(name).to(**layout)
    optimizer = torch.optim.SGD(network.parameters(), _RATE, _MOMENTUM, weight_decay=_DECAY)
    forward: Callable[[Any], Any] = torch.compile(network) if compiled else network
    images = torch.randn(case.batch_size, 3, case.side, case.side).to(**layout)
    labels = torch.arange(case.batch_size, device=device) % case.classes

    def step() -> int:
        optimizer.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=precision != "float32"):
            loss = torch.nn.functional.cross_entropy(forward(images), labels)
        loss.backward()
        optimizer.step()
        loss.item()  # waits for a GPU
        return case.batch_size

    return step


def numpy_product(precision: str) -> Step:
    """In float32, whatever `precision` is: a mixed network may use that too."""
    import numpy as np

    matrix = np.random.default_rng(0).random((_MATRIX_SIDE, _MATRIX_SIDE), np.float32)
    return lambda: len(matrix @ matrix) // _MATRIX_SIDE


def tensorflow_product(precision: str) -> Step:
    onednn.choose(_MATRIX_SIDE)
    import tensorflow as tf

    dtype = tf.float32 if precision == "float32" else tf.bfloat16
    matrix = tf.random.uniform((_MATRIX_SIDE, _MATRIX_SIDE), dtype=dtype)

    def step() -> int:
        (matrix @ matrix)[0, 0].numpy()  # waits for a GPU
        return 1

    return step


def torch_product(precision: str) -> Step:
    import torch

    dtype = torch.float32 if precision == "float32" else torch.bfloat16
    matrix = torch.randn(_MATRIX_SIDE, _MATRIX_SIDE, dtype=dtype, device=best_device())

    def step() -> int:
        (matrix @ matrix)[0, 0].item()
        return 1

    return step


def _endless_batches(case: Case) -> Any:
    import tensorflow as tf

    images = tf.random.uniform((case.batch_size, case.side, case.side, 3), maxval=255)
    labels = tf.one_hot(tf.range(case.batch_size) % case.classes, case.classes)
    return tf.data.Dataset.from_tensors((images, labels)).repeat()
