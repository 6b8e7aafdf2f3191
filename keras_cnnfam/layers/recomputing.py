"""Running layers again in the backward pass, rather than keeping their activations."""

from collections.abc import Callable, Sequence
from typing import Any

import keras


def recomputed(steps: Sequence[keras.Layer], x: Any, fetch_x: Callable[[], Any]) -> Any:
    """Return a function that runs `steps`, and runs them again for the gradient.

    It is for training on TensorFlow, and for steps that draw nothing at random. Not even `x` is
    kept: the backward pass gets it from `fetch_x`.
    """
    import tensorflow as tf

    def run(x: Any) -> Any:
        for step in steps:
            is_norm = isinstance(step, keras.layers.BatchNormalization)
            x = step(x, training=True) if is_norm else step(x)
        return x

    @tf.custom_gradient
    def forward(x: Any) -> tuple[Any, Callable[..., Any]]:
        def backward(upstream: Any, variables: Sequence[Any] | None = None) -> Any:
            # Not before it is needed, or all layers would be recomputed and held at once.
            with tf.control_dependencies([upstream]):
                again = fetch_x()
            # The scope discards BN's second update of its moving statistics.
            with tf.GradientTape() as tape, keras.StatelessScope():
                tape.watch(again)
                y = run(again)
            of_x, *of_variables = tape.gradient(y, [again, *(variables or ())], upstream)
            return (of_x, of_variables) if variables else of_x

        return run(x), backward

    return forward(x)
