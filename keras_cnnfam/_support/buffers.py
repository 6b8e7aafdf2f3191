"""Having TensorFlow keep its freed memory for the next step, as it does wherever oneDNN is on.

Where it leaves oneDNN off, each large map goes back to the system when it is freed. A training step
then spends up to half its time on getting those pages again.
"""

import contextlib
import os
import sys
from collections.abc import Iterator

from keras_cnnfam._support import onednn

_ALLOCATOR = "TF_CPU_ALLOCATOR_USE_BFC"
# That allocator refuses to grow past 64 GB by default. This leaves the limit to the system.
_LIMIT, _NO_LIMIT = "TF_CPU_BFC_MEM_LIMIT_IN_MB", str(2**26)


@contextlib.contextmanager
def reusing_buffers() -> Iterator[None]:
    """Choose the allocator, if TensorFlow runs its first op in here. It chooses only then."""
    is_users = _ALLOCATOR in os.environ or _LIMIT in os.environ or onednn.is_stock()
    is_imported = "tensorflow" in sys.modules
    if is_users or not (is_imported and onednn.is_off_by_default()) or onednn.sees_a_gpu():
        yield
        return
    os.environ.update({_ALLOCATOR: "true", _LIMIT: _NO_LIMIT})
    try:
        yield
    finally:
        for name in (_ALLOCATOR, _LIMIT):
            os.environ.pop(name, None)
