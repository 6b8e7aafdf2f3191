"""The trainer's engine on TensorFlow."""

import functools
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from keras_cnnfam._support import onednn
from keras_cnnfam._support.buffers import reusing_buffers
from keras_cnnfam._support.errors import UsageError, WorkerLost
from keras_cnnfam.data import ops, views
from keras_cnnfam.data.augmentations import make_ops
from keras_cnnfam.data.batches import Shard, augmented_batches, framed_examples
from keras_cnnfam.data.split import Example, Split, TestPass
from keras_cnnfam.data.statistics import IMAGES_AT_ONCE, MOST_IMAGES
from keras_cnnfam.formats.card import View
from keras_cnnfam.layers.cpu_conv import is_slow_in_bfloat16, take_over
from keras_cnnfam.layers.cpu_elementwise import fast_at_test_time
from keras_cnnfam.layers.nesting import all_layers
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.tasks.framed_model import FramedModel
from keras_cnnfam.training.engine import Engine
from keras_cnnfam.training.job import Job
from keras_cnnfam.training.on_tensorflow.adamw import AdamW
from keras_cnnfam.training.on_tensorflow.reuse import Reuse, rounds_in
from keras_cnnfam.training.on_tensorflow.step import OpenFeed, TensorFlowStep
from keras_cnnfam.training.on_tensorflow.strategies import (
    device_kind,
    make_strategy,
    warn_of_long_compile,
    warn_of_unused_gpu,
)
from keras_cnnfam.training.options import Options
from keras_cnnfam.training.replicas import synchronize_batch_norm

_BROKEN_CONNECTION = (
    tf.errors.AbortedError,
    tf.errors.CancelledError,
    tf.errors.DeadlineExceededError,
    tf.errors.UnavailableError,
)


