"""Show a model's layers with their shapes, parameters and multiply-adds.

Usage: cnnfam summary MODEL
Example: cnnfam summary squeezenet_simple_bypass

MODEL is a name from `cnnfam list`, a run folder or a .keras file.
"""

import keras_cnnfam as cf
from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.cli import flags
from keras_cnnfam.cli.model_argument import is_path
from keras_cnnfam.cli.startup import start_backend


def run(arguments: list[str], values: flags.Values) -> None:
    if len(arguments) != 1:
        raise UsageError("summary takes one model, such as resnet50. See `cnnfam list`.")
    is_saved = is_path(arguments[0])
    start_backend()
    print(cf.cost(cf.load(arguments[0]) if is_saved else cf.create_model(arguments[0])))
