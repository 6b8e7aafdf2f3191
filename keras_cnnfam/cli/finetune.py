"""Learn the classes, boxes, tags, numbers, identities or places of your own photos.

Usage: cnnfam finetune FOLDER|TABLE|ANNOTATIONS --out DIR [--task NAME] [--model NAME]
Example: cnnfam finetune photos/ --out run
"""

import keras_cnnfam as cf
from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.cli import flags
from keras_cnnfam.cli.startup import start_tensorflow
from keras_cnnfam.recipes.finetuning import detector_choice

FLAGS = (
    flags.text("out", "The run folder; by default runs/finetune.", "runs/finetune"),
    flags.text(
        "task",
        "classification, detection, multilabel, regression, embedding or geolocation; by default "
        "what the data is for.",
    ),
    flags.listed("columns", "The table's columns to learn, as a,b; by default all that fit."),
    flags.text(
        "model", "A name from `cnnfam list`, ssd or faster_rcnn; by default resnet18.", "resnet18"
    ),
    flags.text("weights", "A tag, file, earlier run or none; by default its best.", "imagenet"),
    flags.whole("epochs", "Run just so many; by default they end when they no longer help."),
    flags.number("minutes", "Run as many epochs as fit in this time."),
    flags.switch("head_only", "Leave the network frozen, for a model in seconds.", False),
    flags.whole("folds", "Then repeat the run on so many folds, for a mean and its spread."),
    flags.whole("image_size", "A square input's side, or a detector's longer one."),
    flags.text("framing", "How an image is made to fit the input: crop, squash or pad."),
    flags.whole("seed", "Seeds the order and the augmentation.", 0),
    flags.switch("class_weights", "Make every class count alike.", False),
    flags.switch("balanced", "Draw every class equally often.", False),
    *flags.TRAINING,
)


def run(arguments: list[str], values: flags.Values) -> None:
    sources, overrides = flags.names_and_overrides(arguments, values)
    if len(sources) != 1:
        raise UsageError(f"finetune takes one folder, CSV or annotation file; got {sources}.")
    detector_choice(values.model, values.weights)  # refuses a wrong name before the slow start
    start_tensorflow()
    cf.finetune(
        sources[0],
        values.out,
        overrides=overrides,
        **flags.picked(values, "model weights epochs image_size class_weights skip_unreadable"),
        **flags.picked(values, "seed task columns minutes head_only folds framing balanced"),
        **flags.devices(values),
    )
