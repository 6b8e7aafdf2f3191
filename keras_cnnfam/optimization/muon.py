"""Muon: momentum whose direction is made orthogonal (Jordan et al. 2024)."""

import math
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_cnnfam._support.errors import require_number
from keras_cnnfam.layers.block import serializable
from keras_cnnfam.optimization.optimizers import SummingOptimizer

# A Newton-Schulz polynomial that drives every singular value to about 1.
_POLYNOMIAL = (3.4445, -4.7750, 2.0315)
_ROUNDS = 5
_SQUARES_DECAY = 0.99
_VECTOR_RATE = 0.25
_TINY = 1e-12


def orthogonalized(matrix: Any) -> Any:
    """Return a matrix with the same singular vectors, and singular values of about 1."""
    is_tall = matrix.shape[0] > matrix.shape[1]
    x = _unit(ops.transpose(matrix) if is_tall else matrix)
    a, b, c = _POLYNOMIAL
    for _ in range(_ROUNDS):
        gram = x @ ops.transpose(x)
        x = a * x + (b * gram + c * (gram @ gram)) @ x
    return ops.transpose(x) if is_tall else x


def _norm(x: Any) -> Any:
    return ops.sqrt(ops.sum(x * x))


def _unit(x: Any) -> Any:
    return x / (_norm(x) + _TINY)


@serializable
class Muon(SummingOptimizer):
    """Muon for convolutional networks, which reaches an accuracy in fewer epochs than SGD.

    Each kernel moves along its momentum made orthogonal, by `learning_rate` times its own size.
    It may not outgrow that size, or He's first size if that is larger, which takes the place of
    weight decay. Biases and BN's scales follow Adam, at a quarter of the rate.
    `keras.optimizers.Muon` differs: it leaves convolutions to AdamW.

    Args:
        learning_rate: A number or a schedule. Let it fall to 0 by the end.
        momentum: Decay of the velocity.
        **kwargs: Those of any Keras optimiser, such as `global_clipnorm`.

    Example:
        rate = keras.optimizers.schedules.PolynomialDecay(0.03, 7000, end_learning_rate=0)
        optimizer = cf.training.Muon(rate)
    """

    def __init__(self, learning_rate: Any = 0.03, momentum: float = 0.9, **kwargs: Any) -> None:
        require_number("momentum", momentum, at_least=0, below=1)
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.momentum = momentum

    def build(self, variables: Sequence[keras.Variable]) -> None:
        if self.built:
            return
        super().build(variables)
        self._velocities = self.add_optimizer_variables(variables, "velocity")
        self._mean_squares = [
            None if _is_kernel(each) else self.add_variable_from_reference(each, "mean_square")
            for each in variables
        ]

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        index, rate = self._slot_index(variable), ops.cast(learning_rate, variable.dtype)
        gradient = ops.cast(ops.convert_to_tensor(gradient, sparse=False), variable.dtype)
        velocity = gradient + self.momentum * (self._velocities[index] - gradient)
        self.assign(self._velocities[index], velocity)
        ahead = gradient + self.momentum * (velocity - gradient)  # Nesterov's
        if _is_kernel(variable):
            self.assign(variable, _turned(ops.convert_to_tensor(variable), ahead, rate))
            return
        square = gradient * gradient
        mean_square = square + _SQUARES_DECAY * (self._mean_squares[index] - square)
        self.assign(self._mean_squares[index], mean_square)
        seen = 1 - _SQUARES_DECAY ** (ops.cast(self.iterations, variable.dtype) + 1)
        step = ahead / (ops.sqrt(mean_square / seen) + 1e-8)
        self.assign_sub(variable, _VECTOR_RATE * rate * step)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"momentum": self.momentum}


def _is_kernel(variable: Any) -> bool:
    return len(variable.shape) > 1


def _turned(kernel: Any, direction: Any, rate: Any) -> Any:
    outputs = kernel.shape[-1]
    step = ops.reshape(_unit(orthogonalized(ops.reshape(direction, (-1, outputs)))), kernel.shape)
    radius = ops.maximum(_norm(kernel), math.sqrt(2 * outputs))
    moved = kernel - rate * radius * step
    return moved * ops.minimum(1.0, radius / (_norm(moved) + _TINY))
