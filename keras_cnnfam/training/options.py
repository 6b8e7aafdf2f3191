"""How a run is carried out: the part of it that is not in its recipe."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from keras_cnnfam._support import errors

STRATEGIES = ("auto", "mirrored", "multi_worker", "tpu")
PRECISIONS = ("auto", "float32", "mixed_bfloat16", "mixed_float16")


@dataclass(frozen=True)
class Options:
    """`train` describes each field. Any may change when a run resumes."""

    strategy: Any = "auto"
    tpu: str | None = None
    precision: str = "auto"
    xla: bool | None = None
    steps_per_call: int | None = None
    checkpoint_minutes: float = 10
    worker_timeout: float = 300
    tensorboard: bool = False

    def __post_init__(self) -> None:
        if not hasattr(self.strategy, "num_replicas_in_sync"):
            errors.require_choice("strategy", self.strategy, STRATEGIES)
        if self.tpu is not None and self.strategy in ("mirrored", "multi_worker"):
            raise errors.UsageError(
                f"A TPU address goes with the strategy 'tpu', not {self.strategy!r}."
            )
        errors.require_choice("precision", self.precision, PRECISIONS)
        if self.xla is not None:
            errors.require_bool("xla", self.xla)
        if self.steps_per_call is not None:
            errors.require_int("steps_per_call", self.steps_per_call)
        errors.require_number("checkpoint_minutes", self.checkpoint_minutes, at_least=0)
        errors.require_number("worker_timeout", self.worker_timeout, above=0, at_most=86_400)
        errors.require_bool("tensorboard", self.tensorboard)


def options_of(precision: str, devices: Mapping[str, Any]) -> Options:
    """Check and return `train`'s device arguments, for a function that takes `**devices`."""
    known = [each.name for each in fields(Options)]
    unknown = devices.keys() - set(known)
    if unknown:
        raise errors.UnknownArgumentError(errors.describe_unknown("argument", min(unknown), known))
    return Options(precision=precision, **devices)
