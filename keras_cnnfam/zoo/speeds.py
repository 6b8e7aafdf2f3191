"""What each pretrained network costs at its input size, as `benchmarks/latency.py` measured it."""

import functools
from collections.abc import Mapping
from typing import NamedTuple

from keras_cnnfam.zoo.catalogue import read_table

MACHINE = "2 cores of a fifth-generation AMD EPYC"


class Speed(NamedTuple):
    mmacs: float
    milliseconds: float


@functools.cache
def speeds() -> Mapping[tuple[str, int], Speed]:
    """Return the cost of one image, by the model's name and the image's side."""
    return {
        (row["model"], int(row["size"])): Speed(float(row["mmacs"]), float(row["milliseconds"]))
        for row in read_table("speeds.tsv")
    }
