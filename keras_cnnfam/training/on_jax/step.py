"""Optimiser updates on JAX, with the batch drawn and augmented on the devices."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import keras
import numpy as np

from keras_cnnfam.graph.wiring import logits_model
from keras_cnnfam.training.from_recipe import loss_weights
from keras_cnnfam.training.on_jax.augmenting import augment, frame
from keras_cnnfam.training.task import Task

# All images, all labels, the epoch's random key, and the rows of one batch.
Draw = tuple[jax.Array, jax.Array, jax.Array, np.ndarray]
Values = list[jax.Array]


class JaxStep:
    """Between calls the state is in the Keras variables, where callbacks and checkpoints look."""

    scaling_variables: Sequence[keras.Variable] = ()

    def __init__(
        self, task: Task, model: keras.Model, optimizer: keras.Optimizer, by_image: Any
    ) -> None:
        """`by_image` is the sharding that spreads a batch over the devices."""
        self.optimizer, self._task, self._by_image = optimizer, task, by_image
        self._logits, self._loss_weights = logits_model(model) or model, loss_weights(model)
        self._mean = task.pixel_mean(model).astype(np.float32)
        self._class_weights = task.class_weights(task.train)
        optimizer.build(model.trainable_weights)
        trained = set(map(id, model.trainable_weights))
        others = [variable for variable in model.variables if id(variable) not in trained]
        self._variables = model.trainable_weights, others, optimizer.variables
        everywhere = jax.sharding.NamedSharding(by_image.mesh, jax.sharding.PartitionSpec())
        self._update = jax.jit(self._one_update, in_shardings=everywhere, out_shardings=everywhere)

    def __call__(self, feed: Iterator[Draw], steps: int = 1) -> list[dict[str, float]]:
        state, rows = [[variable.value for variable in group] for group in self._variables], []
        # JAX queues each update without waiting for the one before.
        for _ in range(steps):
            state, figures = self._update(state, *next(feed))
            rows.append(figures)
        rows = jax.device_get(rows)
        for group, values in zip(self._variables, state, strict=True):
            for variable, value in zip(group, values, strict=True):
                variable.assign(value)
        return [{name: float(value) for name, value in row.items()} for row in rows]

    def _one_update(
        self, state: list[Values], pixels: jax.Array, labels: jax.Array, key: jax.Array, rows: Any
    ) -> tuple[list[Values], dict[str, jax.Array]]:
        task, (weights, others, slots) = self._task, state
        rows = jax.lax.with_sharding_constraint(rows, self._by_image)
        images, targets = augment(
            frame(pixels[rows], task.view),
            jax.nn.one_hot(labels[rows], task.train.classes),
            jax.vmap(jax.random.fold_in, (None, 0))(key, rows),
            task.recipe.data,
            self._mean,
        )

        def add_part(totals: Any, part: tuple[jax.Array, jax.Array]) -> tuple[Any, None]:
            others, *sums = totals
            gradients, (others, figures) = jax.grad(self._loss, has_aux=True)(
                weights, others, *part
            )
            return (others, *jax.tree.map(jnp.add, sums, [gradients, figures])), None

        totals = others, [jnp.zeros_like(weight) for weight in weights], jnp.zeros(2)
        if (parts := task.recipe.accumulation) == 1:
            totals, _ = add_part(totals, (images, targets))
        else:
            # Every nth image, as on TensorFlow.
            split = (x.reshape(-1, parts, *x.shape[1:]).swapaxes(0, 1) for x in (images, targets))
            totals, _ = jax.lax.scan(add_part, totals, tuple(split))
        others, gradients, (loss, accuracy) = totals

        with keras.StatelessScope(list(zip(self.optimizer.variables, slots, strict=True))):
            rate = keras.ops.convert_to_tensor(self.optimizer.learning_rate)
        weights, slots = self.optimizer.stateless_apply(slots, gradients, weights)
        return [weights, others, slots], {"loss": loss, "accuracy": accuracy, "learning_rate": rate}

    def _loss(
        self, weights: Values, others: Values, images: jax.Array, targets: jax.Array
    ) -> tuple[jax.Array, tuple[Values, jax.Array]]:
        """These images' share of the batch's loss."""
        trained, untrained, _ = self._variables
        mapping = list(zip([*trained, *untrained], [*weights, *others], strict=True))
        with keras.StatelessScope(mapping) as scope:
            outputs = keras.tree.flatten(self._logits(images, training=True))
        each = -sum(
            weight * (targets * jax.nn.log_softmax(head.astype("float32"))).sum(-1)
            for weight, head in zip(self._loss_weights, outputs, strict=True)
        )
        if self._class_weights is not None:
            each *= (targets * self._class_weights).sum(-1)
        hits = outputs[0].argmax(-1) == targets.argmax(-1)
        figures = jnp.stack([jnp.sum(each), hits.sum()]) / self._task.recipe.batch_size
        return figures[0], ([scope.get_current_value(v) for v in untrained], figures)
