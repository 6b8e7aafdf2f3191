"""ConvNeXt's recipe on ImageNet-1k."""

from collections.abc import Iterator
from dataclasses import replace

from keras_cnnfam.recipes.datasets import IMAGENET
from keras_cnnfam.recipes.resnet import for_models
from keras_cnnfam.recipes.schema import KERNELS, Optimizer, Recipe, Schedule
from keras_cnnfam.zoo.variants import PAPERS

_IMAGENET = Recipe(
    name="convnext_tiny_imagenet",
    source=f"{PAPERS['convnext']}, and its released code",
    model="convnext_tiny",
    data=replace(
        IMAGENET,
        augmentation="efficientnet",
        label_smoothing=0.1,
        mixup=0.8,
        cutmix=1.0,
        rand_augment=27,
        rand_augment_chance=0.5,
        random_erasing=0.25,
    ),
    optimizer=Optimizer(4e-3, 0.05, KERNELS, "adamw", averaging=0.9999),
    schedule=Schedule("cosine", warmup_fraction=20 / 300),
    batch_size=4096,
    accumulation=32,
    epochs=300,
    open_choices={
        "data.rand_augment": "The authors' 9 of 10 is our 27 of 30. They also vary it by 5%.",
        "schedule.name": "The authors' rate ends at 1e-6, and ours at 0.",
        "accumulation": "Our choice, to save memory. Without BN it changes no result.",
    },
)


def recipes() -> Iterator[Recipe]:
    for size, drop_path in (("tiny", 0.1), ("small", 0.4), ("base", 0.5), ("large", 0.5)):
        recipe = replace(_IMAGENET, model_args={"drop_path": drop_path})
        yield from for_models(recipe, "imagenet", f"convnext_{size}")
