"""What one configuration costs."""

import statistics
import time

import keras
import tensorflow as tf

from keras_cnnfam._support import onednn
from keras_cnnfam.graph.cost import cost
from keras_cnnfam.graph.folding import fold
from keras_cnnfam.graph.tracing import trace
from keras_cnnfam.graph.wiring import without_auxiliary_heads

_LEAST_CALLS, _LEAST_SECONDS = 5, 0.3


def measure(model: keras.Model, times: bool = True) -> dict[str, float]:
    """Return a model's costs.

    Megabytes are 4 bytes a parameter. Milliseconds are the median for one image, BN folded.
    """
    counted = cost(model)
    statistics_count = sum(w.numpy().size for w in model.weights if w.name.startswith("moving_"))
    params = model.count_params() - statistics_count
    costs = {"params": params, "megabytes": 4 * params / 1e6, "macs": counted.macs}
    if times:
        costs["milliseconds"] = _latency(without_auxiliary_heads(model), counted.input_shape)
    return costs


def _latency(model: keras.Model, shape: tuple[int | None, ...]) -> float:
    copies = onednn.fewest_images()
    forward = tf.function(fold(trace(model)).run, autograph=False)
    images, times = tf.fill((copies, *shape), 128.0), list[float]()
    forward(images)
    while len(times) < _LEAST_CALLS or sum(times) < _LEAST_SECONDS:
        started = time.perf_counter()
        tf.nest.flatten(forward(images))[0].numpy()
        times.append(time.perf_counter() - started)
    return 1000 * statistics.median(times) / copies
