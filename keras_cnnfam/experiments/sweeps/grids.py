"""The papers' design spaces, and grids of the user's, as lists of points. Imports no Keras."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from keras_cnnfam._support.errors import UsageError

Point = dict[str, Any]

_MOST_POINTS = 10_000


@dataclass(frozen=True)
class Preset:
    """`fixed` holds the constructor arguments that all points share; `cost` is the paper's axis."""

    model: str
    points: Sequence[Point]
    cost: str
    fixed: Point = field(default_factory=dict)


def product(grid: Mapping[str, Sequence[Any]], points: Sequence[Point] = ({},)) -> list[Point]:
    """Return each of `points` with every combination of the grid's values, in place of its own."""
    for key, values in grid.items():
        if isinstance(values, str) or not hasattr(values, "__len__") or not len(values):
            raise UsageError(f"The grid needs a list of values for {key}; got {values!r}.")
    if len(points) * math.prod(map(len, grid.values())) > _MOST_POINTS:
        raise UsageError(f"A sweep has at most {_MOST_POINTS:,} points.")
    combined = (
        point | dict(zip(grid, map(_plain, values), strict=True))
        for point in points
        for values in itertools.product(*grid.values())
    )
    return list({repr(sorted(point.items())): point for point in combined}.values())


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


PRESETS = {
    "squeezenet_squeeze_ratio": Preset(
        "squeezenet", product({"squeeze_ratio": [0.125, 0.25, 0.5, 0.75, 1.0]}), "megabytes"
    ),
    "squeezenet_pct_3x3": Preset(
        "squeezenet",
        product({"pct_3x3": [0.01, 0.125, 0.25, 0.375, 0.5, 0.625, 0.75, 0.875, 0.99]}),
        "megabytes",
        {"squeeze_ratio": 0.5},
    ),
    "squeezenet_bypass": Preset(
        "squeezenet", product({"bypass": [None, "simple", "complex"]}), "megabytes"
    ),
    "squeezenet_downsampling": Preset(
        "squeezenet",
        product({"pools_after": [[1, 2, 3], [1, 3, 5], [1, 4, 8], [4, 6, 8], [6, 7, 8]]}),
        "macs",
    ),
    "mobilenet_width_resolution": Preset(
        "mobilenet",
        product({"alpha": [1.0, 0.75, 0.5, 0.25], "resolution": [224, 192, 160, 128]}),
        "macs",
    ),
    "mobilenet_thin_shallow": Preset(
        "mobilenet", [{"alpha": 0.75, "shallow": False}, {"alpha": 1.0, "shallow": True}], "macs"
    ),
    "densenet_growth_compression": Preset(
        "densenet_bc_100_12",
        product({"growth_rate": [12, 24, 40], "compression": [0.5, 1.0]}),
        "params",
    ),
    "resnext_cardinality": Preset(
        "resnext50_32x4d",
        [
            {"cardinality": paths, "bottleneck_width": width}
            for paths, width in ((1, 64), (2, 40), (4, 24), (8, 14), (32, 4))
        ],
        "macs",
    ),
    "senet_reduction": Preset("seresnet50", product({"reduction": [2, 4, 8, 16, 32]}), "params"),
}
