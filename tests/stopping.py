"""Stopping a run in this process as Ctrl-C would, and watching where the next one starts."""

import contextlib
import signal
from unittest import mock

import keras
import numpy as np
from runs import checkpoint_steps


@contextlib.contextmanager
def stopped_after(steps):
    """Press Ctrl-C once so many steps have been trained."""
    end_step = keras.callbacks.CallbackList.on_train_batch_end
    done = 0

    def end_and_count(callbacks, *arguments, **options):
        nonlocal done
        end_step(callbacks, *arguments, **options)
        done += 1
        if done == steps:
            signal.raise_signal(signal.SIGINT)

    # A process that was started in the background ignores the signal, and so would the run.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with mock.patch.object(keras.callbacks.CallbackList, "on_train_batch_end", end_and_count):
            yield
    finally:
        signal.signal(signal.SIGINT, previous)


@contextlib.contextmanager
def variables_at_first_step():
    """Yield a list that gets the model's variables, as they are when training begins."""
    begin_step = keras.callbacks.CallbackList.on_train_batch_begin
    arrays = []

    def note_and_begin(callbacks, *arguments, **options):
        if not arrays:
            arrays.extend(variable.numpy() for variable in callbacks.model.variables)
        begin_step(callbacks, *arguments, **options)

    with mock.patch.object(keras.callbacks.CallbackList, "on_train_batch_begin", note_and_begin):
        yield arrays


def assert_resumed_from(run, variables):
    """Check that `variables` are those of the run's newest checkpoint, and return its step."""
    step = checkpoint_steps(run)[-1]
    assert variables, "No step was trained."
    with np.load(run / f"checkpoints/step-{step:09d}.npz") as checkpoint:
        for index, variable in enumerate(variables):
            np.testing.assert_array_equal(variable, checkpoint[str(index)])
    return step
