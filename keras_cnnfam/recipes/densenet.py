"""The DenseNet paper's recipes, as its released Torch code runs them."""

from collections.abc import Iterator
from dataclasses import replace

from keras_cnnfam.recipes.datasets import CIFAR10, CIFAR100, SVHN
from keras_cnnfam.recipes.resnet import FB_IMAGENET, for_models
from keras_cnnfam.recipes.schema import Evaluation, Recipe, Schedule
from keras_cnnfam.zoo.variants import PAPERS

_SOURCE = f"{PAPERS['densenet']}, and its released code"
_SMALL_IMAGE_MODELS = (
    "densenet_40_12",
    "densenet_100_12",
    "densenet_100_24",
    "densenet_bc_100_12",
    "densenet_bc_250_24",
)

_CIFAR = replace(
    FB_IMAGENET,
    source=_SOURCE,
    data=CIFAR10,
    schedule=Schedule("step", drops=(0.5, 0.75)),
    batch_size=64,
    epochs=300,
)

_SVHN = replace(
    _CIFAR,
    model_args={"dropout": 0.2, "mean": 0.0, "std": 255.0},
    data=replace(SVHN, holdout=0.01),
    epochs=40,
    keep="best",
    open_choices={
        "data.holdout": "About 6,000 images choose the epoch; which ones is our own draw.",
        "model_args.std": "Pixels are only scaled to 0..1, as is usual for SVHN.",
    },
)

_IMAGENET = replace(FB_IMAGENET, source=_SOURCE, test=Evaluation(protocols=("10-crop",)))


def recipes() -> Iterator[Recipe]:
    for name, data in (("cifar10", CIFAR10), ("cifar100", CIFAR100)):
        augmented = replace(_CIFAR, data=data)
        bare = replace(_CIFAR, data=replace(data, augmentation="none"), model_args={"dropout": 0.2})
        yield from for_models(augmented, name, *_SMALL_IMAGE_MODELS, "densenet_bc_190_40")
        yield from for_models(bare, f"{name}_noaug", *_SMALL_IMAGE_MODELS)
    yield from for_models(_SVHN, "svhn", *_SMALL_IMAGE_MODELS)
    for depth in (121, 161, 169, 201, 264):
        yield from for_models(_IMAGENET, "imagenet", f"densenet{depth}")
