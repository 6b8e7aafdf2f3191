"""The MobileNet paper's other jobs. It gives their networks and data, but not their training."""

from collections.abc import Iterator
from dataclasses import replace

from keras_cnnfam.recipes.finetuning import as_pretrained, for_task
from keras_cnnfam.recipes.general import general_recipe
from keras_cnnfam.recipes.overrides import apply_overrides
from keras_cnnfam.recipes.schema import Recipe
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
        yield _noted(
            apply_overrides(for_task(faces, "multilabel"), {"transfer.stages": None}),
            {"data.source": "The paper's faces are private, and it learns them from a teacher."},
        )
    places = for_task(_recipe("mobilenet", "planet", "located_photos", "4.4", 20), "geolocation")
    yield _noted(
        apply_overrides(places, {"transfer.stages": None}),
        {
            "data.source": "PlaNet's photos are not public. Give yours by --data.",
            "task": "Cells suit the number of photos. For PlaNet's 126 million, they are its own.",
        },
    )


def _recipe(model: str, suffix: str, data: str, section: str, epochs: int) -> Recipe:
    recipe = as_pretrained(general_recipe(f"{model}_{suffix}", model, data, 224))
    return replace(
        recipe,
        source=f"{PAPERS['mobilenet']}, section {section}",
        model_args={"weights": "imagenet"},
        data=replace(recipe.data, classes=0, image_size=224, holdout=0.05),
        batch_size=64,
        epochs=epochs,
    )


def _noted(recipe: Recipe, notes: dict[str, str]) -> Recipe:
    return replace(recipe, open_choices=_OPEN | notes)
