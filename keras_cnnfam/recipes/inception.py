"""The recipes of GoogLeNet, the later Inception networks, Xception and NASNet."""

from collections.abc import Iterator
from dataclasses import replace

from keras_cnnfam.recipes.datasets import CIFAR10, IMAGENET
from keras_cnnfam.recipes.resnet import for_models
from keras_cnnfam.recipes.schema import KERNELS, Evaluation, Optimizer, Recipe, Schedule
from keras_cnnfam.zoo.variants import PAPERS

_REPLICA = "Not in the paper; the Caffe replica's."
_RELEASED = "Not in the paper; the released code's."
_SUMMED_REPLICAS = "The authors' replicas as one batch; each part is one replica's."

_GOOGLENET = Recipe(
    name="googlenet_imagenet",
    source=f"{PAPERS['googlenet']}, and its Caffe replica",
    model="googlenet",
    model_args={"aux_heads": True},
    data=replace(IMAGENET, augmentation="googlenet"),
    optimizer=Optimizer(lr=0.01, weight_decay=2e-4, decay_on=KERNELS, averaging=0.9999),
    schedule=Schedule("exponential", factor=0.96, every_epochs=8),
    test=Evaluation(protocols=("10-crop", "144-crop")),
    batch_size=32,
    epochs=250,
    open_choices={
        "optimizer.lr": _REPLICA,
        "optimizer.weight_decay": _REPLICA,
        "optimizer.averaging": "The paper averages weights, and gives no decay; NASNet's.",
        "data.augmentation": "The strength of the colour jitter is fb.resnet.torch's.",
        "batch_size": "Our choice.",
        "epochs": "Our choice.",
    },
)

_V3 = Recipe(
    name="inception_v3_imagenet",
    source=f"{PAPERS['inception_v3']}, and its released code",
    model="inception_v3",
    model_args={"aux_heads": True},
    data=replace(IMAGENET, image_size=299, augmentation="inception", label_smoothing=0.1),
    optimizer=Optimizer(
        name="rmsprop",
        lr=0.045,
        weight_decay=4e-5,
        decay_on=KERNELS,
        clip_norm=2.0,
        averaging=0.9999,
    ),
    schedule=Schedule("exponential", factor=0.94, every_epochs=2),
    batch_size=50 * 32,
    accumulation=50,
    epochs=100,
    open_choices={
        "optimizer.momentum": _RELEASED,
        "optimizer.weight_decay": _RELEASED,
        "optimizer.averaging": "The paper averages weights, and gives no decay; NASNet's.",
        "batch_size": _SUMMED_REPLICAS,
    },
)

_V4 = replace(
    _V3,
    source=f"{PAPERS['inception_v4']}, and its released code",
    open_choices={
        **_V3.open_choices,
        **dict.fromkeys(
            ("batch_size", "epochs", "optimizer.clip_norm", "data.label_smoothing"),
            "Our choice: Inception v3's.",
        ),
    },
)

_XCEPTION = Recipe(
    name="xception_imagenet",
    source=PAPERS["xception"],
    model="xception",
    model_args={"dropout": 0.5},
    data=replace(IMAGENET, image_size=299, augmentation="inception"),
    optimizer=Optimizer(lr=0.045, weight_decay=1e-5, decay_on=KERNELS, averaging=0.9999),
    schedule=_V3.schedule,
    batch_size=_V3.batch_size,
    accumulation=_V3.accumulation,
    epochs=100,
    open_choices={
        "optimizer.averaging": _V3.open_choices["optimizer.averaging"],
        **dict.fromkeys(
            ("data.augmentation", "batch_size", "epochs"), "Not in the paper; Inception v3's."
        ),
    },
)

_NASNET_SOURCE = f"{PAPERS['nasnet']}, and its released code"

_NASNET_CIFAR = Recipe(
    name="nasnet_cifar_cifar10",
    source=_NASNET_SOURCE,
    model="nasnet_cifar",
    model_args={"aux_heads": True},
    data=CIFAR10,
    optimizer=Optimizer(lr=0.025, weight_decay=5e-4, decay_on=KERNELS, clip_norm=5.0),
    schedule=Schedule("cosine"),
    batch_size=32,
    epochs=600,
)

_NASNET_MOBILE = replace(
    _V3,
    source=_NASNET_SOURCE,
    data=replace(_V3.data, image_size=224),
    optimizer=replace(_V3.optimizer, lr=0.04 * 50, clip_norm=10.0),
    schedule=Schedule("exponential", factor=0.97, every_epochs=2.4),
    epochs=350,
    open_choices={"batch_size": _SUMMED_REPLICAS, "epochs": "Our choice."},
)

_NASNET_LARGE = replace(
    _NASNET_MOBILE,
    data=replace(_V3.data, image_size=331),
    optimizer=replace(_NASNET_MOBILE.optimizer, lr=0.015 * 100, weight_decay=5e-5),
    batch_size=100 * 16,
    accumulation=100,
)


def recipes() -> Iterator[Recipe]:
    yield _XCEPTION
    yield from (_GOOGLENET, _V3)
    yield from for_models(_V4, "imagenet", "inception_v4", "inception_resnet_v2")
    yield _NASNET_CIFAR
    cutout = replace(
        _NASNET_CIFAR,
        data=replace(CIFAR10, cutout=16),
        open_choices={"data.cutout": "Our choice: 16 is usual on CIFAR-10."},
    )
    yield from for_models(cutout, "cifar10_cutout", "nasnet_cifar")
    yield from for_models(_NASNET_MOBILE, "imagenet", "nasnet_mobile")
    yield from for_models(_NASNET_LARGE, "imagenet", "nasnet_large")
