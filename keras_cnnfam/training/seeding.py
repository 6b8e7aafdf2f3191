"""Seeding a run, without a mark on the caller's random generators."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np


def seed(number: int) -> None:
    """Seed the generators from which Keras's layers take their seeds. Call it in `borrowed`."""
    random.seed(number)
    np.random.seed(number)


@contextmanager
def borrowed() -> Iterator[None]:
    """Put Python's and NumPy's global generators back as they were. It decorates functions too."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
