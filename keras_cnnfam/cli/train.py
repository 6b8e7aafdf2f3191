"""Train a model by a recipe, then test it and export it.

Usage: cnnfam train RECIPE [--data PATH] [--out DIR] [--set KEY=VALUE ...]
Example: cnnfam train resnet20_cifar10_fast --data cifar10.npz --set epochs=10

RECIPE is a name from `cnnfam list recipes`, an earlier run, or a file that --show wrote.
If training is interrupted, the same command resumes it.
"""

from pathlib import Path

import keras_cnnfam as cf
from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.cli import flags
from keras_cnnfam.cli.startup import start_backend
from keras_cnnfam.recipes.reading import show

FLAGS = (
    flags.text("out DIR", "The run folder, local or gs://. Default: runs/RECIPE."),
    flags.text("data PATH", "Images, a table, a .npz file or tfds:NAME. Default: the recipe's."),
    flags.text("task NAME", "What to learn: a task of ours, or one from --module."),
    flags.switch("show", "Print the recipe's settings, and do not train.", False),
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
    overrides |= flags.reading(values)
    recipe = cf.get_recipe(names[0], overrides)
    if values.show:
        print(show(recipe))
        return
    start_backend(smallest_batch=recipe.batch_size // recipe.accumulation)
    out = values.out or Path("runs", Path(recipe.name).name)
    cf.train(recipe, out, task=values.task, **flags.devices(values))
