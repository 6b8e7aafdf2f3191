"""Our own recipes for a high accuracy in little time: Muon, on networks that suit a processor."""

from collections.abc import Iterator
from dataclasses import replace

from keras_cnnfam.recipes.datasets import CIFAR10
from keras_cnnfam.recipes.schema import Optimizer, Recipe, Schedule

_BASE = Recipe(
    name="resnet20_cifar10_fast",
    source="keras_cnnfam",
    model="resnet20",
    data=replace(CIFAR10, padding=2, label_smoothing=0.1),
    optimizer=Optimizer(lr=0.025, weight_decay=0.0, name="muon", momentum=0.8),
    schedule=Schedule("linear", warmup_fraction=0.02),
    batch_size=128,
    epochs=20,
)
_RESHAPED = replace(_BASE, data=replace(_BASE.data, holdout=0.05), batch_size=256)


def recipes() -> Iterator[Recipe]:
    yield _BASE
    yield replace(
        _RESHAPED,
        name="resnet9_cifar10_fast",
        model="resnet9",
        model_args={"width": 32},
        data=replace(_RESHAPED.data, first_size=24, padding=4, cutout=8, label_smoothing=0.2),
        optimizer=replace(_BASE.optimizer, lr=0.03),
        epochs=28,
    )
    yield replace(
        _RESHAPED,
        name="densenet_cifar10_fast",
        model="densenet_40_12",
        model_args={"depth": 13, "growth_rate": 48, "stem_pool": True},
        optimizer=replace(_BASE.optimizer, lr=0.035),
        epochs=14,
    )
    # These two shrink their maps as for ImageNet, so the images are enlarged.
    yield replace(
        _RESHAPED,
        name="mobilenet_cifar10_fast",
        model="mobilenet",
        model_args={
            "alpha": 0.75,
            "shallow": True,
            "activation": "relu",
            "dropout": 0,
            "bn_momentum": 0.9,
        },
        data=replace(_RESHAPED.data, image_size=96, first_size=48, padding=8),
        optimizer=replace(_BASE.optimizer, lr=0.027),
        epochs=19,
    )
    yield replace(
        _RESHAPED,
        name="squeezenet_cifar10_fast",
        model="squeezenet_simple_bypass",
        model_args={
            "base_e": 64,
            "incr_e": 64,
            "squeeze_ratio": 0.5,
            "dropout": 0,
            "pad_conv10": False,
        },
        data=replace(_RESHAPED.data, image_size=70, first_size=54, padding=6, cutout=12),
        optimizer=replace(_BASE.optimizer, lr=0.016),
        epochs=25,
    )
