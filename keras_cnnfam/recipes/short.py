"""Our own recipes: the best accuracy that we found in few epochs, judged on held-out images."""

from collections.abc import Iterator
from dataclasses import replace

from keras_cnnfam.recipes.datasets import CIFAR10
from keras_cnnfam.recipes.schema import Data, Optimizer, Recipe, Schedule

_BASE = Recipe(
    name="resnet20_cifar10_short",
    source="keras_cnnfam, tuned on held-out training images",
    model="resnet20",
    data=replace(CIFAR10, padding=2, holdout=0.05, label_smoothing=0.1),
    optimizer=Optimizer(
        lr=0.2, weight_decay=5e-4, decay_on=("conv", "dense"), nesterov=True, style="torch"
    ),
    schedule=Schedule("linear", warmup_fraction=0.15),
    batch_size=128,
    epochs=15,
    keep="best",
)


def recipes() -> Iterator[Recipe]:
    yield replace(
        _BASE,
        name="quickstart",
        model="resnet8",
        data=Data("quickstart", 10, 28, "pad_crop", "channel", 1, 0.05, label_smoothing=0.1),
        batch_size=64,
        epochs=8,
    )
    # Half the batch at the same rate decays the weights twice as often.
    yield replace(_BASE, batch_size=64, optimizer=replace(_BASE.optimizer, weight_decay=2.5e-4))
    yield replace(
        _BASE,
        name="densenet_bc_40_12_cifar10_short",
        model="densenet_bc_40_12",
        batch_size=64,
        epochs=2,
    )
    yield replace(
        _BASE,
        name="mobilenet_cifar10_short",
        model="mobilenet",
        model_args={"bn_momentum": 0.9},
        data=replace(_BASE.data, image_size=64, padding=4),
        epochs=4,
    )
    yield replace(
        _BASE,
        name="squeezenet_simple_bypass_cifar10_short",
        model="squeezenet_simple_bypass",
        data=replace(_BASE.data, image_size=64, padding=4),
        optimizer=replace(_BASE.optimizer, lr=0.04, weight_decay=2e-4, clip_norm=2.0),
        batch_size=64,
        epochs=6,
    )
