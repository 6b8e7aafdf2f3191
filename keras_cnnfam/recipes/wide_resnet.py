"""Wide ResNet's recipes."""

from collections.abc import Iterator
from dataclasses import replace

from keras_cnnfam.recipes.datasets import CIFAR10, CIFAR100
from keras_cnnfam.recipes.resnet import FB_IMAGENET, for_models
from keras_cnnfam.recipes.schema import Optimizer, Recipe, Schedule
from keras_cnnfam.zoo.variants import PAPERS

_SOURCE = f"{PAPERS['wide_resnet']}, and its released code"

_CIFAR = Recipe(
    name="wide_resnet28_10_cifar10",
    source=_SOURCE,
    model="wide_resnet28_10",
    data=CIFAR10,
    optimizer=Optimizer(lr=0.1, weight_decay=5e-4, nesterov=True, style="torch"),
    schedule=Schedule("step", drops=(0.3, 0.6, 0.8), factor=0.2),
    batch_size=128,
    epochs=200,
    open_choices={"data.augmentation": "The authors pad by reflection, and we pad with zeros."},
)


def recipes() -> Iterator[Recipe]:
    for name, data in (("cifar10", CIFAR10), ("cifar100", CIFAR100)):
        yield from for_models(replace(_CIFAR, data=data), name, "wide_resnet28_10")
    yield from for_models(replace(FB_IMAGENET, source=_SOURCE), "imagenet", "wide_resnet50_2")
