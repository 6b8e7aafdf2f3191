"""A classifier's accuracy under the papers' test protocols, and the callbacks that watch it."""

from collections.abc import Sequence

import keras

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.split import Split
from keras_cnnfam.formats.card import View
from keras_cnnfam.recipes.schema import Evaluation, Recipe
from keras_cnnfam.tasks.classification.task import Classification
from keras_cnnfam.tasks.registry import task_of
from keras_cnnfam.training.from_recipe import recipe_callbacks


def make_callbacks(recipe: Recipe) -> list[keras.callbacks.Callback]:
    """`StopOnNaN`, `DropPathSchedule`, `DistinctDropout`, and any averaging and plateau drops.

    Averaged weights are swapped in for validation. The drops watch `val_accuracy`.
    """
    return recipe_callbacks(recipe, Classification.score)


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
    """`{"loss", "top1", "top5"}` of a classifier, with accuracies as fractions.

    Args:
        model: From `applications`, `load` or `train`.
        split: Such as `data.load(...).test`.
        protocol: "1-crop"; "10-crop", the mean softmax over the corners, the centre and their
            mirrors; GoogLeNet's "144-crop"; or "dense", the mean softmax over whole images at
            several scales.
        view: How to frame the crops. By default as the model was trained for.
        scales: The shorter sides for "dense".
        mirror: For "dense": also average over the mirrored image, as VGG does.
        batch_size: About how many crops run at once.
    """
    task = task_of(model)
    if len(task.class_names) != split.classes:
        raise UsageError(
            f"The model has {model.inputs[0].shape[-1]} channels and {len(task.class_names)} "
            f"classes; the data has {split.channels} and {split.classes}."
        )
    options = {"protocol": protocol, "view": view, "scales": scales, "mirror": mirror}
    return task.evaluator(split).run(task.make_predictor(split, batch_size, (), **options)())
