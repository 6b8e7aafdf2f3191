"""The spaces that `cnnfam search` knows by name, and what the user asks of a search."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from keras_cnnfam._support.errors import UsageError, describe_unknown
from keras_cnnfam._support.quantities import Budget
from keras_cnnfam.experiments.search.strategies import DEFAULT_STRATEGY
from keras_cnnfam.zoo.variants import DETECTORS, VARIANTS


@dataclass(frozen=True)
class Space:
    """A model for thumbnails and one for larger images, what to vary in it, and how by default.

    `varies` names choices that are worked out later: "cells", "resolution" or "recipe". `fixed`
    holds for every network, and `for_children` until the best are retrained.
    """

    models: tuple[str, str]
    choices: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    varies: str | None = None
    fixed: Mapping[str, Any] = field(default_factory=dict)
    for_children: Mapping[str, Any] = field(default_factory=dict)
    recipe: str | None = None
    strategy: str = DEFAULT_STRATEGY
    trials: int = 40
    finalists: int = 3
    stops_early: bool = True


SPACES = {
    "nasnet": Space(
        ("nasnet_cifar", "nasnet_mobile"),
        varies="cells",
        fixed={"cells": 2, "filters": 16, "drop_path": 0.1},
        for_children={"cells": 1, "filters": 8, "drop_path": 0.0},
    ),
    "nasnet_paper": Space(
        ("nasnet_cifar",) * 2,
        varies="cells",
        for_children={"cells": 2, "epochs": 20},
        recipe="nasnet_cifar_cifar10",
        strategy="controller_paper",
        trials=20_000,
        finalists=250,
        stops_early=False,
    ),
    "squeezenet": Space(
        ("squeezenet1_1",) * 2,
        {
            "base_e": [64, 128, 192],
            "incr_e": [32, 64, 128],
            "freq": [2, 4],
            "pct_3x3": [0.125, 0.25, 0.5, 0.75],
            "squeeze_ratio": [0.125, 0.25, 0.5, 0.75],
            "bypass": [None, "simple", "complex"],
        },
    ),
    "mobilenet": Space(
        ("mobilenet",) * 2,
        {"alpha": [0.25, 0.5, 0.75, 1.0], "depth_multiplier": [1, 2], "shallow": [False, True]},
        "resolution",
    ),
    "resnext": Space(
        ("resnext29_8x64d", "resnext50_32x4d"),
        {"cardinality": [1, 2, 4, 8, 16, 32], "bottleneck_width": [2, 4, 8, 16]},
    ),
    "densenet": Space(
        ("densenet_bc_40_12",) * 2,
        {"depth": [16, 22, 40, 58], "growth_rate": [8, 12, 16, 24], "compression": [0.5, 1.0]},
    ),
    "resnet": Space(
        ("resnet20",) * 2,
        {
            "depth": [8, 14, 20, 32],
            "shortcut": ["A", "B"],
            "ordering": ["original", "preactivation"],
        },
    ),
    "recipe": Space(("resnet20", "resnet18"), varies="recipe"),
}


def space_named(name: str) -> Space:
    """Return the search space of a name.

    A model's name gives a space with no choices but the user's.
    """
    if name.lower() in SPACES:
        return SPACES[name.lower()]
    if name.lower() not in VARIANTS | DETECTORS:
        raise UsageError(describe_unknown("space or model", name, [*SPACES, *VARIANTS, *DETECTORS]))
    return Space((name.lower(),) * 2)


@dataclass(frozen=True)
class Request:
    """A search for a network. Keys are a recipe's, or else arguments of the model's constructor."""

    space: Space
    data: str | None
    task: str | None = None
    recipe: str | None = None
    choices: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    fixed: Mapping[str, Any] = field(default_factory=dict)
    for_children: Mapping[str, Any] = field(default_factory=dict)
    budget: Budget | None = None
    devices: Mapping[str, Any] = field(default_factory=dict)
