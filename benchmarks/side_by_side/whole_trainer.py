"""A running `train`, with its shuffling, augmentation and bookkeeping, beside the bare step."""

import queue
import threading
from pathlib import Path

from keras_cnnfam._support import onednn
from side_by_side import training
from side_by_side.racing import Step

_MODEL = "resnet20"
_BATCH_SIZE = training.CASES[_MODEL].batch_size
# The pipeline runs ahead while the trainer waits for its turn. A long turn makes that negligible.
_STEPS_A_TURN = 40


def bare_step(precision: str) -> Step:
    step = training.ours(_MODEL, precision)
    return lambda: sum(step() for _ in range(_STEPS_A_TURN))


def trainer(precision: str, folder: Path) -> Step:
    """On noise of CIFAR-10's size. Only a turn in which an epoch ends includes scoring."""
    onednn.choose(_BATCH_SIZE)
    import keras
    import numpy as np

    import keras_cnnfam as cf

    images = np.random.default_rng(0).integers(0, 256, (60_000, 32, 32, 3), "uint8")
    labels, data = np.arange(len(images)) % 10, folder / "noise.npz"
    train, test = slice(50_000), slice(50_000, None)
    np.savez(
        data, x_train=images[train], y_train=labels[train], x_test=images[test], y_test=labels[test]
    )
    allowed, finished = threading.Semaphore(0), queue.SimpleQueue[int]()
    gate = keras.callbacks.LambdaCallback(
        on_train_batch_begin=lambda batch, logs: allowed.acquire(),
        on_train_batch_end=lambda batch, logs: finished.put(_BATCH_SIZE),
    )

    def run() -> None:
        try:
            recipe, out = f"{_MODEL}_cifar10", folder / "run"
            cf.train(recipe, out, data=data, precision=precision, callbacks=[gate], verbose=False)
        finally:
            finished.put(0)

    threading.Thread(target=run, daemon=True).start()

    def step() -> int:
        allowed.release(_STEPS_A_TURN)
        for _ in range(_STEPS_A_TURN):
            if not finished.get():
                raise RuntimeError("The trainer has stopped.")
        return _STEPS_A_TURN * _BATCH_SIZE

    return step
