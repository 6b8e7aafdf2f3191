"""Solving a head on kept features, and judging it on images that it has not seen."""

from dataclasses import dataclass, replace
from typing import Any

import keras
import numpy as np

from keras_cnnfam.data.split import Example, Split
from keras_cnnfam.graph.tracing import trace
from keras_cnnfam.graph.wiring import without_auxiliary_heads
from keras_cnnfam.tasks.base import Task, results_of
from keras_cnnfam.tasks.earlier_head import EarlierHead
from keras_cnnfam.tasks.feature_reader import Kept
from keras_cnnfam.tasks.head_fit import Batches, HeadFit, linear_head
from keras_cnnfam.tasks.scoring import GROUP, Figures, as_floats

Weights = list[np.ndarray]

_EARLIER_SHARES = (1.0, 0.5, 0.0)  # of a tie, the first


@dataclass(frozen=True)
class Judged:
    """A model's outputs for some images, with their targets. `positions` are in the kept set."""

    positions: np.ndarray
    targets: Example
    outputs: np.ndarray

    def __getitem__(self, chosen: Any) -> "Judged":
        targets = {name: column[chosen] for name, column in self.targets.items()}
        return Judged(self.positions[chosen], targets, self.outputs[chosen])


class Tail:
    """A task's model from its head on, which takes kept features."""

    def __init__(self, task: Task) -> None:
        self._task, self.head = task, linear_head(task.model)
        whole = trace(without_auxiliary_heads(task.model))
        at = next(at for at, step in enumerate(whole.steps) if step.operation is self.head)
        self._trace = replace(whole, input=whole.steps[at].inputs()[0], steps=whole.steps[at:])
        self.reads_a_map = len(self._trace.input.shape) == 4

    def judge(self, weights: Weights, batches: Batches) -> Judged:
        """Run the head with these weights, and leave it as it was."""
        own, parts = self.head.get_weights(), []
        self.head.set_weights(weights)
        for features, batch in batches:
            inputs = features[:, None] if self.reads_a_map else features[:, 0]
            outputs = self._trace.run(keras.ops.convert_to_tensor(inputs, "float32"))
            parts.append((batch, np.asarray(keras.tree.flatten(outputs)[0])))
        self.head.set_weights(own)
        targets, outputs = keras.tree.map_structure(lambda *each: np.concatenate(each), *parts)
        return Judged(np.arange(len(outputs)), targets, outputs)

    def results(self, judged: Judged) -> Example:
        return keras.tree.map_structure(np.asarray, results_of(self._task, judged.outputs))

    def score(self, judged: Judged, like: Split) -> Figures:
        """Return the figures that the task gives for a split such as `like`."""
        return as_floats(self._task.evaluator(like).run([(judged.targets, self.results(judged))]))


class Solver:
    """Heads for any part of `kept`, calibrated on its folds. Fold -1 is never judged."""

    def __init__(
        self, task: Task, tail: Tail, kept: Kept, folds: np.ndarray, earlier: EarlierHead | None
    ) -> None:
        self._earlier = earlier
        self._task, self._tail, self.kept = task, tail, kept
        self.parts = [folds == fold for fold in np.unique(folds[folds >= 0])]
        self._fits = [self._fit(self._rest(part)) for part in self.parts]
        self._losses, self.earlier_share = self._calibration_losses(0.0), 0.0
        if earlier:
            losses = [self._loss_with(share) for share in _EARLIER_SHARES]
            self.earlier_share = _EARLIER_SHARES[int(np.argmin(np.round(losses, 3)))]

    def solve(self, chosen: Any = slice(None), smoothing: float = 0.0) -> Weights:
        """Return the head of these images, as confident as suits a loss with this smoothing."""
        fit = self._fit(self.kept[chosen])
        return self._weights(
            fit, self._calibration_losses(smoothing) if smoothing else self._losses
        )

    def judged(self, instead: Kept | None = None, at: np.ndarray | None = None) -> Judged:
        """Return each fold's outputs, from the head of the other images.

        Or those for other features `instead`, of the images `at` these positions.
        """
        kept, chosen = (self.kept, slice(None)) if instead is None else (instead, at)
        pairs = [(fit, x[chosen]) for fit, x in zip(self._fits, self.parts, strict=True)]
        outputs = [
            self._tail.judge(self._weights(fit, self._losses), kept[part].batches()).outputs
            for fit, part in pairs
            if part.any()
        ]
        positions = np.concatenate([np.flatnonzero(part) for _, part in pairs])
        judged = Judged(positions, kept[positions].targets, np.concatenate(outputs))
        return judged[np.argsort(positions)]

    def _rest(self, part: np.ndarray) -> Kept:
        return self.kept if part.all() else self.kept[~part]

    def _fit(self, kept: Kept) -> HeadFit:
        fit = self._task.head_solver()
        fit.add(kept.batches())
        fit.calibration_losses(kept[:: max(1, len(kept) // 256)].batches(), 1, 0)  # for its spread
        return fit

    def _calibration_losses(self, smoothing: float) -> np.ndarray:
        images, pairs = int(np.sum(self.parts)), zip(self._fits, self.parts, strict=True)
        each = [x.calibration_losses(self.kept[y].batches(), images, smoothing) for x, y in pairs]
        return np.sum(each, axis=0)

    def _weights(self, fit: HeadFit, losses: np.ndarray) -> Weights:
        fit.calibrate(losses)
        if not (self.earlier_share and self._earlier):
            return fit.solve()
        return self._earlier.blended(fit.solve(), self._task.class_names, self.earlier_share)

    def _loss_with(self, share: float) -> float:
        self.earlier_share = share
        judged = self.judged()
        alone = replace(judged, targets=judged.targets | {GROUP: judged.positions})
        return self._tail.score(alone, self._task.data.test)["loss"]
