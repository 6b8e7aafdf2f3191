"""The trainer's engine on JAX, for datasets that fit on a device."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax
import keras
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import Location
from keras_cnnfam.data.arrays import ArraySplit
from keras_cnnfam.data.sources import names_arrays
from keras_cnnfam.data.split import Split
from keras_cnnfam.data.statistics import IMAGES_AT_ONCE, MOST_IMAGES
from keras_cnnfam.formats.card import View, card_of
from keras_cnnfam.graph.precision import set_precision
from keras_cnnfam.graph.wiring import without_auxiliary_heads
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.tasks.classification.scores import Predictor
from keras_cnnfam.training.engine import Engine
from keras_cnnfam.training.on_jax.augmenting import AUGMENTATIONS, frame
from keras_cnnfam.training.on_jax.step import Draw, JaxStep
from keras_cnnfam.training.options import Options
from keras_cnnfam.training.task import Task

_ACCELERATOR_STEPS_PER_CALL = 64


class JaxEngine(Engine):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.device = jax.default_backend().upper()
        if options.strategy not in ("auto", "mirrored", "tpu") or options.tpu is not None:
            raise UsageError("On JAX a run uses one machine: the strategy auto, mirrored or tpu.")
        if options.strategy == "tpu" and self.device != "TPU":
            raise UsageError(f"JAX finds no TPU here, only a {self.device}.")
        if options.precision == "mixed_float16" or options.xla is False:
            raise UsageError("On JAX the step is always compiled, in float32 or mixed_bfloat16.")
        is_spread = options.strategy == "mirrored" or self.device != "CPU"
        devices = jax.local_devices()[: None if is_spread else 1]
        self.replicas = len(devices)
        self._distribution = keras.distribution.DataParallel(devices=devices)
        self.name = "DataParallel" if self.replicas > 1 else "default"
        mesh = self._distribution.device_mesh.backend_mesh
        self._by_image = NamedSharding(mesh, PartitionSpec(self._distribution.batch_dim_name))
        self._everywhere = NamedSharding(mesh, PartitionSpec())
        self._placed: dict[Any, jax.Array] = {}

    @property
    def steps_per_call(self) -> int:
        """More than on TensorFlow, since each call ends by assigning every variable."""
        if self.options.steps_per_call or self.device == "CPU":
            return super().steps_per_call
        return _ACCELERATOR_STEPS_PER_CALL

    def check(self, recipe: Recipe) -> None:
        super().check(recipe)
        needs = {
            f"the augmentation {recipe.data.augmentation!r}": (
                recipe.data.augmentation not in AUGMENTATIONS
            ),
            "transfer.head_fraction": recipe.transfer.head_fraction,
            "test.protocols": recipe.test.protocols,
        }
        for need, is_needed in needs.items():
            if is_needed:
                raise UsageError(f"JAX cannot run {need}. Set KERAS_BACKEND=tensorflow.")
        if not names_arrays(recipe.data.source):
            raise UsageError(f"On JAX, give --data a .npz file in place of {recipe.data.source}.")

    def _is_out_of_memory(self, error: Exception) -> bool:
        return str(error).startswith("RESOURCE_EXHAUSTED")

    def scope(self) -> AbstractContextManager[Any]:
        return self._distribution.scope() if self.replicas > 1 else nullcontext()

    def sample(self, split: Split, view: View) -> Iterator[np.ndarray]:
        assert isinstance(split, ArraySplit)
        rows = split.rows
        if len(rows) > MOST_IMAGES:
            rows = np.random.RandomState(0).permutation(rows)[:MOST_IMAGES]
        framed = jax.jit(lambda images: frame(images, view))
        for start in range(0, len(rows), IMAGES_AT_ONCE):
            yield np.asarray(framed(split.pixels.array[rows[start : start + IMAGES_AT_ONCE]]))

    def prepare(self, model: keras.Model, recipe: Recipe) -> dict[str, Any]:
        precision = self.options.precision
        if precision == "auto":
            generation = str(getattr(jax.local_devices()[0], "compute_capability", "0"))
            is_fast = self.device == "TPU" or ("." in generation and float(generation) >= 8)
            precision = "mixed_bfloat16" if is_fast else "float32"
        set_precision(model, precision)
        return {"precision": precision, "xla": True}

    def make_step(
        self,
        task: Task,
        model: keras.Model,
        optimizer: keras.Optimizer,
        trained: Sequence[keras.Variable],
    ) -> JaxStep:
        return JaxStep(task, model, optimizer, self._by_image)

    def feed(
        self, step: JaxStep, task: Task, model: keras.Model, epoch: int, first_step: int
    ) -> Iterator[Draw]:
        split, recipe = task.train, task.recipe
        assert isinstance(split, ArraySplit)
        order = np.random.RandomState([recipe.seed, epoch]).permutation(split.rows)
        batches = order[: task.steps_per_epoch * recipe.batch_size].reshape(-1, recipe.batch_size)
        key = jax.random.fold_in(jax.random.key(np.uint32(recipe.seed)), epoch)
        pixels, (labels, key) = self._place(split), self._put((split.labels, key))
        return ((pixels, labels, key, rows) for rows in batches[first_step:])

    def make_predictor(
        self, model: keras.Model, split: Split, batch_size: int, **protocol: Any
    ) -> Predictor:
        card, served = card_of(model), without_auxiliary_heads(model)
        assert isinstance(split, ArraySplit) and card is not None

        @jax.jit
        def on_batch(values: list[jax.Array], pixels: jax.Array, rows: jax.Array) -> jax.Array:
            images = frame(
                pixels[jax.lax.with_sharding_constraint(rows, self._by_image)], card.view
            )
            with keras.StatelessScope(list(zip(served.variables, values, strict=True))):
                return served(images, training=False)

        def predict() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            values, pixels = [variable.value for variable in served.variables], self._place(split)
            # Filled up with repeats, so that every batch has the same shape.
            batches = np.resize(split.rows, (-(-len(split) // batch_size), batch_size))
            each = jax.device_get([on_batch(values, pixels, rows) for rows in batches])
            yield np.concatenate(each)[: len(split)], split.labels[split.rows]

        return predict

    def export(self, model: keras.Model, path: Location) -> None:
        """A SavedModel needs TensorFlow."""

    def _place(self, split: ArraySplit) -> jax.Array:
        if split.pixels not in self._placed:
            self._placed[split.pixels] = self._put(split.pixels.array)
        return self._placed[split.pixels]

    def _put(self, arrays: Any) -> Any:
        return jax.device_put(arrays, self._everywhere)
