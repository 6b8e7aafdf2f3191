"""The recipes of LeNet-5, AlexNet, VGG and All-CNN."""

from collections.abc import Iterator
from dataclasses import replace

from keras_cnnfam.recipes.datasets import CIFAR10, CIFAR100, IMAGENET, MNIST
from keras_cnnfam.recipes.resnet import for_models
from keras_cnnfam.recipes.schema import Evaluation, Optimizer, Recipe, Schedule
from keras_cnnfam.zoo.variants import PAPERS

_PLATEAU_CHOICES = {
    "schedule.patience": "The paper does not say what a plateau is.",
    "data.holdout": "Plateaus are judged on held-out training images, not on the test set.",
    "optimizer.decay_on": "Not in the paper; the kernels.",
}

_LENET = Recipe(
    name="lenet5_mnist",
    source=PAPERS["lenet"],
    model="lenet5",
    data=MNIST,
    optimizer=Optimizer(lr=5e-4, weight_decay=0.0, momentum=0.0),
    schedule=Schedule("step", drops=(0.1, 0.25, 0.4, 0.6), factors=(0.4, 0.5, 0.5, 0.2)),
    batch_size=1,
    epochs=20,
    open_choices={
        "optimizer.name": "The paper divides each weight's rate by an estimate of its curvature "
        "(diagonal Levenberg-Marquardt). We use its rates with plain SGD and cross-entropy.",
        "epochs": "From summaries of the paper.",
    },
)

_ALEXNET = Recipe(
    name="alexnet_imagenet",
    source=PAPERS["alexnet"],
    model="alexnet",
    data=replace(IMAGENET, image_size=227, augmentation="alexnet", holdout=0.01),
    optimizer=Optimizer(lr=0.01, weight_decay=5e-4, decay_on=("conv", "dense")),
    schedule=Schedule("plateau"),
    test=Evaluation(protocols=("10-crop",)),
    batch_size=128,
    epochs=90,
    open_choices={
        **_PLATEAU_CHOICES,
        "data.image_size": "The paper's 224 does not give its 55x55 first map; 227 does.",
    },
)

_VGG = replace(
    _ALEXNET,
    source=PAPERS["vgg"],
    data=replace(IMAGENET, augmentation="vgg", holdout=0.01),
    test=Evaluation(protocols=("dense",), scales=(256, 384, 512), mirror=True),
    batch_size=256,
    epochs=None,
    steps=370_000,
    open_choices={
        **_PLATEAU_CHOICES,
        "model": "The paper starts deeper nets from a trained VGG-11, and adds that Glorot's "
        "initialisation, which we use, does as well.",
        "data.augmentation": "The paper's jittered scale. It also trains at a fixed 256 or 384.",
    },
)

_UNCONFIRMED = "From summaries of the paper."
_ALLCNN = Recipe(
    name="allcnn_cifar10",
    source=PAPERS["allcnn"],
    model="allcnn",
    model_args={"revive_classes": False},
    data=replace(CIFAR10, normalization="zca", padding=5),
    optimizer=Optimizer(lr=0.01, weight_decay=1e-3, decay_on=("conv",)),
    schedule=Schedule("step", drops=(200 / 350, 250 / 350, 300 / 350)),
    batch_size=128,
    epochs=350,
    open_choices={
        "optimizer.lr": "The paper picks one of 0.25, 0.1, 0.05 and 0.01 for each net.",
        "optimizer.weight_decay": _UNCONFIRMED,
        "optimizer.decay_on": "Not in the paper; the kernels.",
        "schedule.drops": _UNCONFIRMED,
        "batch_size": "Our choice.",
        "data.normalization": "The regularisers of contrast normalisation and ZCA are ours. Both "
        "are layers of the model, so they follow the shifts and flips.",
    },
)


def recipes() -> Iterator[Recipe]:
    yield from for_models(_LENET, "mnist", "lenet5", "lenet5_simplified")
    yield _ALEXNET
    yield from for_models(_VGG, "imagenet", "vgg11", "vgg13", "vgg16_c", "vgg16", "vgg19")
    bare = replace(_ALLCNN, data=replace(_ALLCNN.data, augmentation="none"))
    controls = ("allcnn_strided", "allcnn_base", "allcnn_convpool")
    yield _ALLCNN
    yield from for_models(bare, "cifar10_noaug", "allcnn", *controls)
    cifar100 = replace(CIFAR100, normalization="zca", padding=5)
    yield from for_models(replace(_ALLCNN, data=cifar100), "cifar100", "allcnn")
