"""Teach a pretrained network your classes, boxes, masks, tags, numbers, identities or places.

Usage: cnnfam finetune DATA [--out DIR] [--task NAME] [--model NAME]
Example: cnnfam finetune photos/ --out run

DATA is a folder with a folder for each class, a table of images, or images with boxes or masks.
If training is interrupted, the same command resumes it.
"""

import keras_cnnfam as cf
from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.quantities import parse_budget
from keras_cnnfam.cli import flags
from keras_cnnfam.cli.startup import start_tensorflow
from keras_cnnfam.task_names import TASK_FOR
from keras_cnnfam.zoo.starting import BEST_FEATURES, named_start

FLAGS = (
    flags.text("out DIR", "The run folder. Default: runs/finetune.", "runs/finetune"),
    flags.text(
        "task NAME",
        f"{', '.join(TASK_FOR.values())}, or one from --module. "
        "Default: the one that fits the data.",
    ),
    flags.listed("columns A,B", "The table's columns to learn. Default: all that fit the task."),
    flags.listed("ignore VALUE", "For masks: the values that mean unlabelled, or none.", []),
    flags.GROUP,
    flags.POSITIVE,
    flags.number("recall R", "Choose the threshold that catches this share of the positives."),
    flags.number("min_precision P", "Or the one at which this share of the alarms is right."),
    flags.text(
        "model NAME",
        f"A name from `cnnfam list`, anchor_free, ssd or faster_rcnn. Default: {BEST_FEATURES}.",
    ),
    flags.text("budget LIMIT", "Or the best network within a limit: 10MB, 300Mmacs or 20ms."),
    flags.text(
        "weights TAG",
        "Which weights to start from, a file, an earlier run, or none. Default: the model's best.",
        "imagenet",
    ),
    flags.whole("epochs N", "Train for exactly this long. Default: what suits the images."),
    flags.number("minutes M", "Train for as many epochs as fit in this time."),
    flags.switch("head_only", "Fit only a new last layer, for a model in seconds.", False),
    flags.whole("folds K", "Afterwards, cross-validate the whole run, for a mean and its spread."),
    flags.whole("image_size PIXELS", "The input's side, or a detector's longer side."),
    flags.text("framing NAME", "How to fit an image to the input: crop, squash or pad."),
    flags.whole("seed N", "Seeds the order of the images and the augmentation. Default: 0.", 0),
    flags.switch("class_weights", "Weigh the loss so that every class counts alike.", False),
    flags.switch("balanced", "Draw every class equally often.", False),
    flags.switch("dry_run", "Print what was read and the plan. Train and write nothing.", False),
    *flags.TRAINING,
)


def run(arguments: list[str], values: flags.Values) -> None:
    sources, overrides = flags.names_and_overrides(arguments, values)
    if len(sources) != 1:
        raise UsageError(f"finetune takes one folder, CSV or annotation file; got {sources}.")
    # A wrong name or budget is refused before the slow start.
    if values.model:
        named_start(values.model, values.weights)
    if values.budget:
        parse_budget(values.budget)
    start_tensorflow()
    cf.finetune(
        sources[0],
        values.out,
        overrides=overrides,
        **flags.picked(values, "model weights epochs image_size class_weights skip_unreadable"),
        **flags.picked(
            values, "seed task columns minutes head_only folds framing balanced dry_run"
        ),
        **flags.picked(values, "budget group exclude ignore positive recall min_precision"),
        **flags.devices(values),
    )
