"""Showing that a long call is still at work."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm.auto import tqdm

SECONDS_BETWEEN_LOG_LINES = 20


def is_logging() -> bool:
    """Return whether progress goes to a file, which gets a line now and then in place of a bar."""
    return not sys.stderr.isatty() and "ipykernel" not in sys.modules


@contextmanager
def counting(doing: str, images: int, is_shown: bool) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes how many more images are done, and shows the progress."""
    is_logged, done = is_shown and is_logging(), 0
    started = logged_at = time.monotonic()
    hidden = is_logged or not is_shown
    with tqdm(desc=doing, total=images, unit=" images", leave=False, disable=hidden) as bar:

        def count(more: int) -> None:
            nonlocal done, logged_at
            done, now = done + more, time.monotonic()
            bar.update(more)
            if is_logged and now - logged_at > SECONDS_BETWEEN_LOG_LINES:
                left = tqdm.format_interval((images - done) * (now - started) / done)
                print(f"{doing}: {done:,} of {images:,} images, {left} left", flush=True)
                logged_at = now

        yield count


@contextmanager
def ticking(doing: str, is_shown: bool = True) -> Iterator[None]:
    """Show a running clock on standard error, if that is a terminal."""
    is_done, hidden = threading.Event(), None if is_shown else True
    with tqdm(desc=doing, bar_format="{desc}: {elapsed}", leave=False, disable=hidden) as line:

        def tick() -> None:
            while not is_done.wait(1):
                line.refresh()

        (clock := threading.Thread(target=tick, daemon=True)).start()
        try:
            yield
        finally:
            is_done.set()
            clock.join()
