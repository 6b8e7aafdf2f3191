"""Show a model's layers with their shapes, parameters and multiply-adds.

Usage: cnnfam summary NAME|FILE.keras|RUN_FOLDER
Example: cnnfam summary squeezenet_simple_bypass
"""

from absl import flags

import keras_cnnfam as cf
from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.cli.model_argument import is_path
from keras_cnnfam.cli.startup import start_backend


def define_flags(values: flags.FlagValues) -> None:
    pass


def run(arguments: list[str], values: flags.FlagValues) -> None:
    if len(arguments) != 1:
        raise UsageError("summary takes one model, such as resnet50. See `cnnfam list`.")
    is_saved = is_path(arguments[0])
    start_backend()
    print(cf.cost(cf.load(arguments[0]) if is_saved else cf.create_model(arguments[0])))
