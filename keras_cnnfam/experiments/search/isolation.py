"""An object that lives in a process of its own, which is renewed now and then.

So the system may kill that process for lack of memory, and what TensorFlow keeps of each graph
never adds up.
"""

import contextlib
import multiprocessing
import os
import pickle
import signal
import threading
import warnings
from collections.abc import Callable
from typing import Any

from tqdm import tqdm

from keras_cnnfam.experiments.runner import Fault

_CALLS_IN_A_LIFE = 30
_SECONDS_TO_STOP = 30
_SIGKILL = 9  # which Windows does not name


class Isolated:
    """`make` builds the object, and must be picklable. Each warning is passed on once."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self._make, self._warned = make, set[str]()
        self._process: Any = None

    def call(self, method: str, *arguments: Any) -> Any:
        """Return what the object's method does. If its process dies, it is tried once more."""
        try:
            return self._call_once(method, arguments)
        except (MemoryError, ChildProcessError):  # which earlier calls may have caused
            self.close()
        return self._call_once(method, arguments)

    def close(self) -> None:
        if self._process:
            self._pipe.close()
            self._process.terminate()  # at which a run saves a checkpoint
            self._process.join(_SECONDS_TO_STOP)
            self._process.kill()
            self._process = None

    def _call_once(self, method: str, arguments: tuple[Any, ...]) -> Any:
        if not self._process or self._calls == _CALLS_IN_A_LIFE:
            self._start()
        self._calls += 1
        try:
            self._pipe.send((method, arguments))
            result, error, messages = self._pipe.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            status = self._process.exitcode
            self.close()
            if status == -_SIGKILL:
                raise MemoryError("The system killed it, most likely for lack of memory.") from None
            raise ChildProcessError(f"Its process crashed with status {status}.") from None
        for message in messages:
            if message not in self._warned:
                self._warned.add(message)
                warnings.warn(message, stacklevel=2)
        if error:
            raise error
        return result

    def _start(self) -> None:
        self.close()
        context = multiprocessing.get_context("spawn")  # as TensorFlow does not survive a fork
        self._pipe, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(self._make, theirs), daemon=True)
        process.start()
        self._process = process  # only now, as one that never started cannot be closed
        self._calls: int = 0
        theirs.close()


def _serve(make: Callable[[], Any], pipe: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops this process
    threading.Thread(target=_end_with_parent, daemon=True).start()
    tqdm.set_lock(threading.RLock())  # or a stopped process would leak tqdm's semaphore
    served = None
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            (method, arguments), result, error = pipe.recv(), None, None
            with warnings.catch_warnings(record=True) as caught:
                try:
                    served = served or make()
                    result = getattr(served, method)(*arguments)
                except Exception as raised:
                    error = _portable(raised) if served else Fault(_portable(raised))
            pipe.send((result, error, [str(each.message) for each in caught]))


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _portable(error: Exception) -> Exception:
    """Return the error if the parent can read it without importing a backend, or else its text."""
    if type(error).__module__ == "builtins" or type(error).__module__.startswith("keras_cnnfam."):
        with contextlib.suppress(Exception):
            return pickle.loads(pickle.dumps(error))
    return RuntimeError(f"{type(error).__name__}: {error}")
