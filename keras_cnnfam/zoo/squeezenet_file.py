"""The file in which SqueezeNet's authors released it, pruned and quantised (Han et al. 2016)."""

import io
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

_CODEBOOK_SIZE = 256


def read_compressed_squeezenet(path: Path) -> dict[str, np.ndarray]:
    """Read the authors' file: biases, and kernels as (out, in, height, width), by our names.

    The file opens with each layer's number of entries. A layer is then a codebook, the biases, a
    code for each entry, and half a byte for each entry's gap from the one before, less one.
    """
    stream, shapes, arrays = io.BytesIO(path.read_bytes()), dict(_kernel_shapes()), {}

    def take(dtype: str, count: int) -> np.ndarray:
        return np.frombuffer(stream.read(count * np.dtype(dtype).itemsize), dtype, count)

    for (name, shape), entries in zip(shapes.items(), take("<u4", len(shapes)), strict=True):
        codebook, arrays[f"{name}.bias"] = take("<f4", _CODEBOOK_SIZE), take("<f4", shape[0])
        codes, pairs = take("u1", int(entries)), take("u1", (int(entries) + 1) // 2)
        gaps = np.stack([pairs & 15, pairs >> 4], axis=1).ravel()[:entries].astype(int) + 1
        kernel = np.zeros(math.prod(shape), np.float32)
        kernel[np.cumsum(gaps) - 1] = codebook[codes]
        arrays[f"{name}.weight"] = kernel.reshape(shape)
    return arrays


def _kernel_shapes() -> Iterator[tuple[str, tuple[int, ...]]]:
    channels = 96
    yield "conv1_conv", (channels, 3, 7, 7)
    for number in range(2, 10):
        squeeze = 16 * (number // 2)
        yield f"fire{number}_squeeze_conv", (squeeze, channels, 1, 1)
        for size in (1, 3):
            yield f"fire{number}_expand{size}x{size}_conv", (4 * squeeze, squeeze, size, size)
        channels = 8 * squeeze
    yield "conv10_conv", (1000, channels, 1, 1)
