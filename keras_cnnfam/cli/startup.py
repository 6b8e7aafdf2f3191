"""Starting Keras's backend for a command, and importing the user's own code."""

import atexit
import contextlib
import gc
import importlib.util
import logging
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from keras_cnnfam._support import onednn
from keras_cnnfam._support.errors import UsageError

_LOG_LEVEL, _QUIET = "TF_CPP_MIN_LOG_LEVEL", "3"
_BACKEND = "KERAS_BACKEND"


def start_backend(smallest_batch: int = 2) -> None:
    """Import Keras quietly, for a command that runs on either TensorFlow or JAX."""
    if os.environ.get(_BACKEND) != "jax":
        start_tensorflow(smallest_batch)
    elif importlib.util.find_spec("jax") is None:
        raise UsageError(f"{_BACKEND} is jax, which is not installed.")
    else:
        # Keras imports TensorFlow, where it is installed, on any backend.
        hush_native_logs()
        with silenced_native_output():
            import keras  # noqa: F401


def start_tensorflow(smallest_batch: int = 2) -> None:
    """Choose oneDNN, then import TensorFlow quietly. TF_CPP_MIN_LOG_LEVEL=0 brings its log back."""
    if importlib.util.find_spec("tensorflow") is None:
        raise UsageError(
            "TensorFlow is not installed. Without it, predict, similar and serve take an export, "
            f"and {_BACKEND}=jax serves train, distill and summary."
        )
    os.environ[_BACKEND] = "tensorflow"
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    onednn.choose(smallest_batch)
    if "tensorflow" not in sys.modules:
        _collect_garbage_seldom()
    if os.environ.setdefault(_LOG_LEVEL, _QUIET) != _QUIET:
        return
    with silenced_native_output():
        import tensorflow as tf
    tf.get_logger().setLevel(logging.ERROR)
    for name in ("absl", "tf2onnx"):
        logging.getLogger(name).setLevel(logging.ERROR)


def hush_native_logs() -> None:
    os.environ.setdefault(_LOG_LEVEL, _QUIET)


def _collect_garbage_seldom() -> None:
    """TensorFlow makes a million lasting objects, and Python would search them again and again."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # or it would search them once more, as the command ends


def import_users_module(name: str) -> None:
    """Run a file or module that the command line names. No stored file can name one."""
    file = Path(name).expanduser()
    sys.path.append(str(file.absolute().parent))
    if file.suffix != ".py" and all(part.isidentifier() for part in name.split(".")):
        try:
            importlib.import_module(name)
            return
        except ModuleNotFoundError as error:
            raise UsageError(f"--module {name}: {error}.") from error
    spec = importlib.util.spec_from_file_location(file.stem, file)
    if not (file.is_file() and spec and spec.loader):
        raise UsageError(f"--module {name} is not a .py file.")
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(file.stem, module)
    spec.loader.exec_module(module)


@contextlib.contextmanager
def silenced_native_output() -> Iterator[None]:
    """Hide the messages that native code writes to standard error, past any log level.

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
