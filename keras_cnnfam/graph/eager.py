"""Calling a model directly, wherever its weights lie."""

from collections.abc import Iterator
from contextlib import contextmanager

import keras


@contextmanager
def without_xla() -> Iterator[None]:
    """Run Keras's grouped convolutions op by op. Compiled, they need their weights' device."""
    if keras.config.backend() != "tensorflow":
        yield
        return
    import tensorflow as tf

    was_eager = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(True)
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(was_eager)
