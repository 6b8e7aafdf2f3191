"""The recipes of the two ResNet papers, and of fb.resnet.torch."""

from collections.abc import Iterator
from dataclasses import replace

from keras_cnnfam.recipes.datasets import CIFAR10, CIFAR100, IMAGENET
from keras_cnnfam.recipes.schema import Evaluation, Optimizer, Recipe, Schedule
from keras_cnnfam.zoo.variants import PAPERS, VARIANTS

_SGD = Optimizer(lr=0.1, weight_decay=1e-4, decay_on=("conv",))
_DECAY_CHOICE = {
    "optimizer.decay_on": "Not in the paper. The fb.resnet.torch README says convolutions only."
}
_MEAN_CHOICE = {
    "data.normalization": "A mean per channel, not per pixel, so that the model takes any size."
}

_CIFAR = Recipe(
    name="resnet20_cifar10",
    source=PAPERS["resnet"],
    model="resnet20",
    data=replace(CIFAR10, normalization="pixel"),
    optimizer=_SGD,
    schedule=Schedule("step", drops=(32 / 64, 48 / 64)),
    batch_size=128,
    steps=64_000,
    open_choices=_DECAY_CHOICE,
)

_CIFAR_WARM = replace(
    _CIFAR,
    schedule=replace(_CIFAR.schedule, warmup_steps=400, warmup_lr=0.01),
    open_choices={
        **_DECAY_CHOICE,
        "schedule.warmup_steps": "Depth 110 warms up until training error is under 80%, which "
        "the paper puts at about 400 steps. Its plain twin and depth 1202 get the same.",
    },
)

_IMAGENET = Recipe(
    name="resnet50_imagenet",
    source=PAPERS["resnet"],
    model="resnet50",
    data=replace(IMAGENET, augmentation="scale_jitter", holdout=0.01),
    optimizer=_SGD,
    schedule=Schedule("plateau"),
    test=Evaluation(protocols=("10-crop", "dense")),
    batch_size=256,
    steps=600_000,
    open_choices={
        **_DECAY_CHOICE,
        **_MEAN_CHOICE,
        "schedule.patience": "The paper does not say what a plateau is.",
        "schedule.max_drops": "The paper does not limit the drops.",
        "data.holdout": "Plateaus are judged on held-out training images, not on the test set.",
    },
)

FB_IMAGENET = Recipe(
    name="resnet50_v1_5_imagenet",
    source="Gross and Wilber 2016, fb.resnet.torch",
    model="resnet50_v1_5",
    data=IMAGENET,
    optimizer=Optimizer(lr=0.1, weight_decay=1e-4, nesterov=True, style="torch"),
    schedule=Schedule("step", drops=(30 / 90, 60 / 90)),
    batch_size=256,
    epochs=90,
)

_IDENTITY_CIFAR = replace(_CIFAR_WARM, source=PAPERS["identity"], open_choices=_DECAY_CHOICE)

_IDENTITY_IMAGENET = replace(
    FB_IMAGENET,
    source=PAPERS["identity"],
    data=replace(IMAGENET, augmentation="scale_jitter"),
    optimizer=_SGD,
    test=Evaluation(protocols=("1-crop",), crop_size=320),
    open_choices={
        **_DECAY_CHOICE,
        **_MEAN_CHOICE,
        "epochs": "The paper drops the rate at epochs 30 and 60; 90 is fb.resnet.torch's length.",
    },
)


def for_models(base: Recipe, dataset: str, *models: str) -> Iterator[Recipe]:
    return (replace(base, name=f"{model}_{dataset}", model=model) for model in models)


def recipes() -> Iterator[Recipe]:
    for depth in (20, 32, 44, 56):
        yield from for_models(_CIFAR, "cifar10", f"resnet{depth}", f"plain{depth}")
    yield from for_models(_CIFAR_WARM, "cifar10", "resnet110", "plain110", "resnet1202")
    yield from for_models(_IMAGENET, "imagenet", "resnet18", "resnet18_a", "plain18")
    yield from for_models(_IMAGENET, "imagenet", "resnet34", "resnet34_a", "resnet34_c", "plain34")
    for depth in (50, 101, 152):
        yield from for_models(_IMAGENET, "imagenet", f"resnet{depth}")
        yield from for_models(FB_IMAGENET, "imagenet", f"resnet{depth}_v1_5")

    yield from for_models(_IDENTITY_CIFAR, "cifar10", "resnet110v2", "resnet164v2", "resnet1001v2")
    cifar100 = replace(_IDENTITY_CIFAR, data=replace(CIFAR100, normalization="pixel"))
    yield from for_models(cifar100, "cifar100", "resnet164v2", "resnet1001v2")
    ablations = (name for name in VARIANTS if name.startswith(("resnet110_", "resnet164_")))
    yield from for_models(_IDENTITY_CIFAR, "cifar10", "resnet164", *ablations)
    yield from for_models(cifar100, "cifar100", "resnet164")
    for depth in (50, 101, 152, 200):
        yield from for_models(_IDENTITY_IMAGENET, "imagenet", f"resnet{depth}v2")
