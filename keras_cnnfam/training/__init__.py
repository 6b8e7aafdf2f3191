"""The pieces of the trainer. Each also works in your own `model.fit()`."""

from keras_cnnfam.optimization.optimizers import SGD, RMSprop, select_weights
from keras_cnnfam.optimization.schedules import StepDecay, WarmUp
from keras_cnnfam.training.callbacks import DropPathSchedule, Progress, StopOnNaN
from keras_cnnfam.training.evaluation import evaluate
from keras_cnnfam.training.from_recipe import loss_weights, make_callbacks, make_optimizer

__all__ = [
    "SGD",
    "DropPathSchedule",
    "Progress",
    "RMSprop",
    "StepDecay",
    "StopOnNaN",
    "WarmUp",
    "evaluate",
    "loss_weights",
    "make_callbacks",
    "make_optimizer",
    "select_weights",
]
