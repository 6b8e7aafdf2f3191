"""The recipes of EfficientNet and EfficientNetV2."""

from collections.abc import Iterator
from dataclasses import replace

from keras_cnnfam.recipes.datasets import IMAGENET
from keras_cnnfam.recipes.resnet import for_models
from keras_cnnfam.recipes.schema import KERNELS, Evaluation, Optimizer, Recipe, Schedule
from keras_cnnfam.zoo.variants import PAPERS, VARIANTS

_RELEASED = "Not in the paper; the authors' later code's."

_V1 = Recipe(
    name="efficientnet_b0_imagenet",
    source=f"{PAPERS['efficientnet']}, and its released code",
    model="efficientnet_b0",
    data=replace(IMAGENET, augmentation="efficientnet", label_smoothing=0.1, auto_augment=True),
    optimizer=Optimizer(0.256, 1e-5, KERNELS, "rmsprop", epsilon=1e-3, averaging=0.9999),
    schedule=Schedule("exponential", factor=0.97, every_epochs=2.4, warmup_fraction=5 / 350),
    batch_size=4096,
    accumulation=32,
    epochs=350,
    open_choices={
        **dict.fromkeys(("batch_size", "schedule.warmup_fraction"), _RELEASED),
        **dict.fromkeys(("optimizer.averaging", "optimizer.epsilon"), _RELEASED),
        "data.label_smoothing": _RELEASED,
        "data.augmentation": "The authors test on a crop 32 pixels smaller than the image. Ours is "
        "seven eighths of it, which is the same at 224 alone.",
        "accumulation": "Our choice, to save memory.",
        "epochs": f"{_RELEASED} The paper stops early, by 25,000 held-out images.",
    },
)

# The side to train at, RandAugment's magnitude (0 for AutoAugment), and mixup.
_V2_SIZES = {
    **{"b0": (192, 0, 0.0), "b1": (192, 0, 0.0), "b2": (208, 0, 0.0), "b3": (240, 0, 0.0)},
    **{"s": (300, 10, 0.0), "m": (384, 15, 0.2), "l": (384, 20, 0.5)},
}


def _v2(size: str, side: int, magnitude: int, mixup: float) -> Recipe:
    model = f"efficientnetv2_{size}"
    data = replace(_V1.data, image_size=side, first_size=128, mixup=mixup)
    choices = {
        "data.first_size": "The authors grow the images, and the regularisation, in four phases. "
        "We grow the images in three.",
        "accumulation": _V1.open_choices["accumulation"],
    }
    if magnitude:
        data = replace(data, auto_augment=False, rand_augment=30)
        choices["data.rand_augment"] = (
            f"The authors' rises to {magnitude}, where 10 is our 30. This is our strongest."
        )
    return replace(
        _V1,
        name=f"{model}_imagenet",
        source=f"{PAPERS['efficientnet_v2']}, and its released code",
        model=model,
        data=data,
        test=Evaluation(protocols=("1-crop",), crop_size=VARIANTS[model].input_size),
        open_choices=choices,
    )


def recipes() -> Iterator[Recipe]:
    for model in (f"efficientnet_b{number}" for number in range(8)):
        data = replace(_V1.data, image_size=VARIANTS[model].input_size)
        yield from for_models(replace(_V1, data=data), "imagenet", model)
    yield from (_v2(size, *values) for size, values in _V2_SIZES.items())
