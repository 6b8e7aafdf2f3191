"""The pieces of the trainer. Each also works in your own `model.fit()` or loop."""

from typing import TYPE_CHECKING

from keras_cnnfam._support.lazy import lazy_names
from keras_cnnfam.optimization.muon import Muon
from keras_cnnfam.optimization.optimizers import SGD, RMSprop
from keras_cnnfam.optimization.schedules import StepDecay, WarmUp
from keras_cnnfam.tasks.heads import loss_weights
from keras_cnnfam.training.callbacks import DropPathSchedule, Progress, StopOnNaN
from keras_cnnfam.training.from_recipe import make_optimizer
from keras_cnnfam.training.own_fit.backup import Backup
from keras_cnnfam.training.own_fit.scoring import evaluate, make_callbacks
from keras_cnnfam.training.replicas import DistinctDropout, synchronize_batch_norm
from keras_cnnfam.training.weight_kinds import select_weights

if TYPE_CHECKING:
    from keras_cnnfam.training.own_fit.step import TrainStep

__all__ = ["SGD", "RMSprop", "StepDecay", "TrainStep", "WarmUp", "make_optimizer", "select_weights"]
__all__ += ["Backup", "DistinctDropout", "DropPathSchedule", "Muon", "Progress", "StopOnNaN"]
__all__ += ["evaluate", "loss_weights", "make_callbacks", "synchronize_batch_norm"]

__getattr__, __dir__ = lazy_names(__name__, {"TrainStep": "own_fit.step"})  # it needs TensorFlow
