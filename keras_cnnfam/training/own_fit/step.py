"""The trainer's step for a classifier, fed with pairs of images and one-hot labels."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from numpy.typing import ArrayLike

from keras_cnnfam.task_names import TASK_FOR
from keras_cnnfam.tasks.heads import loss_weights
from keras_cnnfam.tasks.registry import make_task
from keras_cnnfam.training.on_tensorflow.step import TensorFlowStep


class TrainStep(TensorFlowStep):
    """The trainer's update, for your own loop where stock `fit()` fails under a strategy.

    It minimises categorical cross-entropy, with auxiliary heads and regularisers. The gradient is
    that of the whole batch's mean, however it is spread, and is clipped as a whole. Replicas draw
    their own dropout masks and share BN's moving statistics. A float16 model gets loss scaling.

    Args:
        model: A classifier, built in the strategy's scope if there is one.
        optimizer: Made in the same scope.
        accumulation: Parts to run each batch in, to save memory.
        class_weights: A factor on the loss of each class's images.
        trained: The weights to change; by default all the trainable ones.
        xla: Compile the forward and backward pass.

    Example:
        train, ops = cf.data.load("quickstart").train, cf.data.augmentation("none", 28)
        model = cf.create_model("resnet8", input_shape=(28, 28, 1))
        step = cf.training.TrainStep(model, cf.training.SGD(0.1))
        feed = step.feed(lambda shard: cf.data.training_batches(train, ops, 64, shard=shard))
        print(step(feed, steps=2))
    """

    def __init__(
        self,
        model: keras.Model,
        optimizer: keras.Optimizer,
        *,
        accumulation: int = 1,
        class_weights: ArrayLike | None = None,
        trained: Sequence[keras.Variable] | None = None,
        xla: bool = False,
    ) -> None:
        loss_weights(model)  # refuses outputs that it cannot weigh
        task: Any = make_task(TASK_FOR["classes"])
        task.adopt(model)
        task.class_weights = None if class_weights is None else np.asarray(class_weights)
        super().__init__(task, optimizer, accumulation, trained, xla)

    def _one_update(self, batch: Any) -> Any:
        return super()._one_update(dict(zip(("image", "target"), batch, strict=True)))
