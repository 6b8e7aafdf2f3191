"""The gentlest sparsity and bits whose file fits a size."""

import bisect
from collections.abc import Callable

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.experiments.compression.kernels import Kernels, prune, share_all

# From large to small. Sharing costs little down to 5 bits; from there pruning is the cheaper.
_LADDER = [
    *((0.0, bits) for bits in (8, 7, 6, 5)),
    *((percent / 100, 5) for percent in range(20, 80, 2)),
    *((percent / 100, 4) for percent in range(76, 99)),
]
# Retraining changes how well the values code.
_MARGIN = 0.97


def plan(kernels: Kernels, budget: int, size_of: Callable[[Kernels], int]) -> tuple[float, int]:
    def size_at(rung: tuple[float, int]) -> int:
        return size_of(share_all(prune(kernels, {"*": rung[0]}), {"*": rung[1]}))

    def fits(rung: tuple[float, int]) -> bool:
        return size_at(rung) <= budget * (_MARGIN if rung[0] else 1)

    index = bisect.bisect_left(_LADDER, True, key=fits)
    if index == len(_LADDER):
        sparsity, bits = _LADDER[-1]
        raise UsageError(
            f"{budget:,} bytes are too few. With {sparsity:.0%} pruned and {bits} bits, this model "
            f"needs about {size_at(_LADDER[-1]) / _MARGIN:,.0f}."
        )
    return _LADDER[index]


def bits_that_fit(
    kernels: Kernels, most: int, budget: int, size_of: Callable[[Kernels], int]
) -> int:
    for bits in range(most, 1, -1):
        if size_of(share_all(kernels, {"*": bits})) <= budget:
            return bits
    raise UsageError(f"The retrained model does not fit {budget:,} bytes. Give a sparsity instead.")
