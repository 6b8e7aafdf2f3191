"""What the trainer asks of a backend and its devices."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol

import keras
import numpy as np
from keras import ops
from numpy.typing import ArrayLike

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.split import Example, Split, TestPass
from keras_cnnfam.formats.card import View
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.tasks.base import Task, measure
from keras_cnnfam.training.job import Job
from keras_cnnfam.training.options import Options

# Enough to hide the host's work between calls, and few enough to stop promptly.
_STEPS_PER_CALL = {"CPU": 1, "GPU": 8, "TPU": 32}


class NotCompiled(Exception):
    """A step that we chose to compile would not. It has changed nothing, and now runs plainly."""


class Step(Protocol):
    optimizer: keras.Optimizer

    @property
    def scaling_variables(self) -> Sequence[keras.Variable]: ...

    def __call__(self, feed: Any, steps: int = 1) -> list[dict[str, float]]:
        """Train on the next batches, and give each one's figures and learning_rate."""


def share_of_figures(task: Task, batch: Example, size: Any) -> dict[str, Any]:
    """Return these images' share of the loss and metrics of a batch of `size`."""
    figures = measure(task, batch, task.forward(batch))
    figures["loss"] += sum(ops.cast(penalty, "float32") for penalty in task.model.losses)
    return {name: ops.sum(values) / size for name, values in figures.items()}


class Engine(ABC):
    name: str
    device: str  # "CPU", "GPU" or "TPU"
    replicas: int
    workers = 1
    is_chief = True
    adamw: type[keras.optimizers.AdamW] = keras.optimizers.AdamW

    def __init__(self, options: Options) -> None:
        self.options = options

    @property
    def steps_per_call(self) -> int:
        return self.options.steps_per_call or _STEPS_PER_CALL[self.device]

    def describe(self) -> dict[str, Any]:
        counts = {"replicas": self.replicas, "workers": self.workers}
        return {"strategy": self.name, "device": self.device, **counts}

    def check(self, recipe: Recipe) -> None:
        """Refuse a recipe that cannot run here."""
        parts = recipe.accumulation * self.replicas
        if recipe.batch_size % parts:
            nearest = parts * max(1, round(recipe.batch_size / parts))
            raise UsageError(
                f"batch_size {recipe.batch_size} does not divide among {self.replicas} devices "
                f"with accumulation {recipe.accumulation}. The nearest that does is "
                f"--set batch_size={nearest}."
            )

    def gather(self, values: ArrayLike) -> np.ndarray:
        """Return every worker's `values`, stacked, the chief's first.

        It waits until all have called.
        """
        return np.asarray(values, np.float64)[None]

    @contextmanager
    def explaining_failures(self, recipe: Recipe) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self._is_out_of_memory(error):
                raise
            raise MemoryError(self._describe_out_of_memory(recipe)) from error

    def _describe_out_of_memory(self, recipe: Recipe) -> str:
        each = recipe.batch_size // self.replicas
        problem = f"The {self.device} ran out of memory on {each // recipe.accumulation} images."
        for parts in range(2 * recipe.accumulation, each + 1):
            if each % parts == 0:
                return (
                    f"{problem} Run again with --set accumulation={parts}, which takes the same "
                    f"batch {each // parts} at a time. The run goes on from its last checkpoint."
                )
        return f"{problem} No accumulation can help; set a smaller model or data.image_size."

    @abstractmethod
    def _is_out_of_memory(self, error: Exception) -> bool: ...

    @abstractmethod
    def scope(self) -> AbstractContextManager[Any]:
        """Return a context in which new variables are placed on the devices."""

    @abstractmethod
    def sample(self, split: Split, view: View) -> Iterator[np.ndarray]:
        """Yield batches of resized images to measure pixel statistics on."""

    @abstractmethod
    def prepare(self, task: Task, recipe: Recipe) -> dict[str, Any]:
        """Choose how the task's model computes in training: "precision", "xla" and the like."""

    @abstractmethod
    def make_step(self, job: Job, optimizer: keras.Optimizer, trained: list[Any]) -> Step:
        """Call it in the scope, once the precision is set."""

    @abstractmethod
    def feed(self, step: Any, job: Job, epoch: int, first_step: int) -> Any:
        """Return the rest of an epoch's batches, as `step` takes them."""

    def waits_an_epoch(self, job: Job) -> float:
        """Return how often an epoch waits for its feed as long as a first batch does."""
        return 1

    @abstractmethod
    def make_test_pass(self, task: Task, split: Split, batch_size: int) -> TestPass:
        """Return a function that runs the current weights of the task's model over `split`."""
