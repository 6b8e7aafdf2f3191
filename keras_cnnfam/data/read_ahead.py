"""Reading images on some threads, while the caller works on those that are done."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from keras_cnnfam._support.processors import usable_cores

Result = TypeVar("Result")


class Unreadable(Exception):
    """The message is the cause, without the path."""

    @classmethod
    def from_error(cls, error: Exception) -> "Unreadable":
        return cls(getattr(error, "strerror", None) or str(error))


def read_each(
    read: Callable[[Any], Result], images: Iterable[Any], ahead: int = 32
) -> Iterator[Result | Unreadable]:
    """Yield `read` of each image in order. No more than `ahead` wait to be taken."""

    def attempt(image: Any) -> Result | Unreadable:
        try:
            return read(image)
        except Unreadable as error:
            # A new one, since the traceback holds the file's contents.
            return Unreadable(str(error))

    if isinstance(images, list) and len(images) == 1:  # Starting a thread would only add delay.
        yield attempt(images[0])
        return
    waiting = deque[Future[Result | Unreadable]]()
    with ThreadPoolExecutor(usable_cores()) as pool:
        for image in images:
            waiting.append(pool.submit(attempt, image))
            if len(waiting) > ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
