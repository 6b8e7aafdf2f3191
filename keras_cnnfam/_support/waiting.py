"""Showing that a long call is still at work."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm.auto import tqdm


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