class TensorFlowEngine(Engine):
    @reusing_buffers()
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.adamw = keras.optimizers.AdamW if onednn.is_stock() else AdamW
        self._strategy = strategy = make_strategy(options)
        is_default = strategy is tf.distribute.get_strategy() and not tf.distribute.has_strategy()
        self.name = "default" if is_default else type(strategy).__name__
        self.device, self.replicas = device_kind(strategy), strategy.num_replicas_in_sync
        if isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy):
            self.name = "MultiWorkerMirroredStrategy"
            self.workers = self.replicas // len(strategy.extended.worker_devices)
            self.is_chief = strategy.extended.should_checkpoint
        if self.device == "CPU":
            warn_of_unused_gpu()
        elif self.device == "GPU":
            warn_of_long_compile()
        self._xla = False
        self._frozen: tuple[Any, Any] = None, None  # a model, and its traced `frozen_outputs`
        self._gather = tf.function(self._gather_replicas, autograph=False, reduce_retracing=True)

    def check(self, recipe: Recipe) -> None:
        super().check(recipe)
        if self.device == "CPU":
            onednn.check_training_batch(recipe.batch_size // recipe.accumulation // self.replicas)

    def gather(self, values: ArrayLike) -> np.ndarray:
        if self.workers == 1:
            return super().gather(values)
        return self._gather(tf.constant(values, tf.float64)).numpy()[
            :: self.replicas // self.workers
        ]

    def _gather_replicas(self, values: tf.Tensor) -> tf.Tensor:
        return self._strategy.gather(self._strategy.run(lambda: values[None]), axis=0)

    @contextmanager
    def explaining_failures(self, recipe: Recipe) -> Iterator[None]:
        try:
            with super().explaining_failures(recipe):
                yield
        except _BROKEN_CONNECTION as error:
            if self.workers == 1:
                raise
            raise WorkerLost(
                "Another worker has stopped or cannot be reached; see its own output. Run the "
                "same commands again to resume from the last checkpoint."
            ) from error

    def _is_out_of_memory(self, error: Exception) -> bool:
        # A full disk has the same type.
        is_exhausted = isinstance(error, tf.errors.ResourceExhaustedError)
        return is_exhausted and any(sign in str(error).lower() for sign in ("alloc", "memory"))

    def scope(self) -> AbstractContextManager[Any]:
        return self._strategy.scope()

    def sample(self, split: Split, view: View) -> Iterator[np.ndarray]:
        seed = tf.constant([0, 0], tf.int64) if len(split) > MOST_IMAGES else None
        records = split.records(seed).take(MOST_IMAGES)
        examples = framed_examples(split, lambda image: views.one_crop(image, view), records)
        return (batch["image"] for batch in examples.batch(IMAGES_AT_ONCE).as_numpy_iterator())

    def prepare(self, task: Task, recipe: Recipe) -> dict[str, Any]:
        model, precision = task.model, self.options.precision
        precision = self._best_precision(model) if precision == "auto" else precision
        take_over(all_layers(model))
        uncompiled = [layer.name for layer in model.layers if not _compiles_on_a_tpu(layer)]
        if self.device == "TPU" and uncompiled:
            raise UsageError(
                f"A TPU compiles every layer, and {uncompiled[0]} of {model.name} cannot be "
                "compiled. Train it on a GPU."
            )
        is_synchronized = recipe.synchronized_bn and self.replicas > 1
        synchronize_batch_norm(model, is_synchronized)
        # XLA is slower on a CPU, and a TPU's strategy compiles the whole step by itself.
        # Apple's GPU has no XLA.
        pays = self.device == "GPU" and not is_synchronized and sys.platform != "darwin"
        is_wanted = pays if self.options.xla is None else self.options.xla
        self._xla = is_wanted and self.device != "TPU" and _compiles(task)
        return {
            "precision": precision,
            "xla": self._xla or self.device == "TPU",
            "onednn": onednn.setting(),
        }

    def _best_precision(self, model: keras.Model) -> str:
        if onednn.is_stock() or any(map(_is_users_own, all_layers(model)[1:])):
            return "float32"  # Nothing tells whether a user's own arithmetic bears 16 bits.
        if self.device == "TPU":
            return "mixed_bfloat16"
        if self.device == "GPU":
            gpus = tf.config.get_visible_devices("GPU")
            details = map(tf.config.experimental.get_device_details, gpus)
            own = min(each.get("compute_capability", (0, 0))[0] for each in details)
            oldest = self.gather(own).min()
            # Tensor cores came with generation 7, and bfloat16 with 8.
            return (
                "mixed_bfloat16" if oldest >= 8 else "mixed_float16" if oldest == 7 else "float32"
            )
        is_held_up = any(map(is_slow_in_bfloat16, all_layers(model)))
        is_fast = self.gather(float(onednn.has_fast_bfloat16())).all()
        return "mixed_bfloat16" if is_fast and not is_held_up else "float32"

    def make_step(self, job: Job, optimizer: keras.Optimizer, trained: list[Any]) -> TensorFlowStep:
        step = TensorFlowStep(job.task, optimizer, job.recipe.accumulation, trained, self._xla)
        step.may_drop_xla = self._xla and self.options.xla is None
        return step

    def feed(self, step: TensorFlowStep, job: Job, epoch: int, first_step: int) -> Iterator[Any]:
        recipe, ordered, side = job.recipe, job.ordered_split(epoch), job.fed_size(epoch)
        split = job.train if ordered is None else ordered

        def batches(shard: Shard, first_batch: int = first_step, epochs: int = 1) -> Any:
            steps, size = make_ops(job.augmentation(side), ops), recipe.batch_size
            place = (recipe.seed, epoch, 0, first_batch, shard)
            mixing = (recipe.data.mixup, recipe.data.cutmix)
            return augmented_batches(
                split, steps, size, job.task.prepare_batch, *place, *mixing, ordered is None, epochs
            )

        if recipe.transfer.reuse > 1:
            reuse = Reuse(recipe, epoch, self._frozen_outputs(job.task))
            return step.feed(lambda x: reuse.batches(functools.partial(batches, x), first_step))
        if first_step or ordered is not None:
            return step.feed(batches)

        # A pipeline takes up to a second to start, so it also serves the epochs that follow.
        if step.open_feed and step.open_feed.position == (epoch, side, step.steps_taken):
            feed = step.open_feed.batches
        else:
            left = max(1, recipe.total_epochs(job.steps_per_epoch) - epoch)
            feed = step.feed(functools.partial(batches, epochs=left))
        step.open_feed = OpenFeed((epoch + 1, side, step.steps_taken + job.steps_per_epoch), feed)
        return feed

    def waits_an_epoch(self, job: Job) -> float:
        if job.recipe.transfer.reuse > 1:
            return rounds_in(job.steps_per_epoch, job.recipe)
        return float(job.ordered_split(0) is not None)

    def _frozen_outputs(self, task: Task) -> Any:
        """Return what runs a task's frozen layers ahead of the step. An accelerator has no need."""
        if self.device != "CPU" or self.replicas > 1:
            return lambda batch: {}
        if self._frozen[0] is not task.model:

            @tf.function(autograph=False)
            def run(batch: Example) -> Example:
                with fast_at_test_time():
                    return task.frozen_outputs(batch)

            self._frozen = task.model, run
        return self._frozen[1]

    def make_test_pass(self, task: Task, split: Split, batch_size: int) -> TestPass:
        return task.test_pass(split, batch_size)


def _is_users_own(layer: keras.Layer) -> bool:
    is_known = type(layer).__module__.startswith(("keras.", "keras_cnnfam."))
    return not is_known or isinstance(layer, keras.layers.Lambda)


def _compiles_on_a_tpu(layer: keras.Layer) -> bool:
    # A block that recomputes keeps XLA off only because XLA would undo the saving.
    return layer.supports_jit or getattr(layer, "memory_efficient", False)


def _compiles(task: Task) -> bool:
    """Return whether XLA can compile the step. It has no antialiased resize for a companion."""
    if task.companion and task.companion.shape[:2] != FramedModel.of(task.model).shape[:2]:
        return False
    return all(layer.supports_jit for layer in task.model.layers)
