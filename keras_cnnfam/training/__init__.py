"""The pieces of the trainer. Each also works in your own `model.fit()` or loop."""

from typing import TYPE_CHECKING

from keras_cnnfam._support.lazy import lazy_names
from keras_cnnfam.optimization.optimizers import SGD, RMSprop, select_weights
from keras_cnnfam.optimization.schedules import StepDecay, WarmUp
from keras_cnnfam.training.callbacks import DropPathSchedule, Progress, StopOnNaN
from keras_cnnfam.training.from_recipe import loss_weights, make_callbacks, make_optimizer
from keras_cnnfam.training.own_fit.backup import Backup
from keras_cnnfam.training.replicas import DistinctDropout, synchronize_batch_norm

if TYPE_CHECKING:
    from keras_cnnfam.training.on_tensorflow.step import TrainStep
    from keras_cnnfam.training.own_fit.scoring import evaluate

__all__ = [
    "SGD",
    "Backup",
    "DistinctDropout",
    "DropPathSchedule",
    "Progress",
    "RMSprop",
    "StepDecay",
    "StopOnNaN",
    "TrainStep",
    "WarmUp",
    "evaluate",
    "loss_weights",
    "make_callbacks",
    "make_optimizer",
    "select_weights",
    "synchronize_batch_norm",
]

__getattr__, __dir__ = lazy_names(
    __name__, {"evaluate": "own_fit.scoring", "TrainStep": "on_tensorflow.step"}
)
