"""Starting TensorFlow for a command."""

import logging
import os
import sys
import tempfile

from keras_cnnfam import hardware


def start_tensorflow(smallest_batch: int = 2) -> None:
    """Choose oneDNN, then import TensorFlow quietly. TF_CPP_MIN_LOG_LEVEL=0 brings its log back."""
    hardware.choose_onednn(smallest_batch)
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") != "3":
        return
    # Some native start-up messages ignore the log level and go straight to the descriptor.
    sys.stderr.flush()
    terminal = os.dup(2)
    with tempfile.TemporaryFile() as sink:
        os.dup2(sink.fileno(), 2)
        try:
            import tensorflow as tf
        finally:
            os.dup2(terminal, 2)
            os.close(terminal)
    tf.get_logger().setLevel(logging.ERROR)
    logging.getLogger("absl").setLevel(logging.ERROR)
