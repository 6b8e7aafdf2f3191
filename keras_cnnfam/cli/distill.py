"""Train a small student on a teacher's outputs. The images need no labels.

Usage: cnnfam distill NAME|FILE.keras|RUN_FOLDER --student NAME --data PATH --out DIR
Example: cnnfam distill run --student mobilenet_025 --data photos/ --out student
"""

from absl import flags

import keras_cnnfam as cf
from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.cli import model_argument, shared_flags
from keras_cnnfam.cli.startup import start_tensorflow


def define_flags(values: flags.FlagValues) -> None:
    for name, default, meaning in (
        ("student", None, "A name from `cnnfam list`, or a saved model to train a copy of."),
        (
            "data",
            None,
            "A folder of images, a .npz file or any labelled data; by default the run's.",
        ),
        ("out", "runs/distill", "The run folder; by default runs/distill."),
        ("objective", "scores", "scores, attributes or embeddings."),
        ("recipe", None, "A recipe to train by; by default 30 epochs of AdamW."),
    ):
        flags.DEFINE_string(name, default, meaning, flag_values=values)
    for name, number, meaning in (
        ("temperature", 2.0, "Softens the scores; by default 2."),
        ("label_weight", 0.0, "The share of the loss that true labels have; by default 0."),
    ):
        flags.DEFINE_float(name, number, meaning, flag_values=values)
    shared_flags.define_precision(values)
    shared_flags.define_set(values)
    shared_flags.define_skip_unreadable(values)
    model_argument.define_weights_flag(values)


def run(arguments: list[str], values: flags.FlagValues) -> None:
    names, overrides = shared_flags.names_and_overrides(arguments, values)
    if len(names) != 1 or not values.student:
        raise UsageError("distill takes a teacher and --student, such as `run --student resnet8`.")
    model_argument.is_path(names[0], values.weights)
    is_saved = model_argument.is_path(values.student)
    start_tensorflow()
    data, run_skipped = (
        (values.data, False) if values.data else model_argument.data_of_run(names[0])
    )
    if values.skip_unreadable or run_skipped:
        overrides["data.skip_unreadable"] = "true"
    metrics = cf.distill(
        model_argument.path_or_model(names[0], values.weights),
        cf.load(values.student) if is_saved else values.student,
        data,
        values.out,
        objective=values.objective,
        temperature=values.temperature,
        label_weight=values.label_weight,
        recipe=values.recipe,
        overrides=overrides,
        precision=values.precision,
    )
    for key, value in metrics.items():
        if key.startswith("teacher_"):
            print(f"The teacher's {key.removeprefix('teacher_').replace('_', ' ')}: {value:.2%}")
