"""Time a `Predictor` on one decoded image, against the bare network's call.

python benchmarks/predictor.py

The bare call is a traced `tf.function` of the Keras model, on an input of its own shape. The two
take turns, and the figures are medians. The weights are random, so nothing is downloaded, but each
network is framed as its pretrained weights are.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

import keras_cnnfam as cf
from keras_cnnfam._support import onednn
from keras_cnnfam.formats.card import attach_card
from keras_cnnfam.zoo.catalogue import records

WEIGHTS = ("resnet18.a1_in1k", "mobilenet.keras_in1k", "mobilenet.ra4_e3600_r224_in1k")
SIZES = ((224, 224), (480, 640), (720, 1280), (1080, 1920))
TURNS = 15


def seconds(call: Callable[[], Any]) -> tuple[float, float]:
    """Return the time that a call takes: of the process's CPU, and on the wall."""
    cpu, wall = time.process_time(), time.perf_counter()
    call()
    return time.process_time() - cpu, time.perf_counter() - wall


def compare(weights: str) -> None:
    record, random = records()[weights], np.random.default_rng(0)
    model = cf.create_model(record.model, input_shape=(224, 224, 3))
    attach_card(model, cf.Card(record.peer.view))
    predictor = cf.Predictor(model)
    # Where oneDNN is hundreds of times slower on one image, both are given two.
    images = tf.random.uniform((onednn.fewest_images(), 224, 224, 3), 0, 255)
    bare = tf.function(partial(model, training=False), autograph=False)
    bare = bare.get_concrete_function(images)
    bare(images)
    predictor(np.zeros((100, 100, 3), np.uint8))

    for height, width in SIZES:
        times = []
        for turn in range(TURNS):
            image = random.integers(0, 256, (height, width + turn, 3), np.uint8)  # of a new size
            times.append([seconds(partial(bare, images)), seconds(partial(predictor, image))])
        theirs, ours = 1000 * np.median(times, axis=0)
        figures = (f"{x:.1f}\t{y:.1f}\t{y / x:.2f}" for x, y in zip(theirs, ours, strict=True))
        print(weights, f"{width}x{height}", *figures, sep="\t", flush=True)


def main() -> None:
    print("weights\timage\tbare_cpu_ms\tcpu_ms\tcpu_ratio\tbare_wall_ms\twall_ms\twall_ratio")
    for weights in WEIGHTS:
        compare(weights)


if __name__ == "__main__":
    main()
