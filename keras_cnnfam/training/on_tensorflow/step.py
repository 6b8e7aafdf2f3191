"""Optimiser updates under a `tf.distribute` strategy."""

import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from keras_cnnfam._support import onednn
from keras_cnnfam._support.errors import UsageError, require_int
from keras_cnnfam.data.batches import Shard
from keras_cnnfam.data.split import Example
from keras_cnnfam.layers.cpu_conv import is_corrupted
from keras_cnnfam.layers.nesting import all_layers, batch_norms
from keras_cnnfam.optimization.optimizers import SummingOptimizer, clips, sum_on_first_replica
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.training.engine import NotCompiled, share_of_figures
from keras_cnnfam.training.replicas import separate_random_draws

_NOT_COMPILED = (
    tf.errors.InvalidArgumentError,
    tf.errors.NotFoundError,
    tf.errors.UnimplementedError,
)


class OpenFeed(NamedTuple):
    """Batches that go on into the next epoch, if it has this number, side and `steps_taken`."""

    position: tuple[int, int, int]
    batches: Iterator[Any]


class TensorFlowStep:
    """Minimises a task's loss. The gradient is that of the whole batch, however it is spread."""

    may_drop_xla = False

    def __init__(
        self,
        task: Task,
        optimizer: keras.Optimizer,
        accumulation: int,
        trained: Sequence[keras.Variable] | None,
        xla: bool,
    ) -> None:
        require_int("accumulation", accumulation)
        if optimizer.gradient_accumulation_steps or hasattr(optimizer, "inner_optimizer"):
            raise UsageError("TrainStep accumulates and scales itself. Give it a plain optimiser.")
        self.optimizer, self._task, model = optimizer, task, task.model
        self._strategy = model.distribute_strategy
        self._replicas, self._accumulation = self._strategy.num_replicas_in_sync, accumulation
        self._names: list[str] = []  # of the figures, once the step is traced
        self._weights = list(trained or model.trainable_weights)
        norms = [x for x in batch_norms(model) if x.trainable] if self._replicas > 1 else []
        self._is_synchronized = any(layer.synchronized for layer in norms)
        if xla and self._is_synchronized:
            raise UsageError("XLA cannot compile BN that is synchronised over several devices.")
        self._own_statistics = [
            v for x in norms if not x.synchronized for v in (x.moving_mean, x.moving_variance)
        ]
        with self._strategy.scope():
            self._build_variables()
        self.steps_taken = 0
        self.open_feed: OpenFeed | None = None
        self._is_started = False
        self._trace(xla)

    def _trace(self, xla: bool) -> None:
        is_on_cpu = all(device.device_type == "CPU" for device in tf.config.list_logical_devices())
        self._may_meet_onednn = is_on_cpu and onednn.may_be_on() and not xla

        def compiled(function: Any, when: bool) -> Any:
            return tf.function(function, jit_compile=True, autograph=False) if when else function

        # Sums over replicas cannot be compiled, so only a lone device gets all of the update.
        self._compute = compiled(self._part_gradients, xla)
        self._descend = compiled(self._replica_descend, xla and self._replicas == 1)
        self._updates: dict[str, Any] = defaultdict(
            lambda: tf.function(self._one_update, autograph=False, reduce_retracing=True)
        )
        self._repeat = tf.function(self._several_updates, autograph=False)

    def feed(self, batches: tf.data.Dataset | Callable[[Shard], tf.data.Dataset]) -> Iterator[Any]:
        """Spread whole batches over the devices.

        With several workers, give a function from a `shard` to `training_batches(shard=shard)`,
        so that each decodes only its own part.
        """
        if callable(batches):

            def for_worker(context: tf.distribute.InputContext) -> tf.data.Dataset:
                own = batches((context.input_pipeline_id, context.num_input_pipelines))
                devices = self._replicas // context.num_input_pipelines
                each, remainder = divmod(tf.nest.flatten(own.element_spec)[0].shape[0], devices)
                if remainder:
                    raise UsageError(f"The batch does not divide among {self._replicas} devices.")
                return own if devices == 1 else own.rebatch(each, drop_remainder=True)

            return iter(self._strategy.distribute_datasets_from_function(for_worker))
        options = tf.data.Options()
        options.experimental_distribute.auto_shard_policy = (
            tf.data.experimental.AutoShardPolicy.DATA
        )
        return iter(self._strategy.experimental_distribute_dataset(batches.with_options(options)))

    def __call__(self, feed: Iterator[Any], steps: int = 1) -> list[dict[str, float]]:
        """Train on exactly `steps` batches; give each one's figures and learning_rate."""
        require_int("steps", steps)
        if not self._is_started:
            separate_random_draws(self._task.model)
            self._is_started = True
        try:
            if steps == 1:
                rows = self._update_from(feed).numpy()[None]
            else:
                rows = self._repeat(feed, tf.constant(steps)).numpy()
        except _NOT_COMPILED as error:
            if not self.may_drop_xla:
                raise
            self._trace(xla=False)
            self.open_feed = None  # It has lost a batch.
            raise NotCompiled(textwrap.shorten(str(error), 200)) from error
        finally:
            self.may_drop_xla = False
        self.steps_taken += steps
        return [
            dict(zip([*self._names, "learning_rate"], row, strict=True)) for row in rows.tolist()
        ]

    def _build_variables(self) -> None:
        is_half = any(layer.compute_dtype == "float16" for layer in all_layers(self._task.model))
        scaler = keras.optimizers.LossScaleOptimizer(self.optimizer) if is_half else None
        self._applier = scaler or self.optimizer
        if not self._applier.built:
            self._applier.build(self._weights)
        self.scaling_variables = [scaler.dynamic_scale, scaler.step_counter] if scaler else []
        self._sums = [_local_zeros(w) for w in self._weights] if self._accumulation > 1 else []

    def _update_from(self, feed: Iterator[Any]) -> tf.Tensor:
        # A function for each size of image, since one for all would forget their static shapes.
        return self._updates[str(getattr(feed, "element_spec", ""))](next(feed))

    def _several_updates(self, feed: Iterator[Any], steps: tf.Tensor) -> tf.Tensor:
        _, rows = tf.while_loop(
            lambda step, rows: step < steps,
            lambda step, rows: (step + 1, rows.write(step, self._update_from(feed))),
            (0, tf.TensorArray(tf.float32, steps)),
            parallel_iterations=1,
        )
        return rows.stack()

    def _one_update(self, batch: Any) -> tf.Tensor:
        """Update the weights on one batch.

        The loops are outside `strategy.run`, since a replica cannot reach the rest from one.
        """
        rate = tf.cast(self.optimizer.learning_rate, tf.float32)
        size = self._summed(lambda own: tf.cast(tf.shape(own["image"])[0], tf.float32), batch)
        if self._accumulation == 1:
            figures = self._summed(self._replica_update, batch, size)
        else:

            def add_part(part: tf.Tensor, rows: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
                return part + 1, rows.write(
                    part, self._summed(self._replica_add, batch, size, part)
                )

            _, rows = tf.while_loop(
                lambda part, _: part < self._accumulation,
                add_part,
                (0, tf.TensorArray(tf.float32, self._accumulation)),
                parallel_iterations=1,
            )
            figures = tf.reduce_sum(rows.stack(), axis=0)
            self._strategy.run(self._replica_apply_sums)
        return tf.concat([figures, [rate]], 0)

    def _summed(self, on_replica: Any, *arguments: Any) -> tf.Tensor:
        return self._strategy.reduce("SUM", self._strategy.run(on_replica, arguments), None)

    def _replica_update(self, batch: Example, size: tf.Tensor) -> tf.Tensor:
        gradients, figures = self._gradients(batch, size)
        self._descend(gradients)
        return figures

    def _replica_add(self, batch: Example, size: tf.Tensor, part: tf.Tensor) -> tf.Tensor:
        # Every nth image, so that a part holds the same ones on any number of devices.
        images = batch["image"]
        parts, count = self._accumulation, images.shape[0]
        if count is not None and count % parts == 0:
            rows = np.arange(0, count, parts, dtype=np.int32) + part
        else:
            rows = tf.range(part, tf.maximum(part, tf.shape(images)[0]), parts)
        gradients, figures = self._gradients(
            {k: tf.gather(v, rows) for k, v in batch.items()}, size
        )
        for total, gradient in zip(self._sums, gradients, strict=True):
            total.assign_add(gradient)
        return figures

    def _replica_apply_sums(self) -> None:
        self._descend([total.read_value() for total in self._sums])
        for total in self._sums:
            total.assign(tf.zeros_like(total))

    def _gradients(self, batch: Example, size: tf.Tensor) -> tuple[list[Any], tf.Tensor]:
        """Return one replica's gradients and figures.

        A short batch may leave a replica no images. It sits out, unless BN needs all replicas. On
        no images, stock BN's statistics are NaN and oneDNN's convolutions misshapen.
        """
        if batch["image"].shape[0] is not None or self._is_synchronized:
            return self._compute(batch, size)

        def compute() -> tuple[list[Any], tf.Tensor]:
            gradients, figures = self._compute(batch, size)
            pairs = zip(gradients, sit_out()[0], strict=True)
            return [zeros if each is None else each for each, zeros in pairs], figures

        def sit_out() -> tuple[list[Any], tf.Tensor]:
            return [tf.zeros(w.shape, w.dtype) for w in self._weights], tf.zeros(len(self._names))

        return tf.cond(tf.shape(batch["image"])[0] > 0, compute, sit_out)

    def _part_gradients(self, batch: Example, size: tf.Tensor) -> tuple[list[Any], tf.Tensor]:
        with tf.GradientTape() as tape:
            figures = share_of_figures(self._task, batch, size)
            scaled = self._applier.scale_loss(figures["loss"])
        self._names = list(figures)
        gradients = tape.gradient(scaled, [weight.value for weight in self._weights])
        if self._may_meet_onednn:
            _refuse_corrupted(tf.compat.v1.get_default_graph())
        return gradients, tf.stack(list(figures.values()))

    def _replica_descend(self, gradients: list[tf.Tensor]) -> None:
        gradients = self._task.adjust_gradients(gradients, self._weights)
        sums_itself = isinstance(self.optimizer, SummingOptimizer)
        if self.scaling_variables or (clips(self.optimizer) and not sums_itself):
            gradients = sum_on_first_replica(gradients)
        self._applier.apply(gradients, self._weights)
        if self._own_statistics:
            _average_over_replicas(self._own_statistics)


def _refuse_corrupted(graph: tf.Graph) -> None:
    """Refuse a convolution that is inside the user's own code, where we cannot change its form."""
    for operation in filter(is_corrupted, graph.get_operations()):
        raise UsageError(
            f"oneDNN computes a wrong gradient for {operation.name}, a strided 1x1 convolution of "
            f"under 16 channels. Set {onednn.VARIABLE}=0."
        )


def _average_over_replicas(variables: Sequence[keras.Variable]) -> None:
    """Average BN's moving statistics over the replicas.

    Keras lets each replica's moving statistics drift apart, and saves only the first's.
    """
    joined = tf.concat([tf.convert_to_tensor(variable) for variable in variables], 0)
    means = tf.distribute.get_replica_context().all_reduce("MEAN", joined)
    sizes = [variable.shape[0] for variable in variables]
    for variable, mean in zip(variables, tf.split(means, sizes), strict=True):
        variable.assign(mean)


def _local_zeros(weight: keras.Variable) -> tf.Variable:
    return tf.Variable(
        tf.zeros(weight.shape, weight.dtype),
        trainable=False,
        synchronization=tf.VariableSynchronization.ON_READ,
        aggregation=tf.VariableAggregation.SUM,
    )
