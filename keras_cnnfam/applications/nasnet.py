"""NASNet: Zoph et al., "Learning Transferable Architectures for Scalable Image Recognition"."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from keras import KerasTensor

from keras_cnnfam._support.errors import require_int, require_number
from keras_cnnfam.applications.constructors import Constructor, application, named
from keras_cnnfam.applications.heads import pooled_head, slim_auxiliary_head
from keras_cnnfam.applications.imagenet import decode_predictions, preprocess_input
from keras_cnnfam.applications.network import (
    CIFAR_INPUT,
    SLIM_INPUT,
    NormalizedNetwork,
    apply_block,
    mark_level,
)
from keras_cnnfam.layers.genotype import NASNET_A, OPERATIONS, read_genotype
from keras_cnnfam.layers.nas_cell import NASCell
from keras_cnnfam.layers.parts import (
    SLIM_BN_EPSILON,
    SLIM_BN_MOMENTUM,
    Parts,
    chain,
    torch_linear,
)

__all__ = [
    "NASNET_A",
    "OPERATIONS",
    "NASNetCIFAR",
    "NASNetLarge",
    "NASNetMobile",
    "decode_predictions",
    "preprocess_input",
]


@dataclass(frozen=True, kw_only=True)
class NASNetConfig(NormalizedNetwork):
    cells: int
    filters: int
    stem_filters: int | None  # None is CIFAR's stem
    drop_path: float
    dropout: float
    skips_reductions: bool = False
    genotype: Any = None
    pool_padding: str = "exclude"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_int("cells", self.cells)
        require_int("filters", self.filters, minimum=8 if self.stem_filters else 2)
        require_number("drop_path", self.drop_path, at_least=0, below=1)
        require_number("dropout", self.dropout, at_least=0, below=1)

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
        return mark_level(level, parts.relu("final")(h), parts)

    def head(self, x: KerasTensor, classes: int, parts: Parts) -> KerasTensor:
        return pooled_head(x, classes, self.dropout, replace(parts, initializer=torch_linear))

    def auxiliary_head(self, x: KerasTensor, classes: int, parts: Parts) -> KerasTensor:
        own = replace(parts, initializer=torch_linear)
        return slim_auxiliary_head(own.relu("entry")(x), classes, own)

    def _plan(self) -> Iterator[tuple[str, int, int]]:
        """Each cell's name, filters and stride."""
        if self.stem_filters:
            yield from (("stem1", self.filters // 4, 2), ("stem2", self.filters // 2, 2))
        for stage in range(3):
            filters = self.filters * 2**stage
            if stage:
                yield f"reduction{stage}", filters, 2
            for index in range(self.cells):
                yield f"cell{stage * self.cells + index + 1}", filters, 1


def _longest_path(cell: Mapping[str, Any]) -> int:
    """At most, in layers: ten for each block on the longest chain of them."""
    depths = {"h": 0, "p": 0}
    for number, (_, left, _, right, _) in enumerate(cell["blocks"], 1):
        depths[f"b{number}"] = 10 + max(depths[left], depths[right])
    return max(depths.values())


def _constructor(public_name: str, classes: int, paper: NASNetConfig) -> Constructor:
    @application(classes)
    def construct(
        *,
        genotype: Mapping[str, Any] | None = None,
        cells: int = paper.cells,
        filters: int = paper.filters,
        drop_path: float = paper.drop_path,
        dropout: float = paper.dropout,
        aux_heads: bool = False,
        aux_weight: float = 0.4,
        pool_padding: str = "exclude",
        bn_momentum: float = paper.bn_momentum,
    ) -> NASNetConfig:
        """NASNet (Zoph et al. 2018).

        Args:
            genotype: The two cells as plain data, like the default, `nasnet.NASNET_A`. They may
                name any of `nasnet.OPERATIONS`.
            cells: Normal cells in each of the three stages.
            filters: Width of the operations in the first stage.
            drop_path: Chance that the last cell drops an operation for an image; earlier cells
                drop less. `training.DropPathSchedule` raises it from 0 over a run.
            dropout: Rate before the classifier.
            aux_heads: Add the auxiliary classifier as a second output, for training.
            aux_weight: Its weight in the loss.
            pool_padding: Whether the zero border of a strided pool counts: "exclude" (as
                released) or "include" (keras.applications).
            bn_momentum: Momentum of the moving statistics. The ImageNet nets' 0.9997 needs some
                15,000 steps to forget their starting values. Use 0.9 for shorter runs.
        """
        return replace(
            paper,
            genotype=genotype,
            cells=cells,
            filters=filters,
            drop_path=drop_path,
            dropout=dropout,
            aux_heads=aux_heads,
            aux_weight=aux_weight,
            pool_padding=pool_padding,
            bn_momentum=bn_momentum,
        )

    return named(public_name, construct)


_CIFAR = NASNetConfig(
    name="nasnet_cifar",
    input=CIFAR_INPUT,
    cells=6,
    filters=32,
    stem_filters=None,
    drop_path=0.4,
    dropout=0.0,
)
_MOBILE = NASNetConfig(
    name="nasnet_mobile",
    input=SLIM_INPUT,
    cells=4,
    filters=44,
    stem_filters=32,
    drop_path=0.0,
    dropout=0.5,
    bn_momentum=SLIM_BN_MOMENTUM,
    bn_epsilon=SLIM_BN_EPSILON,
)
_LARGE = replace(
    _MOBILE,
    name="nasnet_large",
    input=SLIM_INPUT.sized(331),
    cells=6,
    filters=168,
    stem_filters=96,
    drop_path=0.3,
    skips_reductions=True,
)

NASNetCIFAR = _constructor("NASNetCIFAR", 10, _CIFAR)
NASNetMobile = _constructor("NASNetMobile", 1000, _MOBILE)
NASNetLarge = _constructor("NASNetLarge", 1000, _LARGE)
