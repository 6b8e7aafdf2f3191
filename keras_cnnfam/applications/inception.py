"""Inception v3 (Szegedy et al. 2015), and Inception v4 and Inception-ResNet v2 (2016)."""

from dataclasses import dataclass, replace
from typing import Any

from keras import KerasTensor

from keras_cnnfam._support.errors import require_bool, require_choice, require_number
from keras_cnnfam.applications import inception_plans
from keras_cnnfam.applications.constructors import application
from keras_cnnfam.applications.heads import pooled_head, slim_auxiliary_head
from keras_cnnfam.applications.imagenet_utils import decode_predictions, preprocess_input
from keras_cnnfam.applications.inception_plans import Stage
from keras_cnnfam.applications.network import SLIM_INPUT, DescribedNetwork, mark_level
from keras_cnnfam.layers.inception import (
    InceptionModule,
    InceptionResidual,
    step_layers,
    style_parts,
)
from keras_cnnfam.layers.parts import SLIM_BN_EPSILON, TORCH_BN_MOMENTUM, Parts, chain

__all__ = ["InceptionResNetV2", "InceptionV3", "InceptionV4"]
__all__ += ["decode_predictions", "preprocess_input"]

_LEAST_SIZES = {299: 75, 151: 39, 79: 21}  # by the size that a stem is for


@dataclass(frozen=True, kw_only=True)
class InceptionOptions:
    """The options of every Inception network.

    Args:
        aux_heads: Add the auxiliary classifier as a second output, for training.
        aux_weight: Its weight in the loss.
        dropout: Rate before the classifier.
        pool_padding: Whether an average pool's zero border counts: "exclude" (as released) or
            "include" (torchvision's v3).
        bn_momentum: Momentum of the moving statistics. Long recipes use the released 0.9997.
    """

    aux_heads: bool = False
    aux_weight: float = 0.4
    dropout: float = 0.2
    pool_padding: str = "exclude"
    bn_momentum: float = TORCH_BN_MOMENTUM


@dataclass(kw_only=True)
class InceptionConfig(DescribedNetwork):
    plan: tuple[Stage, ...]
    bn_scale: bool
    aux_heads: bool
    aux_weight: float
    dropout: float
    pool_padding: str
    drop_path: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_bool("bn_scale", self.bn_scale)

    def parts(self, prefix: str) -> Parts:
        return replace(style_parts(super().parts(prefix), True), bn_scale=self.bn_scale)

    def body(self, x: KerasTensor, parts: Parts) -> KerasTensor:
        x, level = self._apply(self.plan[0], x, parts), int(self.plan[0].is_strided)
        last_level = sum(stage.is_strided for stage in self.plan)
        for stage in self.plan[1:]:
            if stage.is_strided:
                x = mark_level(level, x, parts)
                if level == last_level - 1:
                    parts.taps.append(x)
                level += 1
            x = self._apply(stage, x, parts)
        return mark_level(level, x, parts)

    def head(self, x: KerasTensor, classes: int, parts: Parts) -> KerasTensor:
        return pooled_head(x, classes, self.dropout, parts)

    def auxiliary_head(self, x: KerasTensor, classes: int, parts: Parts) -> KerasTensor:
        return slim_auxiliary_head(x, classes, parts)

    def _apply(self, stage: Stage, x: KerasTensor, parts: Parts) -> KerasTensor:
        if isinstance(stage.steps, str):
            return chain(step_layers(parts, stage.name, stage.steps), x)
        options = self.block_options(stage.name, parts)
        options |= {"bn_scale": self.bn_scale, "pool_padding": self.pool_padding}
        if stage.scale is None:
            return InceptionModule(stage.steps, **options).inline(x)
        residuals = [each.name for each in self.plan if each.scale]
        options["drop_path"] = self.drop_path * residuals.index(stage.name) / (len(residuals) - 1)
        unit = InceptionResidual(stage.steps, stage.scale, activate=stage.activate, **options)
        return unit.inline(x)


def _config(
    name: str, plan: tuple[Stage, ...], bn_scale: bool, size: int = 299, **options: Any
) -> InceptionConfig:
    return InceptionConfig(
        name=name,
        input=replace(SLIM_INPUT.sized(size), min_size=_LEAST_SIZES[size]),
        plan=plan,
        bn_scale=bn_scale,
        bn_epsilon=SLIM_BN_EPSILON,
        **vars(InceptionOptions(**options)),
    )


@application(options=InceptionOptions)
def InceptionV3(*, bn_scale: bool = False, stem_for: int = 299, **options: Any) -> InceptionConfig:
    """Inception v3 (Szegedy et al. 2015), for 299x299 images by default.

    Args:
        bn_scale: Give BN its learned scale, gamma, as torchvision and timm do.
        stem_for: The default input size, and the paper's stem for it: 299; 151, whose first
            convolution does not stride; or 79, which also leaves out the first pool.
    """
    require_choice("stem_for", stem_for, inception_plans.V3_STEMS)
    plan = (*inception_plans.V3_STEMS[stem_for], *inception_plans.V3_MODULES)
    return _config("inception_v3", plan, bn_scale, stem_for, **options)


@application(options=InceptionOptions)
def InceptionV4(*, bn_scale: bool = True, **options: Any) -> InceptionConfig:
    """Inception v4 (Szegedy et al. 2016), for 299x299 images by default.

    Args:
        bn_scale: Give BN its learned scale, gamma, as timm does.
    """
    return _config("inception_v4", inception_plans.V4, bn_scale, **options)


@application(options=InceptionOptions)
def InceptionResNetV2(
    *,
    residual_scale: float | None = None,
    bn_scale: bool = False,
    drop_path: float = 0.0,
    **options: Any,
) -> InceptionConfig:
    """Inception-ResNet v2 (Szegedy et al. 2016), for 299x299 images by default.

    Args:
        residual_scale: Multiplies each residual but the last, which is not scaled. By default as
            released: 0.17, 0.1 and 0.2 in the three stages.
        bn_scale: Give BN its learned scale, gamma, as timm does.
        drop_path: As for `ResNet50`.
    """
    require_number("drop_path", drop_path, at_least=0, below=1)
    plan = inception_plans.RESNET_V2
    if residual_scale is not None:
        require_number("residual_scale", residual_scale, above=0)
        plan = tuple(
            replace(stage, scale=residual_scale) if stage.scale and stage.activate else stage
            for stage in plan
        )
    return replace(_config("inception_resnet_v2", plan, bn_scale, **options), drop_path=drop_path)
