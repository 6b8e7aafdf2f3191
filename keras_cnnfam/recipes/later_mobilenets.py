"""The recipes of MobileNetV2, V3 and V4."""

from collections.abc import Iterator
from dataclasses import replace

from keras_cnnfam.recipes.datasets import IMAGENET
from keras_cnnfam.recipes.resnet import for_models
from keras_cnnfam.recipes.schema import KERNELS, Optimizer, Recipe, Schedule
from keras_cnnfam.zoo.variants import PAPERS, VARIANTS

_RELEASED = "Not in the paper; the released code's."
_SCALE = "Ours runs to 30 where the authors' runs to 10"

_V2 = Recipe(
    name="mobilenetv2_100_imagenet",
    source=f"{PAPERS['mobilenet_v2']}, and its released TF-slim code",
    model="mobilenetv2_100",
    data=replace(IMAGENET, augmentation="inception", label_smoothing=0.1),
    optimizer=Optimizer(0.045, 4e-5, ("conv", "dense"), "rmsprop", averaging=0.9999),
    schedule=Schedule("exponential", factor=0.98),
    batch_size=96,
    epochs=400,
    open_choices={
        **dict.fromkeys(
            ("data.augmentation", "data.label_smoothing", "optimizer.averaging"), _RELEASED
        ),
        "optimizer.epsilon": "Not in the paper; the default of TF-slim's trainer.",
        "batch_size": "That of one of the paper's 16 workers, which updated one by one.",
        "epochs": "Our choice: until the rate is a three-thousandth of its start.",
    },
)

_V3 = replace(
    _V2,
    source=PAPERS["mobilenet_v3"],
    optimizer=replace(_V2.optimizer, lr=0.1, weight_decay=1e-5, epsilon=1e-3),
    schedule=Schedule("exponential", factor=0.99, every_epochs=3),
    batch_size=4096,
    accumulation=32,
    epochs=1000,
    open_choices={
        "data.augmentation": "Not in the paper; MobileNetV2's.",
        "data.label_smoothing": "Not in the paper; MobileNetV2's.",
        "optimizer.epsilon": "Not in the paper; EfficientNet's.",
        "schedule.factor": "The paper's decay of 0.01, read as a factor of 0.99.",
        "accumulation": "Our choice: BN sees 128 images, as on one of the paper's TPU cores.",
        "epochs": "Our choice. The paper gives no length.",
    },
)

_V4_MEDIUM = Recipe(
    name="mobilenetv4_conv_medium_imagenet",
    source=f"{PAPERS['mobilenet_v4']}, and its released code",
    model="mobilenetv4_conv_medium",
    model_args={"drop_path": 0.075},
    data=replace(
        IMAGENET,
        image_size=256,
        augmentation="efficientnet",
        label_smoothing=0.1,
        rand_augment=30,
        rand_augment_chance=0.7,
    ),
    optimizer=Optimizer(0.004, 0.1, KERNELS, "adamw"),
    schedule=Schedule("cosine", warmup_steps=1560),
    batch_size=4096,
    accumulation=32,
    epochs=500,
    open_choices={
        "data.rand_augment": f"{_SCALE}, and they ask for 15. This is our strongest.",
        "accumulation": "Our choice, to save memory.",
    },
)

_V4_SMALL = replace(
    _V4_MEDIUM,
    name="mobilenetv4_conv_small_imagenet",
    model="mobilenetv4_conv_small",
    model_args={},
    data=replace(_V4_MEDIUM.data, image_size=224, rand_augment=27, rand_augment_chance=0.5),
    optimizer=Optimizer(0.002, 0.01, KERNELS, "adamw", momentum=0.6, averaging=0.9999),
    epochs=9600,
    open_choices={
        **_V4_MEDIUM.open_choices,
        "data.rand_augment": f"{_SCALE}. This is their 9.",
        "optimizer.weight_decay": "The authors also add 1e-5 of each weight to its gradient.",
    },
)

_V4_LARGE = replace(
    _V4_MEDIUM,
    name="mobilenetv4_conv_large_imagenet",
    model="mobilenetv4_conv_large",
    model_args={"drop_path": 0.2},
    data=replace(_V4_MEDIUM.data, image_size=384, rand_augment_chance=1.0, mixup=0.8, cutmix=1.0),
    optimizer=replace(_V4_MEDIUM.optimizer, weight_decay=0.2),
    batch_size=16384,
    accumulation=128,
    open_choices={
        **_V4_MEDIUM.open_choices,
        "data.mixup": "The authors mix a fifth of the images, and we mix all.",
        "model_args.drop_path": "The authors' is the same in every block. Ours rises to it.",
    },
)


def recipes() -> Iterator[Recipe]:
    for base, paper in ((_V2, "mobilenet_v2"), (_V3, "mobilenet_v3")):
        of_paper = [x for x in VARIANTS.values() if x.paper == PAPERS[paper]]
        yield from for_models(base, "imagenet", *(x.name for x in of_paper if x.published_error))
    yield from (_V4_SMALL, _V4_MEDIUM, _V4_LARGE)
