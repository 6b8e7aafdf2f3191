"""NASNet: Zoph et al., "Learning Transferable Architectures for Scalable Image Recognition"."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from keras import KerasTensor

from keras_cnnfam._support.errors import require_int, require_number
from keras_cnnfam._support.files import PathLike
from keras_cnnfam.applications.constructors import application, named
from keras_cnnfam.applications.heads import slim_auxiliary_head
from keras_cnnfam.applications.imagenet_utils import decode_predictions, preprocess_input
from keras_cnnfam.applications.network import (
    CIFAR_INPUT,
    SLIM_INPUT,
    NormalizedNetwork,
    apply_block,
    mark_level,
)
from keras_cnnfam.layers.genotype import NASNET_A, OPERATIONS, read_genotype
from keras_cnnfam.layers.nas_cell import NASCell
from keras_cnnfam.layers.parts import SLIM_BN_EPSILON, TORCH_BN_MOMENTUM, Parts, chain, torch_linear

__all__ = ["NASNET_A", "OPERATIONS", "NASNetCIFAR", "NASNetLarge", "NASNetMobile"]
__all__ += ["decode_predictions", "preprocess_input"]


@dataclass(kw_only=True)
class NASNetConfig(NormalizedNetwork):
    """NASNet (Zoph et al. 2018), for 32x32 images.

    Args:
        genotype: The two cells as plain data, like the default, `nasnet.NASNET_A`, or the
            `genotype.json` of a search. They may name any of `nasnet.OPERATIONS`.
        cells: Normal cells in each of the three stages.
        filters: Width of the operations in the first stage.
        drop_path: Chance that the last cell drops an operation for an image; earlier cells
            drop less. `training.DropPathSchedule` raises it from 0 over a run.
        dropout: Rate before the classifier.
        aux_heads: Add the auxiliary classifier as a second output, for training.
        aux_weight: Its weight in the loss.
        pool_padding: Whether the zero border of a strided pool counts: "exclude" (as
            released) or "include" (keras.applications).
        bn_momentum: Momentum of the moving statistics. Long recipes use the released 0.9997.
    """

    genotype: Mapping[str, Any] | PathLike | None = None
    cells: int = 6
    filters: int = 32
    drop_path: float = 0.4
    dropout: float = 0.0
    aux_heads: bool = False
    aux_weight: float = 0.4
    pool_padding: str = "exclude"
    bn_momentum: float = TORCH_BN_MOMENTUM

    name, input, skips_reductions = "nasnet_cifar", CIFAR_INPUT, False
    stem_filters = 0  # which is CIFAR's stem

    def __post_init__(self) -> None:
        super().__post_init__()
        require_int("cells", self.cells)
        require_int("filters", self.filters, minimum=8 if self.stem_filters else 2)
        require_number("drop_path", self.drop_path, at_least=0, below=1)

    def body(self, x: KerasTensor, parts: Parts) -> KerasTensor:
        genotype = read_genotype(NASNET_A if self.genotype is None else self.genotype)
        if self.stem_filters:
            stem, level = parts.conv("stem", self.stem_filters, 3, 2, "valid"), 1
        else:
            stem, level = parts.conv("stem", 3 * self.filters, 3), 0
        h = p = chain([*stem, *parts.bn("stem")], x)
        previous, plan = "raw", list(self._plan())
        longest_path = len(plan) * (max(map(_longest_path, genotype.values())) + 10)
        for number, (name, filters, strides) in enumerate(plan, 1):
            if strides > 1:
                h, level = mark_level(level, h, parts), level + 1
            if name == "reduction2":
                parts.taps.append(h)
            cell = NASCell(
                genotype["reduction" if strides > 1 else "normal"],
                filters,
                strides,
                previous=previous,
                drop_path=self.drop_path * number / len(plan),
                pool_padding=self.pool_padding,
                **self.block_options(name, parts),
            )
            output = apply_block(cell, [h, p], longest_path)
            p = p if self.skips_reductions and name.startswith("reduction") else h
            h, previous = output, "reduce" if strides > 1 else "project"
        return mark_level(level, parts.act("final")(h), parts)

    def auxiliary_head(self, x: KerasTensor, classes: int, parts: Parts) -> KerasTensor:
        own = replace(parts, initializer=torch_linear)
        return slim_auxiliary_head(own.act("entry")(x), classes, own)

    def _plan(self) -> Iterator[tuple[str, int, int]]:
        """Yield each cell's name, filters and stride."""
        if self.stem_filters:
            yield from (("stem1", self.filters // 4, 2), ("stem2", self.filters // 2, 2))
        for stage in range(3):
            filters = self.filters * 2**stage
            if stage:
                yield f"reduction{stage}", filters, 2
            for index in range(self.cells):
                yield f"cell{stage * self.cells + index + 1}", filters, 1


def _longest_path(cell: Mapping[str, Any]) -> int:
    """Return a bound on a cell's depth in layers: ten for each block on its longest chain."""
    depths = {"h": 0, "p": 0}
    for number, (_, left, _, right, _) in enumerate(cell["blocks"], 1):
        depths[f"b{number}"] = 10 + max(depths[left], depths[right])
    return max(depths.values())


@dataclass(kw_only=True)
class _Mobile(NASNetConfig):
    __doc__ = str(NASNetConfig.__doc__).replace("32x32 images", "224x224 images on a phone")
    name, input, stem_filters, bn_epsilon = "nasnet_mobile", SLIM_INPUT, 32, SLIM_BN_EPSILON
    cells: int = 4
    filters: int = 44
    drop_path: float = 0.0
    dropout: float = 0.5


@dataclass(kw_only=True)
class _Large(_Mobile):
    __doc__ = str(NASNetConfig.__doc__).replace("32x32 images", "331x331 images")
    name, input, stem_filters, skips_reductions = "nasnet_large", SLIM_INPUT.sized(331), 96, True
    cells: int = 6
    filters: int = 168
    drop_path: float = 0.3


NASNetCIFAR = named("NASNetCIFAR", application(10)(NASNetConfig))
NASNetMobile = named("NASNetMobile", application(leading="input_shape")(_Mobile))
NASNetLarge = named("NASNetLarge", application(leading="input_shape")(_Large))
