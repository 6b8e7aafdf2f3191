"""Train a small model to copy a large one's outputs. The images need no labels.

Usage: cnnfam distill MODEL --student NAME [--data PATH] [--out DIR]
Example: cnnfam distill run --student mobilenet_025 --data photos/ --out student

MODEL is a run folder, a .keras or .cnnz file, or the name of a pretrained model.
"""

import keras_cnnfam as cf
from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.tables import describe_score
from keras_cnnfam.cli import flags, model_argument
from keras_cnnfam.cli.startup import start_backend

_FRACTIONS = ("top1", "mean_average_precision", "mean_ap", "mean_r2", "recall_at_1", "mean_within")

FLAGS = (
    flags.text("student NAME", "A name from `cnnfam list`, or a saved model to train a copy of."),
    flags.text("data PATH", "Images, with labels or without. Default: the run's data."),
    flags.text("out DIR", "The run folder. Default: runs/distill.", "runs/distill"),
    flags.text(
        "objective NAME", "What to copy: scores (the default), attributes or embeddings.", "scores"
    ),
    flags.text("recipe NAME", "The recipe to train by. Default: 30 epochs of AdamW."),
    flags.number("temperature T", "Higher values soften the scores more. Default: 2.", 2.0),
    flags.number("label_weight SHARE", "The true labels' share of the loss. Default: 0.", 0.0),
    *flags.TRAINING,
    flags.WEIGHTS,
)


def run(arguments: list[str], values: flags.Values) -> None:
    names, overrides = flags.names_and_overrides(arguments, values)
    if len(names) != 1 or not values.student:
        raise UsageError("distill takes a teacher and --student, such as `run --student resnet8`.")
    model_argument.is_path(names[0], values.weights)
    is_saved = model_argument.is_path(values.student)
    start_backend()
    data, skips, exclude = model_argument.data_for(names[0], values)
    if skips:
        overrides["data.skip_unreadable"] = "true"
    if exclude:
        overrides["data.exclude"] = ",".join(exclude)
    metrics = cf.distill(
        model_argument.path_or_model(names[0], values.weights),
        cf.load(values.student) if is_saved else values.student,
        data,
        values.out,
        overrides=overrides,
        **flags.picked(values, "objective temperature label_weight recipe"),
        **flags.devices(values),
    )
    for key, value in metrics.items():
        if (name := key.removeprefix("teacher_")) != key:
            shown = f"{value:.2%}" if name in _FRACTIONS else f"{value:.4g}"
            print(f"The teacher's {describe_score(name)}: {shown}")
