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
    """`rate`, multiplied by `factor` from each of the steps in `drops` on. Steps count from 0.

    `factor` may be a list, with a value for each drop.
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
    """Replaces the first `steps` steps of `schedule`, and leaves the later ones where they are.

    With `rate`, holds that rate, as ResNet-110 does. Without, rises linearly to meet `schedule`.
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
