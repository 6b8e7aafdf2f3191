"""The learning-rate schedules that Keras lacks."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops
from keras.optimizers.schedules import LearningRateSchedule

from keras_cnnfam._support.errors import UsageError, require_int, require_number
from keras_cnnfam.layers.block import serializable


@serializable
class StepDecay(LearningRateSchedule):
    """A learning rate that drops at given steps.

    Args:
        rate: The rate at the start.
        drops: The steps, counted from 0, from which it is lower.
        factor: What each drop multiplies the rate by; or a list, with a value for each drop.

    Example:
        optimizer = cf.training.SGD(cf.training.StepDecay(0.1, drops=[32_000, 48_000]))
    """

    def __init__(
        self, rate: float, drops: Sequence[int], factor: float | Sequence[float] = 0.1
    ) -> None:
        require_number("rate", rate, above=0)
        self._factors = list(factor) if isinstance(factor, Sequence) else [factor] * len(drops)
        if len(self._factors) != len(drops):
            raise UsageError("factor must be a number, or a list with one for each drop.")
        for drop, each in zip(drops, self._factors, strict=True):
            require_number("factor", each, above=0)
            require_int("A step in drops", drop, minimum=0)
        self.rate, self.drops, self.factor = rate, list(drops), factor

    def __call__(self, step: Any) -> Any:
        rate = ops.convert_to_tensor(self.rate, "float32")
        for drop, factor in zip(self.drops, self._factors, strict=True):
            rate = ops.where(ops.greater_equal(step, drop), rate * factor, rate)
        return rate

    def get_config(self) -> dict[str, Any]:
        return {"rate": self.rate, "drops": list(self.drops), "factor": self.factor}


@serializable
class WarmUp(LearningRateSchedule):
    """A gentle start for a learning rate schedule. Its later steps stay where they are.

    Args:
        schedule: The schedule whose first steps are replaced.
        steps: How many.
        rate: Hold this rate meanwhile, as ResNet-110 does. By default the rate rises linearly to
            meet `schedule`.

    Example:
        schedule = cf.training.WarmUp(cf.training.StepDecay(0.1, [32_000]), steps=400, rate=0.01)
    """

    def __init__(self, schedule: LearningRateSchedule, steps: int, rate: float | None = None):
        require_int("steps", steps)
        self.schedule, self.steps, self.rate = schedule, steps, rate

    def __call__(self, step: Any) -> Any:
        early = self.rate
        if early is None:
            early = self.schedule(self.steps) * (ops.cast(step, "float32") + 1) / self.steps
        return ops.where(ops.less(step, self.steps), early, self.schedule(step))

    def get_config(self) -> dict[str, Any]:
        schedule = keras.optimizers.schedules.serialize(self.schedule)
        return {"schedule": schedule, "steps": self.steps, "rate": self.rate}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "WarmUp":
        schedule = keras.optimizers.schedules.deserialize(config["schedule"])
        return cls(**(config | {"schedule": schedule}))


@serializable
class Restart(LearningRateSchedule):
    """One schedule for so many steps, and then another from its own beginning."""

    def __init__(
        self, first: LearningRateSchedule, steps: int, second: LearningRateSchedule
    ) -> None:
        self.first, self.steps, self.second = first, steps, second

    def __call__(self, step: Any) -> Any:
        step = ops.cast(step, "float32")
        later = self.second(ops.maximum(step - self.steps, 0.0))
        return ops.where(step < self.steps, self.first(step), later)

    def get_config(self) -> dict[str, Any]:
        first, second = map(keras.optimizers.schedules.serialize, (self.first, self.second))
        return {"first": first, "steps": self.steps, "second": second}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Restart":
        first, second = (
            keras.optimizers.schedules.deserialize(config[x]) for x in ("first", "second")
        )
        return cls(first, config["steps"], second)
