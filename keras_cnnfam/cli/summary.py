"""Show a model's layers with their shapes, parameters and multiply-adds.

Usage: cnnfam summary NAME|FILE.keras|RUN_FOLDER
Example: cnnfam summary squeezenet_simple_bypass
"""

from pathlib import Path

from absl import flags

import keras_cnnfam as cf
from keras_cnnfam.cli.startup import start_tensorflow
from keras_cnnfam.errors import UsageError
from keras_cnnfam.registry import VARIANTS, get_variant


def define_flags(values: flags.FlagValues) -> None:
    pass


def run(arguments: list[str], values: flags.FlagValues) -> None:
    if len(arguments) != 1:
        raise UsageError("summary takes one model, such as resnet50. See `cnnfam list`.")
    name, path = arguments[0], Path(arguments[0])
    is_path = name not in VARIANTS and (path.exists() or path.suffix == ".keras" or "/" in name)
    if not is_path:
        get_variant(name)
    start_tensorflow()
    print(cf.cost(cf.load(path) if is_path else cf.create_model(name)))
