"""NASNet's controller: an LSTM that makes one choice a step, trained by PPO (Zoph et al. 2018).

It is in NumPy, so that a search of the user's own objective needs no backend and no device.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, log_softmax

from keras_cnnfam.experiments.search.choices import Picks

Weights = dict[str, np.ndarray]

_FIRST_RANGE, _CLIP_RANGE = 0.1, 0.2
_ADAM_DECAYS, _ADAM_EPSILON = (0.9, 0.999), 1e-8
_IMPOSSIBLE = -1e9  # the logit of a value that a choice does not have


@dataclass(frozen=True)
class Settings:
    """By default the paper's. It does not give `passes`, the clip range or the optimiser.

    With `ranks`, a reward is the share of earlier scores that it beats, whatever their scale.
    """

    units: int = 100
    rate: float = 3.5e-4
    children: int = 20  # to an update
    passes: int = 4
    entropy_weight: float = 1e-5
    baseline_weight: float = 0.95
    ranks: bool = False


class Policy:
    """The LSTM. Each step reads the pick before it, and has a softmax of its own."""

    def __init__(self, sizes: Sequence[int], units: int, random: np.random.Generator) -> None:
        steps, most = len(sizes), max(sizes)
        shapes = {"embeddings": (steps, most, units), "kernel": (2 * units, 4 * units)}
        shapes |= {"bias": (1, 4 * units), "heads": (steps, units, most), "offsets": (steps, most)}
        self.weights = {
            k: random.uniform(-_FIRST_RANGE, _FIRST_RANGE, x) for k, x in shapes.items()
        }
        self._mask = _IMPOSSIBLE * (np.arange(most) >= np.array(sizes)[:, None])

    def sample(self, count: int, random: np.random.Generator) -> list[Picks]:
        picks = np.zeros((count, len(self._mask)), int)
        self.unroll(picks, random)
        return list(map(tuple, picks.tolist()))

    def unroll(self, picks: np.ndarray, random: np.random.Generator | None = None) -> list[Any]:
        """Return each step's values, log-probabilities first. With `random`, draw into `picks`."""
        weights, tape = self.weights, []
        hidden = cell = np.zeros((len(picks), weights["heads"].shape[1]))
        previous = np.zeros(len(picks), int)
        for step, mask in enumerate(self._mask):
            inputs = np.hstack([weights["embeddings"][step, previous], hidden])
            *gates, new = np.hsplit(inputs @ weights["kernel"] + weights["bias"], 4)
            (enter, keep, leave), new, old_cell = map(expit, gates), np.tanh(new), cell
            cell = keep * old_cell + enter * new
            hidden = leave * (squashed := np.tanh(cell))
            logs = log_softmax(hidden @ weights["heads"][step] + weights["offsets"][step] + mask, 1)
            tape.append((logs, previous, inputs, enter, keep, leave, new, old_cell, squashed))
            if random:
                picks[:, step] = np.argmax(logs + random.gumbel(size=logs.shape), axis=1)
            previous = picks[:, step]
        return tape

    @staticmethod
    def log_chances(tape: list[Any], picks: np.ndarray) -> np.ndarray:
        rows = np.arange(len(picks))
        return np.sum([logs[rows, picks[:, step]] for step, (logs, *_) in enumerate(tape)], axis=0)

    def gradients(
        self, tape: list[Any], picks: np.ndarray, factors: np.ndarray, entropy_weight: float
    ) -> Weights:
        """Differentiate the mean of `factors` times log chance, plus the weighted entropy."""
        weights = self.weights
        found = {name: np.zeros_like(each) for name, each in weights.items()}
        by_hidden = by_cell = np.zeros(1)
        for step, values in reversed(list(enumerate(tape))):
            logs, previous, inputs, enter, keep, leave, new, old_cell, squashed = values
            chances, is_picked = np.exp(logs), picks[:, [step]] == np.arange(logs.shape[1])
            of_entropy = chances * (np.sum(chances * logs, 1, keepdims=True) - logs)
            by_logits = factors[:, None] * (is_picked - chances) + entropy_weight * of_entropy
            found["heads"][step] = (leave * squashed).T @ by_logits
            found["offsets"][step] = by_logits.sum(0)
            by_hidden = by_hidden + by_logits @ weights["heads"][step].T
            by_cell = by_cell + by_hidden * leave * (1 - squashed**2)
            gates = (
                (enter, by_cell * new),
                (keep, by_cell * old_cell),
                (leave, by_hidden * squashed),
            )
            by_new = by_cell * enter * (1 - new**2)
            by_sums = np.hstack([*(by * gate * (1 - gate) for gate, by in gates), by_new])
            found["kernel"] += inputs.T @ by_sums
            found["bias"] += by_sums.sum(0)
            by_embedding, by_hidden = np.hsplit(by_sums @ weights["kernel"].T, 2)
            np.add.at(found["embeddings"][step], previous, by_embedding)
            by_cell = by_cell * keep
        return {name: each / len(picks) for name, each in found.items()}


class Controller:
    """A policy that is updated after every few children."""

    def __init__(self, sizes: Sequence[int], settings: Settings, seed: int) -> None:
        self.policy = Policy(sizes, settings.units, np.random.default_rng(seed))
        self._settings, self._scores, self._waiting = settings, list[float](), list[Any]()
        self._baseline: float | None = None
        self._moments = {name: [np.zeros(1)] * 2 for name in self.policy.weights}
        self._updates = 0

    def learn(self, picks: Picks, score: float | None) -> None:
        """Learn from a trial's score.

        A failure, whose score is None, counts as the worst score so far.
        """
        if score is None and not self._scores:
            return
        self._scores.append(reward := min(self._scores) if score is None else score)
        if self._settings.ranks:
            reward = float(np.mean(np.sign(reward - np.array(self._scores)))) / 2 + 0.5
        baseline = reward if self._baseline is None else self._baseline
        self._baseline = reward + self._settings.baseline_weight * (baseline - reward)
        self._waiting.append((picks, reward - baseline))
        if len(self._waiting) == self._settings.children:
            self._update(*map(np.array, zip(*self._waiting, strict=True)))
            self._waiting.clear()

    def _update(self, picks: np.ndarray, advantages: np.ndarray) -> None:
        policy, before = self.policy, None
        for _ in range(self._settings.passes):
            now = policy.log_chances(tape := policy.unroll(picks), picks)
            ratios = np.exp(now - (before := now if before is None else before))
            is_clipped = np.sign(advantages) * (ratios - 1) > _CLIP_RANGE
            factors = np.where(is_clipped, 0, advantages * ratios)
            self._ascend(policy.gradients(tape, picks, factors, self._settings.entropy_weight))

    def _ascend(self, gradients: Weights) -> None:
        """Take one step of Adam."""
        self._updates += 1
        for name, gradient in gradients.items():
            moments, unbiased = self._moments[name], []
            for at, decay in enumerate(_ADAM_DECAYS):
                moments[at] = decay * moments[at] + (1 - decay) * gradient ** (at + 1)
                unbiased.append(moments[at] / (1 - decay**self._updates))
            step = unbiased[0] / (np.sqrt(unbiased[1]) + _ADAM_EPSILON)
            self.policy.weights[name] += self._settings.rate * step
