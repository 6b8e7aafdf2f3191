"""Starting Keras's backend for a command."""

import contextlib
import importlib.util
import logging
import os
import sys
from collections.abc import Iterator

from keras_cnnfam._support import onednn
from keras_cnnfam._support.errors import UsageError

_LOG_LEVEL, _QUIET = "TF_CPP_MIN_LOG_LEVEL", "3"
_BACKEND = "KERAS_BACKEND"


def start_backend(smallest_batch: int = 2) -> None:
    """For a command that also runs on JAX."""
    if os.environ.get(_BACKEND) != "jax":
        start_tensorflow(smallest_batch)
    elif importlib.util.find_spec("jax") is None:
        raise UsageError(f"{_BACKEND} is jax, which is not installed.")
    else:
        # Keras imports TensorFlow, where it is installed, on any backend.
        os.environ.setdefault(_LOG_LEVEL, _QUIET)
        with silenced_native_output():
            import keras  # noqa: F401


def start_tensorflow(smallest_batch: int = 2) -> None:
    """Choose oneDNN, then import TensorFlow quietly. TF_CPP_MIN_LOG_LEVEL=0 brings its log back."""
    if importlib.util.find_spec("tensorflow") is None:
        raise UsageError(
            f"TensorFlow is not installed. Only train and summary can do with {_BACKEND}=jax."
        )
    os.environ[_BACKEND] = "tensorflow"
    onednn.choose_onednn(smallest_batch)
    if os.environ.setdefault(_LOG_LEVEL, _QUIET) != _QUIET:
        return
    with silenced_native_output():
        import tensorflow as tf
    tf.get_logger().setLevel(logging.ERROR)
    for name in ("absl", "tf2onnx"):
        logging.getLogger(name).setLevel(logging.ERROR)


@contextlib.contextmanager
def silenced_native_output() -> Iterator[None]:
    """Some native messages ignore the log level and go straight to the descriptor.

    Python's own standard error, with our warnings and progress, stays on the terminal.
    """
    original = sys.stderr
    if os.environ.get(_LOG_LEVEL) != _QUIET or sys.stderr is not sys.__stderr__:
        yield
        return
    original.flush()
    terminal = os.dup(2)
    # Left open, since libraries that are imported meanwhile keep hold of it for their logs.
    sys.stderr = os.fdopen(terminal, "w", 1, original.encoding, original.errors)
    with open(os.devnull, "wb") as sink:  # noqa: PTH123
        os.dup2(sink.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(terminal, 2)
        sys.stderr = original
