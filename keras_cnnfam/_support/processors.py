"""What this machine computes with, as far as can be told without TensorFlow."""

import os
from pathlib import Path

_NVIDIA_SIGNS = ("/dev/nvidiactl", "/usr/lib/wsl/lib/libcuda.so", "C:/Windows/System32/nvcuda.dll")
# One image gains little from more, and each thread that decodes may hold a whole photo.
_MOST_THREADS = 8


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(_MOST_THREADS, cores or 1)


def has_nvidia_card() -> bool:
    """Return whether there is one that the user has not hidden."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not is_hidden and any(Path(sign).exists() for sign in _NVIDIA_SIGNS)
