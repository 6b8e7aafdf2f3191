"""The MobileNet paper's other jobs. It gives their networks and data, but not their training."""

from collections.abc import Iterator
from dataclasses import replace

from keras_cnnfam.recipes.general import general_recipe
from keras_cnnfam.recipes.overrides import apply_overrides
from keras_cnnfam.recipes.schema import Recipe, Transfer
from keras_cnnfam.zoo.variants import PAPERS

_OURS = "Not in the paper; as `finetune` has it."
_OPEN = dict.fromkeys(("optimizer.name", "transfer.body_lr", "schedule.name"), _OURS)
_OPEN |= dict.fromkeys(("epochs", "batch_size"), "Not in the paper; ours, and untuned.")


def recipes() -> Iterator[Recipe]:
    for model in ("mobilenet", "mobilenet_075"):
        dogs = _recipe(model, "stanford_dogs", "tfds:stanford_dogs", "4.3", epochs=15)
        yield _noted(
            apply_overrides(dogs, {"data.classes": 120}),
            {"model_args.weights": "The paper's start, on web photos of dogs, is not public."},
        )
    for model in ("mobilenet", "mobilenet_050", "mobilenet_025"):
        faces = _recipe(model, "celeba", "tfds:celeb_a", "4.5", epochs=10)
        tags = {"task": "multilabel", "data.augmentation": "whole_flip", "data.label_smoothing": 0}
        yield _noted(
            apply_overrides(faces, tags | {"transfer.stages": None}),
            {"data.source": "The paper's faces are private, and it learns them from a teacher."},
        )
    places = _recipe("mobilenet", "planet", "located_photos", "4.4", epochs=20)
    cells = {"task": "geolocation", "data.augmentation": "crops", "transfer.stages": None}
    yield _noted(
        apply_overrides(places, cells),
        {
            "data.source": "PlaNet's photos are not public. Give yours by --data.",
            "task": "Cells suit the number of photos. For PlaNet's 126 million, they are its own.",
        },
    )


def _recipe(model: str, suffix: str, data: str, section: str, epochs: int) -> Recipe:
    recipe = general_recipe(f"{model}_{suffix}", model, data, 224, "close_ups")
    return replace(
        recipe,
        source=f"{PAPERS['mobilenet']}, section {section}",
        model_args={"weights": "imagenet"},
        data=replace(recipe.data, classes=0, holdout=0.05, label_smoothing=0.1),
        optimizer=replace(recipe.optimizer, lr=1e-4),
        transfer=Transfer(
            head_first=True, freeze_bn=True, refit_head=True, stages=2, body_lr=0.0065
        ),
        batch_size=64,
        epochs=epochs,
    )


def _noted(recipe: Recipe, notes: dict[str, str]) -> Recipe:
    return replace(recipe, open_choices=_OPEN | notes)
