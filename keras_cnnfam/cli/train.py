"""Run a recipe, and end with a SavedModel.

Usage: cnnfam train RECIPE [--out DIR] [--data PATH|tfds:NAME] [--set KEY=VALUE ...]
Example: cnnfam train resnet20_cifar10_short --data cifar10.npz --set optimizer.lr=0.1
"""

from pathlib import Path

from absl import flags

import keras_cnnfam as cf
from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.cli import shared_flags
from keras_cnnfam.cli.startup import start_backend


def define_flags(values: flags.FlagValues) -> None:
    for name, default, meaning in (
        ("out", None, "The run folder, local or gs://; by default runs/RECIPE."),
        ("data", None, "Class folders, a CSV, a .npz file, a TFDS folder or tfds:NAME."),
        (
            "strategy",
            "auto",
            "auto (TF_CONFIG's workers, or all GPUs), mirrored, multi_worker or tpu.",
        ),
        ("tpu", None, "The TPU's name or address; by default the local one."),
    ):
        flags.DEFINE_string(name, default, meaning, flag_values=values)
    for define, name, value, meaning in (
        (
            flags.DEFINE_bool,
            "xla",
            None,
            "Compile the step; by default on accelerators. Or --noxla.",
        ),
        (
            flags.DEFINE_integer,
            "steps_per_call",
            None,
            "By default 1 on a CPU, and more elsewhere.",
        ),
        (flags.DEFINE_float, "checkpoint_minutes", 10, "Within an epoch; by default 10."),
        (flags.DEFINE_float, "worker_timeout", 300, "Seconds to wait for workers; by default 300."),
        (flags.DEFINE_bool, "tensorboard", False, "Also log the history for TensorBoard."),
    ):
        define(name, value, meaning, flag_values=values)
    shared_flags.define_precision(values)
    shared_flags.define_set(values)
    shared_flags.define_skip_unreadable(values)
    flags.DEFINE_bool("show", False, "Print the recipe's values, and stop.", flag_values=values)


def run(arguments: list[str], values: flags.FlagValues) -> None:
    names, overrides = shared_flags.names_and_overrides(arguments, values)
    if len(names) != 1:
        raise UsageError(
            f"train takes one recipe, such as quickstart; got {names}. See `cnnfam list recipes`."
        )
    if values.data is not None:
        overrides["data.source"] = values.data
    if values.skip_unreadable:
        overrides["data.skip_unreadable"] = "true"
    recipe = cf.get_recipe(names[0], overrides)
    if values.show:
        print(f"# {recipe.name}: {recipe.source}")
        for key, value in recipe.settings().items():
            note = f"  # open: {recipe.open_choices[key]}" if key in recipe.open_choices else ""
            print(f"{key}={value}{note}")
        return
    start_backend(smallest_batch=recipe.batch_size // recipe.accumulation)
    cf.train(
        recipe,
        values.out or Path("runs", recipe.name),
        strategy=values.strategy,
        tpu=values.tpu,
        precision=values.precision,
        xla=values.xla,
        steps_per_call=values.steps_per_call,
        checkpoint_minutes=values.checkpoint_minutes,
        worker_timeout=values.worker_timeout,
        tensorboard=values.tensorboard,
    )
