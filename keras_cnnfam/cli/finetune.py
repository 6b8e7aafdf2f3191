"""Train a classifier of your own photos, and end with a SavedModel.

Usage: cnnfam finetune FOLDER|LABELS.csv --out DIR [--model NAME] [--weights TAG|none]
Example: cnnfam finetune photos/ --out run
"""

from absl import flags

import keras_cnnfam as cf
from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.cli import shared_flags
from keras_cnnfam.cli.startup import start_tensorflow
from keras_cnnfam.recipes.finetuning import finetuning_recipe


def define_flags(values: flags.FlagValues) -> None:
    for name, default, meaning in (
        ("out", "runs/finetune", "The run folder; by default runs/finetune."),
        ("model", "resnet18", "A name from `cnnfam list`; by default resnet18."),
        ("weights", "imagenet", "A tag, file or folder, or none; by default the model's best."),
    ):
        flags.DEFINE_string(name, default, meaning, flag_values=values)
    for name, number, meaning in (
        ("epochs", None, "By default 7, or 30 from scratch."),
        ("image_size", None, "By default the model's own, with 256 for a pretrained one's 224."),
        ("seed", 0, "Seeds the order and the augmentation."),
    ):
        flags.DEFINE_integer(name, number, meaning, flag_values=values)
    flags.DEFINE_bool("class_weights", False, "Make every class count alike.", flag_values=values)
    shared_flags.define_skip_unreadable(values)
    shared_flags.define_precision(values)
    shared_flags.define_set(values)


def run(arguments: list[str], values: flags.FlagValues) -> None:
    sources, overrides = shared_flags.names_and_overrides(arguments, values)
    if len(sources) != 1:
        raise UsageError(f"finetune takes one folder of class folders, or a CSV; got {sources}.")
    finetuning_recipe(sources[0], values.model, values.weights)  # refuses before the slow start
    start_tensorflow()
    cf.finetune(
        sources[0],
        values.out,
        model=values.model,
        weights=values.weights,
        epochs=values.epochs,
        image_size=values.image_size,
        class_weights=values.class_weights,
        skip_unreadable=values.skip_unreadable,
        seed=values.seed,
        overrides=overrides,
        precision=values.precision,
    )
