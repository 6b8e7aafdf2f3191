"""The last unit of each stage of a residual or plain network, found from its wiring alone."""

from dataclasses import dataclass
from typing import Any

import keras
from keras import layers

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.graph.tracing import Step, Trace, Value


@dataclass(frozen=True)
class Unit:
    """Steps that can be repeated after themselves.

    Their `entries` are the unit's input and, in a residual one, its shortcut's end. With the
    weights of `silenced` at zero, a residual one adds nothing.
    """

    steps: list[Step]
    entries: list[Value]
    silenced: Step | None = None


def last_units(traced: Trace) -> list[Unit]:
    """Return the last unit of each stage.

    A residual network's stages are told apart by their shapes, and a plain one's by pools.
    """
    wiring = _Wiring(traced)
    sums = [step for step in traced.steps if type(step.operation).__name__ == "Add"]
    forks = {x.output.shape: x for x in sums if len(x.output.shape) == 4 and wiring.paths(x)}
    if forks:
        return list(map(wiring.residual_unit, forks.values()))
    pools = (layers.MaxPooling2D, layers.AveragePooling2D)
    plain = (wiring.plain_unit(step) for step in traced.steps if isinstance(step.operation, pools))
    return [unit for unit in plain if unit]


class _Wiring:
    def __init__(self, traced: Trace) -> None:
        self._steps = traced.steps
        self._makers = {x: step for step in traced.steps for x in keras.tree.flatten(step.output)}
        self._pasts: dict[Value, set[Step]] = {}
        for step in traced.steps:
            past = {step}.union(*(self._pasts.get(value, ()) for value in step.inputs()))
            self._pasts |= dict.fromkeys(keras.tree.flatten(step.output), past)

    def paths(self, addition: Step) -> tuple[list[Step], Value] | None:
        """Return a sum's branch, which has more weighted layers, and the end of its shortcut."""
        if len(ends := addition.inputs()) != 2:
            return None
        pasts = [self._pasts.get(end, set()) for end in ends]
        own = [pasts[0] - pasts[1], pasts[1] - pasts[0]]
        weighted = [sum(map(_has_weights, each)) for each in own]
        longer = int(weighted[1] > weighted[0])
        branch = [step for step in self._steps if step in own[longer]]
        return (branch, ends[1 - longer]) if weighted[0] != weighted[1] else None

    def residual_unit(self, addition: Step) -> Unit:
        found: Any = self.paths(addition)
        branch, shortcut = found
        made = {step.output for step in branch}
        entries = [value for step in branch for value in step.inputs() if value not in made]
        readers = [step for step in self._steps if addition.output in step.inputs()]
        after = readers if len(readers) == 1 and _is_relu(readers[0]) else []
        # A dense layer here is a squeeze-and-excitation's, which only scales the branch.
        *_, last = (
            x for x in branch if _has_weights(x) and not isinstance(x.operation, layers.Dense)
        )
        if any(_is_relu(step) and last.output in step.inputs() for step in branch):
            raise UsageError("A branch that ends in a ReLU would never learn, if it began at zero.")
        return Unit([*branch, addition, *after], [*entries, shortcut], last)

    def plain_unit(self, pool: Step) -> Unit | None:
        """Return the convolution before a pool, with any BN and activation after it."""
        steps, step = list[Step](), pool
        while (maker := self._makers.get(step.inputs()[0])) and len(maker.inputs()) == 1:
            step, is_passed = maker, isinstance(maker.operation, layers.Identity | layers.Dropout)
            steps = steps if is_passed else [step, *steps]
            if isinstance(step.operation, layers.Conv2D):
                return Unit(steps, step.inputs())
            if not (
                is_passed or _is_relu(step) or isinstance(step.operation, layers.BatchNormalization)
            ):
                break
        return None


def _has_weights(step: Step) -> bool:
    return bool(getattr(step.operation, "weights", None))


def _is_relu(step: Step) -> bool:
    layer = step.operation
    is_named = isinstance(layer, layers.Activation) and layer.activation is keras.activations.relu
    return is_named or isinstance(layer, layers.ReLU)
