"""A running `train`, with its shuffling, augmentation and bookkeeping, beside the bare step."""

import queue
import threading
from pathlib import Path
from typing import Any

from keras_cnnfam._support import onednn
from side_by_side import training
from side_by_side.racing import Step

_MODEL = "resnet20"
TRAINING_IMAGES = 50_000
# The pipeline runs ahead while the trainer waits for its turn. A long turn makes that negligible.
_STEPS_A_TURN = 40


def bare_step(precision: str) -> Step:
    step = training.ours(_MODEL, precision)
    return lambda: sum(step() for _ in range(_STEPS_A_TURN))


def trainer(precision: str, folder: Path) -> Step:
    """On noise of CIFAR-10's size. Only a turn in which an epoch ends includes scoring."""
    onednn.choose(smallest_batch=2)
    step = paused(f"{_MODEL}_cifar10", folder / "run", noise(10_000), precision=precision)
    return lambda: sum(step() for _ in range(_STEPS_A_TURN))


def noise(test_images: int) -> Any:
    import numpy as np

    import keras_cnnfam as cf

    images = np.random.default_rng(0).integers(0, 256, (TRAINING_IMAGES, 32, 32, 3), "uint8")
    labels = np.arange(len(images)) % 10
    return cf.data.load(((images, labels), (images[:test_images], labels[:test_images])))


def paused(recipe: Any, out: Path | None, data: Any, **options: Any) -> Step:
    """Start `train`, and return a function that lets it make its next call of the step."""
    import keras

    import keras_cnnfam as cf

    allowed, finished = threading.Semaphore(0), queue.SimpleQueue[int]()
    batch_size, first = cf.get_recipe(recipe).batch_size, 0

    def wait(batch: int, logs: Any) -> None:
        nonlocal first
        first = batch
        allowed.acquire()

    gate = keras.callbacks.LambdaCallback(
        on_train_batch_begin=wait,
        on_train_batch_end=lambda last, logs: finished.put((last + 1 - first) * batch_size),
    )

    def run() -> None:
        try:
            cf.train(recipe, out, data=data, callbacks=[gate], verbose=False, **options)
        finally:
            finished.put(0)

    threading.Thread(target=run, daemon=True).start()

    def step() -> int:
        allowed.release()
        if not (images := finished.get()):
            raise RuntimeError("The trainer has stopped.")
        return images

    return step
