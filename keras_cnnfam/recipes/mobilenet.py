"""MobileNet's recipe. The paper gives no numbers, and points to Inception v3's training."""

from collections.abc import Iterator
from dataclasses import replace

from keras_cnnfam.recipes.datasets import IMAGENET
from keras_cnnfam.recipes.resnet import for_models
from keras_cnnfam.recipes.schema import Optimizer, Recipe, Schedule
from keras_cnnfam.zoo.variants import PAPERS

_SLIM = "Not in the paper; the default of TF-slim's trainer."

_IMAGENET = Recipe(
    name="mobilenet_imagenet",
    source=f"{PAPERS['mobilenet']}, and its released TF-slim code",
    model="mobilenet",
    data=replace(IMAGENET, augmentation="mobilenet"),
    optimizer=Optimizer(name="rmsprop", lr=0.045, weight_decay=4e-5, decay_on=("conv", "dense")),
    schedule=Schedule("exponential", factor=0.94, every_epochs=2),
    batch_size=32,
    epochs=100,
    open_choices={
        "data.augmentation": "The paper limits small crops without a number. Ours keep at least "
        "a quarter of the image.",
        "optimizer.lr": "Not in the paper; Inception v3's.",
        "optimizer.weight_decay": "Not in the paper; the released code's.",
        "optimizer.momentum": _SLIM,
        "optimizer.rho": _SLIM,
        "optimizer.epsilon": _SLIM,
        "schedule.factor": _SLIM,
        "schedule.every_epochs": _SLIM,
        "batch_size": "Not in the paper; that of one of Inception v3's replicas.",
        "epochs": "Not in the paper; Inception v3's.",
    },
)


def recipes() -> Iterator[Recipe]:
    suffixes = ("", "_075", "_050", "_025", "_shallow", "_full_conv")
    return for_models(_IMAGENET, "imagenet", *(f"mobilenet{suffix}" for suffix in suffixes))
