"""Optimiser updates on JAX, with the batch drawn and augmented on the devices."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import keras
import numpy as np

from keras_cnnfam.data.augmentations import make_ops
from keras_cnnfam.data.split import Example
from keras_cnnfam.training.engine import share_of_figures
from keras_cnnfam.training.job import Job
from keras_cnnfam.training.on_jax import ops

# The side to train at, all images and targets, the epoch's random key, and one batch's rows.
Draw = tuple[int, Example, jax.Array, np.ndarray]
Values = list[jax.Array]


class JaxStep:
    """Between calls the state is in the Keras variables, where callbacks and checkpoints look."""

    scaling_variables: Sequence[keras.Variable] = ()

    def __init__(
        self, job: Job, optimizer: keras.Optimizer, trained: list[Any], by_image: Any
    ) -> None:
        """Compile the update. `by_image` is the sharding that spreads a batch over the devices."""
        self.optimizer, self._job, self._by_image = optimizer, job, by_image
        self._names: list[str] = []  # of the figures, once the step is traced
        optimizer.build(trained)
        ids = set(map(id, trained))
        others = [variable for variable in job.task.model.variables if id(variable) not in ids]
        self._variables = trained, others, optimizer.variables
        everywhere = jax.sharding.NamedSharding(by_image.mesh, jax.sharding.PartitionSpec())
        self._compile = functools.partial(
            jax.jit, static_argnums=1, in_shardings=everywhere, out_shardings=everywhere
        )
        self._update = self._compile(self._one_update)

    def __call__(self, feed: Iterator[Draw], steps: int = 1) -> list[dict[str, float]]:
        state = [[variable.value for variable in group] for group in self._variables]
        state, rows = self._run(state, [next(feed) for _ in range(steps)])
        for group, values in zip(self._variables, state, strict=True):
            for variable, value in zip(group, values, strict=True):
                variable.assign(value)
        return [dict(zip([*self._names, "learning_rate"], x.tolist(), strict=True)) for x in rows]

    def _run(self, state: list[Values], draws: list[Draw]) -> tuple[list[Values], Any]:
        rows = []
        # JAX queues each update without waiting for the one before.
        for draw in draws:
            state, figures = self._update(state, *draw)
            rows.append(figures)
        return state, jax.device_get(rows)

    def _one_update(
        self, state: list[Values], side: int, store: Example, key: jax.Array, rows: Any
    ) -> tuple[list[Values], jax.Array]:
        job, (weights, others, slots) = self._job, state
        rows = jax.lax.with_sharding_constraint(rows, self._by_image)
        batch = ops.augment(
            {name: column[rows] for name, column in store.items()},
            jax.vmap(jax.random.fold_in, (None, 0))(key, rows),
            make_ops(job.augmentation(side), ops),
            job.task.prepare_batch,
            job.recipe.data,
        )

        def add_part(totals: tuple[Values, Values], part: Example) -> tuple[Any, jax.Array]:
            others, sums = totals
            gradients, (others, figures) = jax.grad(self._loss, has_aux=True)(weights, others, part)
            return (others, jax.tree.map(jnp.add, sums, gradients)), figures

        totals = others, [jnp.zeros_like(weight) for weight in weights]
        parts = job.recipe.accumulation
        if parts == 1:
            (others, gradients), figures = add_part(totals, batch)
        else:
            # Every nth image, as on TensorFlow.
            split = {k: x.reshape(-1, parts, *x.shape[1:]).swapaxes(0, 1) for k, x in batch.items()}
            (others, gradients), each = jax.lax.scan(add_part, totals, split)
            figures = each.sum(axis=0)

        with keras.StatelessScope(list(zip(self.optimizer.variables, slots, strict=True))):
            rate = keras.ops.convert_to_tensor(self.optimizer.learning_rate)
        gradients = job.task.adjust_gradients(gradients, self._variables[0])
        weights, slots = self.optimizer.stateless_apply(slots, gradients, weights)
        return [weights, others, slots], jnp.append(figures, rate)

    def _loss(self, weights: Values, others: Values, batch: Example) -> tuple[jax.Array, Any]:
        trained, untrained, _ = self._variables
        mapping = list(zip([*trained, *untrained], [*weights, *others], strict=True))
        with keras.StatelessScope(mapping, collect_losses=True) as scope:
            figures = share_of_figures(self._job.task, batch, self._job.recipe.batch_size)
        self._names = list(figures)
        others = [scope.get_current_value(variable) for variable in untrained]
        return figures["loss"], (others, jnp.stack(list(figures.values())))


class LoopingStep(JaxStep):
    """Loops on an accelerator, which finishes a small update sooner than Python can send the next.

    Not for a CPU, where XLA convolves some fifty times more slowly inside a loop.
    """

    def __init__(self, *arguments: Any, most_steps: int) -> None:
        super().__init__(*arguments)
        self._most_steps, self._updates = most_steps, self._compile(self._loop)

    def _run(self, state: list[Values], draws: list[Draw]) -> tuple[list[Values], Any]:
        side, store, key, first = draws[0]
        # Filled up with repeats, so that an epoch's last call needs no compiling of its own.
        batches = np.resize([draw[-1] for draw in draws], (self._most_steps, len(first)))
        state, rows = self._updates(state, side, store, key, batches, len(draws))
        return state, jax.device_get(rows)[: len(draws)]

    def _loop(
        self, state: list[Values], side: int, store: Example, key: Any, batches: Any, steps: Any
    ) -> tuple[list[Values], jax.Array]:
        def update(index: jax.Array, done: tuple[list[Values], jax.Array]) -> Any:
            state, figures = self._update(done[0], side, store, key, batches[index])
            return state, done[1].at[index].set(figures)

        _, row = self._update.eval_shape(state, side, store, key, batches[0])
        return jax.lax.fori_loop(0, steps, update, (state, jnp.zeros((len(batches), *row.shape))))
