"""Run a recipe, and end with a SavedModel.

Usage: cnnfam train RECIPE [--out DIR] [--data PATH|tfds:NAME] [--set KEY=VALUE ...]
Example: cnnfam train resnet20_cifar10_short --data cifar10.npz --set optimizer.lr=0.1
"""

from pathlib import Path

import keras_cnnfam as cf
from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.cli import flags
from keras_cnnfam.cli.startup import start_backend

FLAGS = (
    flags.text("out", "The run folder, local or gs://; by default runs/RECIPE."),
    flags.text("data", "Class folders, a CSV, a .npz file, a TFDS folder or tfds:NAME."),
    flags.text(
        "task", "A task that --module defines; by default classification.", "classification"
    ),
    flags.text("strategy", "auto (TF_CONFIG, or all GPUs), mirrored, multi_worker or tpu.", "auto"),
    flags.text("tpu", "The TPU's name or address; by default the local one."),
    flags.switch("xla", "Compile the step; by default on accelerators. Or --noxla."),
    flags.whole("steps_per_call", "By default 1 on a CPU, and more elsewhere."),
    flags.number("checkpoint_minutes", "Within an epoch; by default 10.", 10),
    flags.number("worker_timeout", "Seconds to wait for workers; by default 300.", 300),
    flags.switch("tensorboard", "Also log the history for TensorBoard.", False),
    flags.switch("show", "Print the recipe's values, and stop.", False),
    *flags.TRAINING,
)


def run(arguments: list[str], values: flags.Values) -> None:
    names, overrides = flags.names_and_overrides(arguments, values)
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
        **flags.picked(values, "task strategy tpu precision xla steps_per_call"),
        **flags.picked(values, "checkpoint_minutes worker_timeout tensorboard"),
    )
