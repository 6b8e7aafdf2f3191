"""The trainer's engine on JAX, for datasets that fit on a device."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import jax
import keras
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.array_split import ArraySplit
from keras_cnnfam.data.augmentations import Step, steps_of
from keras_cnnfam.data.readers.locating import TABLE_SUFFIXES
from keras_cnnfam.data.split import Example, Split, TestPass
from keras_cnnfam.data.statistics import IMAGES_AT_ONCE, MOST_IMAGES
from keras_cnnfam.formats.card import View
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.tasks.base import Task, results_of
from keras_cnnfam.tasks.framed_model import FramedModel
from keras_cnnfam.training.engine import Engine
from keras_cnnfam.training.job import Job
from keras_cnnfam.training.on_jax import ops
from keras_cnnfam.training.on_jax.step import Draw, JaxStep, LoopingStep
from keras_cnnfam.training.options import Options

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
        data = recipe.data
        needs = {
            f"data.augmentation={data.augmentation}": not all(
                hasattr(ops, name) for name, *_ in steps_of(data.augmentation, data.image_size)
            ),
            "transfer.head_first": recipe.transfer.head_first,
            "data.image_width": data.image_width not in (0, data.image_size),
            "data.framing=pad": data.framing == "pad",
            "data.rand_augment": data.rand_augment,
            "data.auto_augment": data.auto_augment,
            "data.random_erasing": data.random_erasing,
            "test.protocols": recipe.test.protocols,
            "model_args.memory_efficient": recipe.model_args.get("memory_efficient"),
        }
        for need, is_needed in needs.items():
            if is_needed:
                raise UsageError(f"JAX cannot run {need}. Set KERAS_BACKEND=tensorflow.")
        # Early, since opening these imports TensorFlow.
        is_table = data.source.lower().endswith(TABLE_SUFFIXES)
        if is_table or data.source.lower().startswith("tfds:") or Path(data.source).is_dir():
            raise UsageError(f"On JAX, give --data a .npz file in place of {data.source}.")

    def _is_out_of_memory(self, error: Exception) -> bool:
        return str(error).startswith("RESOURCE_EXHAUSTED")

    def scope(self) -> AbstractContextManager[Any]:
        return self._distribution.scope() if self.replicas > 1 else nullcontext()

    def sample(self, split: Split, view: View) -> Iterator[np.ndarray]:
        split = _arrays(split)
        rows = split.rows
        if len(rows) > MOST_IMAGES:
            rows = np.random.RandomState(0).permutation(rows)[:MOST_IMAGES]
        framed = jax.jit(lambda images: ops.frame(images, view))
        pixels = split.in_range()
        for start in range(0, len(rows), IMAGES_AT_ONCE):
            yield np.asarray(framed(pixels[rows[start : start + IMAGES_AT_ONCE]]))

    def prepare(self, task: Task, recipe: Recipe) -> dict[str, Any]:
        precision = self.options.precision
        if precision == "auto":
            generation = str(getattr(jax.local_devices()[0], "compute_capability", "0"))
            is_fast = self.device == "TPU" or ("." in generation and float(generation) >= 8)
            precision = "mixed_bfloat16" if is_fast else "float32"
        return {"precision": precision, "xla": True}

    def make_step(self, job: Job, optimizer: keras.Optimizer, trained: list[Any]) -> JaxStep:
        if job.recipe.transfer.reuse > 1:
            raise UsageError("transfer.reuse needs TensorFlow. Set it to 1.")
        steps = [*job.augmentation(job.fed_size(0)), *job.augmentation()]
        _require_unmoved(_arrays(job.train), steps, job.recipe.data.mixup or job.recipe.data.cutmix)
        if self.device == "CPU":
            return JaxStep(job, optimizer, trained, self._by_image)
        return LoopingStep(job, optimizer, trained, self._by_image, most_steps=self.steps_per_call)

    def feed(self, step: JaxStep, job: Job, epoch: int, first_step: int) -> Iterator[Draw]:
        split, recipe, ordered = _arrays(job.train), job.recipe, job.ordered_split(epoch)
        order = np.random.RandomState([recipe.seed, epoch]).permutation(split.rows)
        order = order if ordered is None else _arrays(ordered).rows
        batches = order[: job.steps_per_epoch * recipe.batch_size].reshape(-1, recipe.batch_size)
        key = jax.random.fold_in(jax.random.key(np.uint32(recipe.seed)), epoch)
        targets, key = self._put((split.columns, key))
        store = {"image": self._place(split), **targets}
        return ((job.fed_size(epoch), store, key, rows) for rows in batches[first_step:])

    def make_test_pass(self, task: Task, split: Split, batch_size: int) -> TestPass:
        framed, arrays = FramedModel.of(task.model), _arrays(split)
        framed.require_channels(split.channels)
        _require_unmoved(arrays, [("center_crop", framed.view)])
        variables = framed.model.variables
        # Only a task with its own pass is known not to need them, and they are costly to fetch.
        reads_images = getattr(task.test_pass, "__func__", None) is Task.test_pass

        @jax.jit
        def on_batch(values: list[jax.Array], pixels: jax.Array, rows: jax.Array) -> Any:
            images = pixels[jax.lax.with_sharding_constraint(rows, self._by_image)]
            images = ops.frame(framed.with_own_channels(images), framed.view)
            with keras.StatelessScope(list(zip(variables, values, strict=True))):
                results = results_of(task, framed.model(images, training=False))
            return {"image": images} if reads_images else {}, results

        def predict() -> Iterator[tuple[Example, Example]]:
            values, pixels = [variable.value for variable in variables], self._place(arrays)
            # Filled up with repeats, so that every batch has the same shape.
            batches = np.resize(arrays.rows, (-(-len(split) // batch_size), batch_size))
            each = jax.device_get([on_batch(values, pixels, rows) for rows in batches])
            seen, results = jax.tree.map(lambda *parts: np.concatenate(parts)[: len(split)], *each)
            yield seen | {k: column[arrays.rows] for k, column in arrays.columns.items()}, results

        return predict

    def _place(self, split: ArraySplit) -> jax.Array:
        if split.pixels not in self._placed:
            self._placed[split.pixels] = self._put(split.in_range())
        return self._placed[split.pixels]

    def _put(self, arrays: Any) -> Any:
        return jax.device_put(arrays, self._everywhere)


def _require_unmoved(split: ArraySplit, steps: list[Step], mixing: float = 0.0) -> None:
    """Refuse steps that would leave spatial targets behind."""
    masks = [rows for name, rows in split.targets.items() if split.spatial.get(name) == "mask"]
    sides = {array.shape[1:3] for array in (split.pixels.array, *masks)}
    for name, *arguments in steps:
        is_still = name in ("shift", "cutout")
        if name == "center_crop":
            is_still = sides == {arguments[0].sides} and arguments[0].crop_fraction == 1
        if split.spatial and (mixing or not is_still):
            raise UsageError(
                f"JAX cannot move {', '.join(split.spatial)} with the pixels. Use the images' own "
                "size, data.augmentation=none and no mixing, or set KERAS_BACKEND=tensorflow."
            )


def _arrays(split: Split) -> ArraySplit:
    if not isinstance(split, ArraySplit):
        raise UsageError("JAX trains on arrays, not image files. Set KERAS_BACKEND=tensorflow.")
    return split
