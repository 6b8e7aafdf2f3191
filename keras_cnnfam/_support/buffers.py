"""Having TensorFlow keep its freed memory for the next step, as it does wherever oneDNN is on.

Where it leaves oneDNN off, each large map goes back to the system when it is freed. A training step
then spends up to half its time on getting those pages again.
"""

import contextlib
import ctypes
import functools
import os
import sys
from collections.abc import Iterator

from keras_cnnfam._support import onednn

_ALLOCATOR = "TF_CPU_ALLOCATOR_USE_BFC"
# That allocator refuses to grow past 64 GB by default. This leaves the limit to the system.
_LIMIT, _NO_LIMIT = "TF_CPU_BFC_MEM_LIMIT_IN_MB", str(2**26)
# glibc's settings. Its threads' heaps hold 64 MB, so a larger block is never kept.
_TRIM_THRESHOLD, _NEVER = -1, 2**31 - 1
_MMAP_THRESHOLD, _LARGEST_KEPT = -3, 2**26
_USERS_MALLOC = ("MALLOC_", "GLIBC_TUNABLES")


@contextlib.contextmanager
def reusing_buffers() -> Iterator[None]:
    """Choose the allocator, if TensorFlow runs its first op in here. It chooses only then."""
    is_imported = "tensorflow" in sys.modules
    if (
        _has_user_chosen()
        or not (is_imported and onednn.is_off_by_default())
        or onednn.sees_a_gpu()
    ):
        yield
        return
    os.environ.update({_ALLOCATOR: "true", _LIMIT: _NO_LIMIT})
    try:
        yield
    finally:
        for name in (_ALLOCATOR, _LIMIT):
            os.environ.pop(name, None)


@functools.cache
def keep_freed_maps() -> None:
    """Have malloc keep freed maps, in case TensorFlow ran an op before it could be asked to."""
    if _has_user_chosen() or any(name.startswith(_USERS_MALLOC) for name in os.environ):
        return
    mallopt = ctypes.CDLL(None).mallopt
    if mallopt(_MMAP_THRESHOLD, _LARGEST_KEPT):  # glibc refuses this before 2.35
        mallopt(_TRIM_THRESHOLD, _NEVER)


def _has_user_chosen() -> bool:
    return _ALLOCATOR in os.environ or _LIMIT in os.environ or onednn.is_stock()
