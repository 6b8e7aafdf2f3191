"""From the user's photos to a finished run."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from keras_cnnfam import data as sources
from keras_cnnfam._support.files import PathLike
from keras_cnnfam.data.split import hold_out
from keras_cnnfam.recipes.finetuning import EARLIER_DEFAULTS, finetuning_recipe
from keras_cnnfam.recipes.overrides import apply_overrides
from keras_cnnfam.tasks import Classification
from keras_cnnfam.training.options import Options
from keras_cnnfam.training.run import Run, make_engine
from keras_cnnfam.training.run_folder import RunFolder


def finetune(
    data: PathLike,
    out: PathLike,
    *,
    model: str = "resnet18",
    weights: PathLike | None = "imagenet",
    epochs: int | None = None,
    image_size: int | None = None,
    class_weights: bool = False,
    skip_unreadable: bool = False,
    seed: int = 0,
    overrides: Mapping[str, Any] | None = None,
    precision: str = "auto",
    verbose: bool = True,
) -> dict[str, Any]:
    """Train a classifier of your own images into the run folder `out`, as `train` does.

    Trains the head, then the last two stages at a lower rate, and keeps the epoch that does best on
    images held out from training. Returns what the run's `metrics.json` holds.

    Args:
        data: Class folders, a CSV file of paths and labels, or anything else `data.load` takes.
        out: The run folder.
        model: A name from `list_models` or `list_weights`.
        weights: "imagenet", a tag, a checkpoint's file or folder; or None to start from scratch.
        epochs: By default 7, or 30 from scratch.
        image_size: By default the model's own, with 256 in place of a pretrained one's 224.
        class_weights: Make every class count alike, however few images it has.
        skip_unreadable: Warn of each file that cannot be read, rather than stop.
        seed: Seeds the order and the augmentation. The split is the same for every seed.
        overrides: Other recipe values by dotted key, as for `get_recipe`.
        precision: As for `train`.
        verbose: Show progress.
    """
    # Absolute, so that later commands find the run's data from anywhere.
    location = Path(data).expanduser()
    location_text = str(location.absolute()) if data and location.exists() else os.fspath(data)
    given: dict[str, Any] = {
        "epochs": epochs,
        "seed": seed,
        "data.image_size": image_size,
        "data.class_weights": class_weights,
        "data.skip_unreadable": skip_unreadable,
    }
    given = {key: value for key, value in given.items() if value is not None} | dict(
        overrides or {}
    )
    recipe = finetuning_recipe(location_text, model, weights)
    stored = RunFolder(out).stored_record()  # refuses a foreign folder before the images are read
    began_earlier = stored is not None and "body_lr" not in stored["recipe"].get("transfer", {})
    if began_earlier and recipe.transfer.head_fraction:
        recipe = apply_overrides(recipe, EARLIER_DEFAULTS)
    recipe = apply_overrides(recipe, given)
    engine = make_engine(Options(precision=precision))

    source = sources.load(
        given.get("data.source", data),
        tfds_train_split=recipe.data.tfds_train_split,
        skip_unreadable=recipe.data.skip_unreadable,
    )
    fitted = {"data.classes": len(source.class_names)}
    if "batch_size" not in given:
        fitted["batch_size"] = min(recipe.batch_size, len(hold_out(source, recipe.data.holdout)[0]))
    return Run(engine, verbose).carry_out(
        apply_overrides(recipe, fitted), Classification(), source, out
    )
