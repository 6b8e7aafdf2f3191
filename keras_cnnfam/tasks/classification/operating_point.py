"""The threshold at which a classifier calls an image positive, and what that catches and costs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from keras_cnnfam._support.errors import UsageError, describe_unknown, require_number
from keras_cnnfam.data.listing import normal_name
from keras_cnnfam.formats.card import OperatingPoint
from keras_cnnfam.tasks.intervals import effective_count, wilson_interval
from keras_cnnfam.tasks.scoring import Figures

DECISION = "positive"  # the name of the ops that decide

# Standard errors of caution, so that new images meet the target about three times in four.
_CAUTION = 0.67
_JUST_UNDER = 1 - 1e-4  # An export rounds differently.


def asked_for(arguments: Mapping[str, Any], names: Sequence[str]) -> OperatingPoint | None:
    """Return the point that a recipe's `task_args` ask for, whose threshold is yet to be chosen."""
    recall, precision = arguments.get("recall"), arguments.get("min_precision")
    for name, share in (("recall", recall), ("min_precision", precision)):
        if share is not None:
            require_number(f"{name}, a fraction,", share, above=0, at_most=1)
    if recall and precision:
        raise UsageError("Give only one of recall and min_precision.")
    if arguments.get("positive") in (None, "", [], ()):
        if recall or precision:
            raise UsageError(f"Say which classes to catch, as --positive {names[0]}.")
        return None
    return OperatingPoint(positive_classes(arguments["positive"], names), 0.5, recall, precision)


def positive_classes(given: Any, names: Sequence[str]) -> tuple[str, ...]:
    """Return the classes that the user named, in a list or with commas, in their own spelling."""
    if not isinstance(given, list | tuple):
        given = [given]
    given = [x for each in map(str, given) for x in ([each] if each in names else each.split(","))]
    spellings = {name.casefold(): name for name in names} | {name: name for name in names}
    chosen = set()
    for each in (normal_name(str(name).strip()) for name in given):
        found = spellings.get(each) or spellings.get(each.casefold())
        if found is None:
            raise UsageError(f"--positive: {describe_unknown('class', each, names)}")
        chosen.add(found)
    if chosen == set(names):
        raise UsageError("--positive names every class. Leave out those that are no alarm.")
    return tuple(name for name in names if name in chosen)


def are_positive(probabilities: Any, point: OperatingPoint, names: Sequence[str], ops: Any) -> Any:
    """Return whether each row passes. A lone output is the second of two classes."""
    if probabilities.shape[-1] < len(names):
        probabilities = ops.concatenate([1 - probabilities, probabilities], 1)
    counted = np.isin(names, point.positive).astype(np.float32)
    return ops.sum(probabilities * counted, axis=1) >= point.threshold


def choose_threshold(
    point: OperatingPoint, scores: np.ndarray, is_positive: np.ndarray, groups: np.ndarray
) -> float:
    """Return the threshold that meets the point's target on these answers, with some caution."""
    if point.recall and is_positive.any():
        return _for_recall(scores[is_positive], groups[is_positive], point.recall)
    if point.min_precision and is_positive.any():
        return _for_precision(scores, is_positive, groups, point.min_precision)
    return point.threshold


def figures_at(is_called: np.ndarray, is_positive: np.ndarray, groups: np.ndarray) -> Figures:
    """Return the recall, precision and false alarms. A share of nothing is left out."""
    shares = {
        "recall": is_called[is_positive],
        "precision": is_positive[is_called],
        "false_alarm_rate": is_called[~is_positive],
    }
    figures: Figures = {name: float(each.mean()) for name, each in shares.items() if len(each)}
    if is_positive.any():
        figures["recall_interval"] = wilson_interval(figures["recall"], groups[is_positive])
    return figures


def _for_recall(scores: np.ndarray, groups: np.ndarray, recall: float) -> float:
    from scipy import special, stats

    count = effective_count(groups)
    # The next group may be the lowest yet, which costs the first of these.
    margin = max(recall / count, _CAUTION * np.sqrt(recall * (1 - recall) / count))
    missable = 1 - recall - margin
    threshold = float(np.sort(scores)[int(max(0, missable) * len(scores))])
    if missable < 0 and count > 1 and recall < 1:
        # Too few were seen to show that tail, so a normal curve stands in. It is fitted to the
        # lower half of the logits, since a few very sure answers say nothing of the doubtful ones.
        logits = special.logit(np.clip(scores, 1e-7, 1 - 1e-7, dtype=np.float64))
        centre = np.median(logits)
        spread = np.sqrt(np.mean((logits[logits <= centre] - centre) ** 2) * (1 + 2 / count))
        bound = centre - stats.t.ppf(1 - _CAUTION * (1 - recall), max(1, count - 1)) * spread
        threshold = min(threshold, float(special.expit(bound)))
    return threshold * _JUST_UNDER


def _for_precision(
    scores: np.ndarray, is_positive: np.ndarray, groups: np.ndarray, precision: float
) -> float:
    """Return the lowest threshold that is precise enough, or else the most precise one."""
    order = np.argsort(-scores, kind="stable")
    ranked, called = scores[order], np.arange(1, len(order) + 1)
    a_group = len(groups) / effective_count(groups)
    reached = np.cumsum(is_positive[order]) / (called + a_group)  # with one more false alarm
    reached[:-1][ranked[:-1] == ranked[1:]] = 0  # No threshold parts equal scores.
    enough = np.flatnonzero((reached >= precision) & is_positive[order])
    return float(ranked[enough[-1] if len(enough) else reached.argmax()]) * _JUST_UNDER
