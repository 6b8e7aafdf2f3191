"""What the trainer asks of a backend and its devices."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any, Protocol

import keras
import numpy as np
from numpy.typing import ArrayLike

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import Location
from keras_cnnfam.data.split import Split
from keras_cnnfam.formats.card import View
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.tasks.classification.scores import Predictor
from keras_cnnfam.training.options import Options

if TYPE_CHECKING:
    from keras_cnnfam.training.task import Task

# Enough to hide the host's work between calls, and few enough to stop promptly.
_STEPS_PER_CALL = {"CPU": 1, "GPU": 8, "TPU": 32}


class Step(Protocol):
    optimizer: keras.Optimizer

    @property
    def scaling_variables(self) -> Sequence[keras.Variable]: ...

    def __call__(self, feed: Any, steps: int = 1) -> list[dict[str, float]]:
        """Train on the next batches, and give each one's loss, accuracy and learning_rate."""


class Engine(ABC):
    name: str
    device: str  # "CPU", "GPU" or "TPU"
    replicas: int
    workers = 1
    is_chief = True

    def __init__(self, options: Options) -> None:
        self.options = options

    @property
    def steps_per_call(self) -> int:
        return self.options.steps_per_call or _STEPS_PER_CALL[self.device]

    def check(self, recipe: Recipe) -> None:
        """Refuse a recipe that cannot run here."""
        if recipe.batch_size % (recipe.accumulation * self.replicas):
            raise UsageError(
                f"batch_size {recipe.batch_size} does not divide among {self.replicas} devices "
                f"with accumulation {recipe.accumulation}. Set another accumulation or batch_size."
            )

    def gather(self, values: ArrayLike) -> np.ndarray:
        """Every worker's `values`, stacked, the chief's first. It waits until all have called."""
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
        """Variables made in it are placed on the devices."""

    @abstractmethod
    def sample(self, split: Split, view: View) -> Iterator[np.ndarray]:
        """Batches of framed images to measure pixel statistics on."""

    @abstractmethod
    def prepare(self, model: keras.Model, recipe: Recipe) -> dict[str, Any]:
        """Set how the model computes in training, and describe the choices."""

    @abstractmethod
    def make_step(
        self,
        task: "Task",
        model: keras.Model,
        optimizer: keras.Optimizer,
        trained: Sequence[keras.Variable],
    ) -> Step:
        """Call it in the scope, after `prepare`."""

    @abstractmethod
    def feed(self, step: Any, task: "Task", model: keras.Model, epoch: int, first_step: int) -> Any:
        """The rest of an epoch's batches, as `step` takes them."""

    @abstractmethod
    def make_predictor(
        self, model: keras.Model, split: Split, batch_size: int, **protocol: Any
    ) -> Predictor:
        """`protocol` holds the arguments of `training.evaluate`."""

    @abstractmethod
    def export(self, model: keras.Model, path: Location) -> None:
        """Write the SavedModel, if this backend can."""
