"""One optimiser update under a `tf.distribute` strategy."""

from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

_SUM = tf.distribute.ReduceOp.SUM


class TrainStep:
    """Sums the gradient over replicas and accumulated parts of the batch, then updates once.

    Stock `fit()` cannot accumulate under a strategy, and clips each replica's gradient before
    the sum, so this takes the optimiser's clipping over. Create it in the strategy's scope.
    """

    def __init__(
        self,
        logits: keras.Model,
        optimizer: keras.Optimizer,
        strategy: tf.distribute.Strategy,
        batch_size: int,
        accumulation: int,
        loss_weights: Sequence[float] = (1.0,),
        class_weights: np.ndarray | None = None,
        trained: Sequence[keras.Variable] | None = None,
    ) -> None:
        self.optimizer = optimizer
        self._loss_weights, self._class_weights = loss_weights, class_weights
        self._logits, self._strategy = logits, strategy
        self._batch_size, self._accumulation = batch_size, accumulation
        self._weights = list(trained or logits.trainable_weights)
        self._clip_norm, optimizer.global_clipnorm = optimizer.global_clipnorm, None
        optimizer.build(self._weights)
        self._sums = [_replica_local_zeros(w) for w in self._weights] if accumulation > 1 else []
        self._update = tf.function(self._distributed(self._replica_update), autograph=False)
        self._gather = tf.function(self._distributed(self._replica_gather), autograph=False)
        self._apply = tf.function(lambda: strategy.run(self._replica_apply), autograph=False)

    def adopt_averages(self) -> None:
        """Replace the weights by their running averages, if the optimiser keeps any."""
        self.optimizer.finalize_variable_values(self._weights)

    def feed(self, batches: tf.data.Dataset) -> Iterator[Any]:
        """Split whole batches into the parts that `__call__` consumes."""
        if self._accumulation > 1:
            batches = batches.rebatch(self._batch_size // self._accumulation, drop_remainder=True)
        options = tf.data.Options()
        options.experimental_distribute.auto_shard_policy = (
            tf.data.experimental.AutoShardPolicy.DATA
        )
        return iter(self._strategy.experimental_distribute_dataset(batches.with_options(options)))

    def __call__(self, parts: Iterator[Any]) -> tuple[float, float]:
        """Train on the next whole batch, and return its loss and accuracy."""
        if self._accumulation == 1:
            figures = self._update(next(parts))
        else:
            figures = tf.add_n([self._gather(next(parts)) for _ in range(self._accumulation)])
            self._apply()
        loss, accuracy = figures.numpy().tolist()
        return loss, accuracy

    def _distributed(self, replica_function: Any) -> Any:
        def run(batch: Any) -> tf.Tensor:
            return self._strategy.reduce(_SUM, self._strategy.run(replica_function, batch), None)

        return run

    def _gradients(self, images: tf.Tensor, targets: tf.Tensor) -> tuple[list[Any], tf.Tensor]:
        """This part's share of the whole batch's gradient, loss and accuracy."""
        with tf.GradientTape() as tape:
            outputs = tf.nest.flatten(self._logits(images, training=True))
            logits = [tf.cast(output, tf.float32) for output in outputs]
            losses = [
                weight * tf.nn.softmax_cross_entropy_with_logits(targets, head)
                for weight, head in zip(self._loss_weights, logits, strict=True)
            ]
            each = tf.add_n(losses)
            if self._class_weights is not None:
                each *= tf.linalg.matvec(targets, self._class_weights.astype(np.float32))
            loss = tf.reduce_sum(each) / self._batch_size
        hits = tf.cast(tf.argmax(logits[0], -1) == tf.argmax(targets, -1), tf.float32)
        figures = tf.stack([loss, tf.reduce_sum(hits) / self._batch_size])
        return tape.gradient(loss, [weight.value for weight in self._weights]), figures

    def _replica_update(self, images: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        gradients, figures = self._gradients(images, targets)
        self._descend(gradients)
        return figures

    def _replica_gather(self, images: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        gradients, figures = self._gradients(images, targets)
        for total, gradient in zip(self._sums, gradients, strict=True):
            total.assign_add(gradient)
        return figures

    def _replica_apply(self) -> None:
        self._descend([total.read_value() for total in self._sums])
        for total in self._sums:
            total.assign(tf.zeros_like(total))

    def _descend(self, gradients: list[tf.Tensor]) -> None:
        if self._clip_norm:
            summed = tf.distribute.get_replica_context().all_reduce(_SUM, gradients)
            clipped, _ = tf.clip_by_global_norm(summed, self._clip_norm)
            # The optimiser sums over the replicas again.
            gradients = [gradient / self._strategy.num_replicas_in_sync for gradient in clipped]
        self.optimizer.apply(gradients, self._weights)


def _replica_local_zeros(weight: keras.Variable) -> tf.Variable:
    return tf.Variable(
        tf.zeros(weight.shape, weight.dtype),
        trainable=False,
        synchronization=tf.VariableSynchronization.ON_READ,
        aggregation=tf.VariableAggregation.SUM,
    )
