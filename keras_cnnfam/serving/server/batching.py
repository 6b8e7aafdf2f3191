"""Joining the images of concurrent requests into batches."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from keras_cnnfam.serving.networks.base import Found


class Batcher:
    """Any thread may call it as it would `run`, which has a thread of its own.

    Nothing waits for a batch to fill: each takes what came while the last one ran.
    """

    def __init__(self, run: Callable[[np.ndarray], Found], most: int) -> None:
        self._run, self._most = run, most
        self._waiting = deque[tuple[np.ndarray, Future[Found]]]()
        self._thread = ThreadPoolExecutor(1, "network")

    def __call__(self, images: np.ndarray) -> Found:
        future = Future[Found]()
        self._waiting.append((images, future))
        self._thread.submit(self._run_a_batch)
        return future.result()

    def _run_a_batch(self) -> None:
        taken = self._take()
        if not taken:  # An earlier batch took this call's images too.
            return
        try:
            found, start = self._run(np.concatenate([images for images, _ in taken])), 0
            for images, future in taken:
                rows, start = slice(start, start + len(images)), start + len(images)
                future.set_result((_rows_of(found[0], rows), _rows_of(found[1], rows)))
        except Exception as error:  # It is raised again in each request's own thread.
            for _, future in taken:
                if not future.done():
                    future.set_exception(error)

    def _take(self) -> list[tuple[np.ndarray, Future[Found]]]:
        taken = [self._waiting.popleft()] if self._waiting else []
        while taken and self._waiting:
            following, count = self._waiting[0][0], sum(len(images) for images, _ in taken)
            if following.shape[1:] != taken[0][0].shape[1:] or count + len(following) > self._most:
                break
            taken.append(self._waiting.popleft())
        return taken


def _rows_of(arrays: dict[str, Any], rows: slice) -> dict[str, Any]:
    return {name: values[rows] for name, values in arrays.items()}
