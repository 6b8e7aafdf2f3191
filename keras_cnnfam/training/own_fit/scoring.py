"""A classifier's accuracy under the papers' test protocols, and the callbacks that watch it."""

from collections.abc import Sequence

import keras

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.split import Opened, Split
from keras_cnnfam.data.splits.scoring import for_scoring
from keras_cnnfam.formats.card import View
from keras_cnnfam.formats.describing import describe
from keras_cnnfam.recipes.schema import Evaluation, Recipe
from keras_cnnfam.task_names import TASK_FOR
from keras_cnnfam.tasks.registry import make_task, task_of
from keras_cnnfam.training.from_recipe import recipe_callbacks


def make_callbacks(recipe: Recipe) -> list[keras.callbacks.Callback]:
    """Return the callbacks that a recipe needs in your own `fit()`.

    Args:
        recipe: From `get_recipe`.

    Returns:
        `StopOnNaN`, `DropPathSchedule` and `DistinctDropout`. If the recipe has them, also one that
        swaps the averaged weights in for validation, and one that drops the rate when
        `val_accuracy` stalls.

    Example:
        callbacks = cf.training.make_callbacks(cf.get_recipe("resnet20_cifar10"))
    """
    callbacks = recipe_callbacks(recipe, make_task(TASK_FOR["classes"]).score)
    return (
        [*callbacks, keras.callbacks.SwapEMAWeights()] if recipe.optimizer.averaging else callbacks
    )


def evaluate(
    model: keras.Model,
    split: Split,
    protocol: str = "1-crop",
    *,
    view: View | None = None,
    scales: Sequence[int] = Evaluation.scales,
    mirror: bool = False,
    batch_size: int = 64,
) -> dict[str, float]:
    """Score a classifier under one of the papers' test protocols.

    Args:
        model: From `applications`, `load` or `train`.
        split: Such as `data.load(...).test`. What the model has learnt from here is left out.
        protocol: "1-crop"; "10-crop", the mean softmax over the corners, the centre and their
            mirrors; GoogLeNet's "144-crop"; or "dense", the mean softmax over whole images at
            several scales.
        view: How to resize and crop the images. By default as the model was trained for.
        scales: The shorter sides for "dense".
        mirror: For "dense": also average over the mirrored image, as VGG does.
        batch_size: About how many crops run at once.

    Returns:
        `loss`, `top1`, `top5` and a run's other figures, with the accuracies as fractions.

    Example:
        figures = cf.training.evaluate(cf.load("run"), cf.data.load("photos").test, "10-crop")
    """
    task = task_of(model)
    if len(task.class_names) != split.classes:
        raise UsageError(
            f"The model has {model.inputs[0].shape[-1]} channels and {len(task.class_names)} "
            f"classes; the data has {split.channels} and {split.classes}."
        )
    opened = Opened(split.kind, task.class_names, {"test": split})
    card = describe(model)
    if card and card.learnt:
        split = for_scoring(opened, lambda matched: matched, [card]).split
    options = {"protocol": protocol, "view": view, "scales": scales, "mirror": mirror}
    return task.evaluator(split).run(task.test_pass(split, batch_size, **options)())
