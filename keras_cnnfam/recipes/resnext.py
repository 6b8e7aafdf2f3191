"""The recipes of ResNeXt and of SENet."""

from collections.abc import Iterator
from dataclasses import replace

from keras_cnnfam.recipes.datasets import CIFAR10, CIFAR100, IMAGENET
from keras_cnnfam.recipes.resnet import FB_IMAGENET, for_models
from keras_cnnfam.recipes.schema import Optimizer, Recipe, Schedule
from keras_cnnfam.zoo.variants import PAPERS

_IMAGENET = replace(
    FB_IMAGENET,
    source=f"{PAPERS['resnext']}, and its released code",
    schedule=Schedule("step", drops=(0.3, 0.6, 0.9)),
    epochs=100,
)

_CIFAR = replace(
    _IMAGENET,
    optimizer=replace(_IMAGENET.optimizer, weight_decay=5e-4),
    schedule=Schedule("step", drops=(0.5, 0.75)),
    batch_size=128,
    epochs=300,
)

_SE = replace(
    _IMAGENET,
    source=PAPERS["senet"],
    data=replace(IMAGENET, augmentation="senet"),
    optimizer=Optimizer(lr=0.6, weight_decay=1e-4),
    batch_size=1024,
    open_choices={
        "optimizer.weight_decay": "Our choice: ResNet's.",
        "optimizer.decay_on": "Not in the paper; every weight, as is Caffe's default.",
        "data.augmentation": "That of the released models.",
    },
)

_SENET154 = replace(
    _SE,
    data=replace(_SE.data, label_smoothing=0.1),
    optimizer=replace(_SE.optimizer, lr=1.0),
    batch_size=2048,
    open_choices={
        **_SE.open_choices,
        "data.label_smoothing": "The paper gives no amount; Inception v3's.",
        "epochs": "The paper also freezes BN for an unstated last few epochs. We do not.",
    },
)


def recipes() -> Iterator[Recipe]:
    sizes = ("50_32x4d", "101_32x4d", "101_32x8d", "101_64x4d")
    yield from for_models(_IMAGENET, "imagenet", *(f"resnext{size}" for size in sizes))
    for name, data in (("cifar10", CIFAR10), ("cifar100", CIFAR100)):
        yield from for_models(
            replace(_CIFAR, data=data), name, "resnext29_8x64d", "resnext29_16x64d"
        )
    yield from for_models(_SE, "imagenet", "seresnet50", "seresnet101", "seresnet152")
    yield from for_models(_SE, "imagenet", "seresnext50_32x4d", "seresnext101_32x4d")
    yield from for_models(_SENET154, "imagenet", "senet154")
