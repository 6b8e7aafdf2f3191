"""Measuring how unlike the training photos a photo is. `formats.familiar` has the method."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_cnnfam.formats.card import Card
from keras_cnnfam.formats.familiar import Familiar, checksum, with_flag
from keras_cnnfam.graph.tracing import Trace

_MOST_AXES, _MOST_IMAGES = 32, 2000
_FAMILIAR_SHARE = 0.95
_FEWEST_JUDGED = 20  # images, for a limit to mean something


def main_axes(features: np.ndarray) -> np.ndarray:
    """Return the mean of the unit features, then their main axes."""
    sampled = features[:: -(-len(features) // _MOST_IMAGES)]
    units = sampled / np.maximum(np.linalg.norm(sampled, axis=1, keepdims=True), 1e-12)
    count = min(_MOST_AXES, min(units.shape) // 4)
    axes = np.linalg.svd(units - units.mean(0), full_matrices=False)[2][:count]
    return np.vstack([units.mean(0), axes]).astype(np.float16)


def distances(features: Any, rows: np.ndarray) -> Any:
    rows = rows.astype(np.float32)
    centred = ops.normalize(ops.cast(features, "float32"), epsilon=1e-12) - rows[0]
    along = ops.matmul(centred, rows[1:].T)
    return ops.sum(ops.square(centred - ops.matmul(along, rows[1:])), -1)


def measure_familiar(
    model: keras.Model, features: np.ndarray, *divisions: Sequence[np.ndarray]
) -> Familiar | None:
    """Measure what training photos look like to the model, and how far others may stray.

    A division lists parts to hold out in turn, as positions. The most lenient sets the limit.
    """

    def held_out(part: np.ndarray) -> np.ndarray:
        rest = np.delete(features, part, 0) if len(part) < len(features) else features
        return np.asarray(distances(features[part], main_axes(rest)))

    found = [np.concatenate([*map(held_out, parts)]) for parts in divisions]
    limit = max(float(np.quantile(each, _FAMILIAR_SHARE, method="weibull")) for each in found)
    is_sound = max(map(len, found)) >= _FEWEST_JUDGED and limit > 0
    return Familiar.of(main_axes(features), limit, model) if is_sound else None


def with_novelty(
    model: keras.Model, traced: Trace, folded: Trace
) -> Callable[[Any], tuple[Any, dict[str, Any]]]:
    """Return a function from images to the outputs, and their novelty if the model can tell it."""
    familiar = getattr(Card.of(model), "familiar", None)
    if familiar is None or familiar.weights != checksum(model):  # it was trained further
        return lambda images: (folded.run(images), {})
    head = [step for step in traced.steps if getattr(step.operation, "weights", None)][-1]
    both = replace(folded, output=(folded.output, head.inputs()[0]))

    def run(images: Any) -> tuple[Any, dict[str, Any]]:
        outputs, features = both.run(images)
        pooled = ops.mean(features, (1, 2)) if len(features.shape) == 4 else features
        return outputs, with_flag(distances(pooled, familiar.rows()) / familiar.limit)

    return run
