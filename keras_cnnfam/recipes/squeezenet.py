"""SqueezeNet's recipe, from its released Caffe solver."""

from collections.abc import Iterator
from dataclasses import replace

from keras_cnnfam.recipes.datasets import IMAGENET
from keras_cnnfam.recipes.resnet import for_models
from keras_cnnfam.recipes.schema import Optimizer, Recipe, Schedule
from keras_cnnfam.zoo.variants import PAPERS

_IMAGENET = Recipe(
    name="squeezenet_imagenet",
    source=f"{PAPERS['squeezenet']}, and its released solver",
    model="squeezenet",
    model_args={"revive_classes": False},
    data=replace(IMAGENET, image_size=227, augmentation="squeezenet"),
    optimizer=Optimizer(lr=0.04, weight_decay=2e-4),
    schedule=Schedule("linear"),
    batch_size=512,
    accumulation=16,
    steps=170_000,
    open_choices={
        "data.augmentation": "The stored size is not given. We squash images to 256x256, as is "
        "usual with Caffe."
    },
)


def recipes() -> Iterator[Recipe]:
    bypasses = ("squeezenet_simple_bypass", "squeezenet_complex_bypass")
    return for_models(_IMAGENET, "imagenet", "squeezenet", *bypasses, "squeezenet1_1")
