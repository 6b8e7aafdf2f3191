"""The papers' recipes that we have run to their end, and the weights that came of them.

`tools/add_reproduced_run.py` writes the table and the files. This module imports no Keras.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from keras_cnnfam.zoo.catalogue import read_table

TAG, LICENCE = "cifar10", "apache-2.0"
TABLE = Path(__file__).with_name("reproduced.tsv")
FOLDER = Path(__file__).with_name(TAG)
CARD = FOLDER / "card.json"


@dataclass(frozen=True)
class Reproduced:
    """One run on CIFAR-10. Errors are our measurements, in percent.

    Attributes:
        error: On all 10,000 test images, as the papers count.
        error_without_copies: On those that are no near copies of training images.
        runtime: The run's device, backend and precision.
    """

    model: str
    error: float
    error_without_copies: float
    runtime: str

    @property
    def name(self) -> str:
        return f"{self.model}.{TAG}"

    @property
    def recipe(self) -> str:
        return f"{self.model}_{TAG}"

    @property
    def file(self) -> Path:
        return FOLDER / f"{self.model}.safetensors"


def reproduced() -> list[Reproduced]:
    return [
        Reproduced(x["model"], float(x["error"]), float(x["error_without_copies"]), x["runtime"])
        for x in read_table(TABLE.name)
    ]


@functools.cache
def shipped() -> Mapping[str, Reproduced]:
    """Return the runs whose weights are in the package, by the name of those weights."""
    return {run.name: run for run in reproduced() if run.file.exists()}


def has_shipped(model: str) -> bool:
    return f"{model.lower()}.{TAG}" in shipped()
