"""The error for a user's mistake, and the argument checks that raise it."""

import difflib
import importlib.util
import math
import numbers
from collections.abc import Collection, Iterable
from typing import Any


class UsageError(ValueError):
    """Raised for a mistake that you can correct. The message names the cause.

    It is a `ValueError`. A command prints it as one line, and exits with status 2.

    Example:
        try:
            cf.get_recipe("quickstrat")
        except cf.UsageError as error:
            print(error)
    """


class UnknownArgumentError(UsageError, TypeError):
    """Also a `TypeError`, as Python's own complaint about a keyword would be."""


class TrainingDiverged(ArithmeticError):
    """Raised when the loss or the weights stop being finite. Try a lower learning rate.

    Example:
        try:
            cf.train(cf.get_recipe("quickstart", {"optimizer.lr": 1e30}), None)
        except cf.TrainingDiverged as error:
            print(error)
    """


class WorkerLost(ConnectionError):
    """Raised when another machine of a run never arrives, dies or cannot be reached.

    Example:
        try:
            cf.train(cf.get_recipe("quickstart", {"steps": 2}), "shared_run", worker_timeout=60)
        except cf.WorkerLost:
            print("Start every worker again, and the run resumes.")
    """


class ExperimentFailed(RuntimeError):
    """Raised when every point of a sweep, or every trial of a search, fails.

    Example:
        try:
            cf.search({"width": [0]}, lambda choices: 1 / choices["width"])
        except cf.ExperimentFailed as error:
            print(error)
    """


class ExportFailed(RuntimeError):
    """Raised when a model does not convert, or its export disagrees with it. Nothing is written.

    Example:
        try:
            cf.export("run", "model.tflite", "litert")
        except cf.ExportFailed as error:
            print(error)
    """


# What can go wrong through no mistake of the user's.
FAILURES = (TrainingDiverged, WorkerLost, ExperimentFailed, ExportFailed, MemoryError)


# Far above any real use. Past them, a slip of the finger would hang or fill the memory.
LIMITS = {
    **dict.fromkeys(("depth", "A depth", "num_layers"), 5_000),
    **dict.fromkeys(("cells", "depth_multiplier", "seeds", "more"), 100),
    **dict.fromkeys(("padding", "growth_rate", "cardinality", "bottleneck_width"), 1_024),
    **dict.fromkeys(("image_size", "resolution", "An image side", "size", "width"), 16_384),
    **dict.fromkeys(("test.crop_size", "Each of test.scales", "Each of scales"), 16_384),
    **dict.fromkeys(("filters", "base_e", "incr_e", "The number of input channels"), 16_384),
    **dict.fromkeys(("classes", "batch_size", "accumulation", "steps_per_call"), 1_000_000),
    **dict.fromkeys(("pyramid", "head_width", "image_width", "longest_side", "longest"), 16_384),
    **dict.fromkeys(("max_detections", "proposals", "training_proposals"), 20_000),
    **{"regions_sampled": 20_000, "region_size": 100, "head_kernel": 15, "head_depth": 16},
    **dict.fromkeys(("epochs", "prune_epochs", "share_epochs", "trials"), 1_000_000),
}
_LARGEST_INTEGER = 2**40


def describe_unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """Say that `name` is not a `kind`, and suggest the nearest of `known`."""
    by_folded = {candidate.lower(): candidate for candidate in known}
    folded = str(name).lower()
    # "lr" for "optimizer.lr" is too short for a similarity match.
    nearest = [key for key in by_folded if key.endswith(f".{folded}")]
    nearest = nearest or difflib.get_close_matches(folded, by_folded, n=1, cutoff=0.5)
    message = f"Unknown {kind} {name!r}."
    if nearest:
        return f"{message} Did you mean {by_folded[nearest[0]]!r}?"
    shown = ", ".join(list(by_folded.values())[:20])
    return f"{message} Known: {shown}{', ...' if len(by_folded) > 20 else '.'}"


def require_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise UsageError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def require_bool(name: str, value: Any) -> None:
    if value not in (True, False):
        raise UsageError(f"{name} must be True or False; got {value!r}.")


def require_int(name: str, value: Any, minimum: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise UsageError(f"{name} must be a whole number of at least {minimum}; got {value!r}.")
    if int(value) > (limit := LIMITS.get(name.removeprefix("data."), _LARGEST_INTEGER)):
        raise UsageError(f"{name} is {value:,}, past the limit of {limit:,}.")


def require_number(
    name: str,
    value: Any,
    *,
    above: float = -math.inf,
    at_least: float = -math.inf,
    below: float = math.inf,
    at_most: float = math.inf,
) -> None:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and above < value < below and at_least <= value <= at_most):
        bounds = {"above": above, "at least": at_least, "below": below, "at most": at_most}
        wanted = " and ".join(f"{k} {v:g}" for k, v in bounds.items() if math.isfinite(v))
        raise UsageError(f"{name} must be a number {wanted}; got {value!r}.")


def needs_extra(work: str, extra: str, error: ImportError) -> UsageError:
    source = "." if importlib.util.find_spec("keras") else "./runtime"
    advice = f"Install this package with its {extra} extra: pip install '{source}[{extra}]'."
    return UsageError(f"{work} needs {error.name}. {advice}")
