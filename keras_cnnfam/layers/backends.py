"""The few things that differ between TensorFlow, JAX and PyTorch when a model answers."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import ops

from keras_cnnfam._support.errors import UsageError


def is_tensorflow() -> bool:
    return keras.config.backend() == "tensorflow"


def require_tensorflow(what: str) -> None:
    if not is_tensorflow():
        raise UsageError(
            f"{what} needs Keras's TensorFlow backend, and this is {keras.config.backend()}. "
            "Set KERAS_BACKEND=tensorflow."
        )


def to_arrays(tensors: Any) -> Any:
    """Return a structure as NumPy's arrays. TensorFlow's tensors may be among another backend's."""
    return keras.tree.map_structure(
        lambda x: ops.convert_to_numpy(x) if ops.is_tensor(x) else _as_array(x), tensors
    )


def _as_array(tensor: Any) -> Any:
    return tensor.numpy() if hasattr(tensor, "numpy") else tensor


def to_backend(tensors: Any) -> Any:
    """Return arrays, or the TensorFlow tensors that our readers give, as the backend's tensors."""
    if is_tensorflow():
        return tensors
    return keras.tree.map_structure(ops.convert_to_tensor, to_arrays(tensors))


def keep_tensorflow_off_the_gpu() -> None:
    """TensorFlow reads the images for every backend, and would take all of a GPU's memory."""
    if not is_tensorflow():
        import tensorflow as tf

        with contextlib.suppress(RuntimeError):  # It has started, and the choice is made.
            tf.config.set_visible_devices([], "GPU")


def on_arrays(function: Callable[[Any], Any], models: Sequence[keras.Model]) -> Callable[..., Any]:
    """Return a function that runs on JAX or PyTorch, with the models' current weights.

    It takes and gives arrays.
    """
    if keras.config.backend() == "torch":
        import torch

        return torch.no_grad()(lambda inputs: to_arrays(function(to_backend(inputs))))
    import jax

    variables = [variable for model in models for variable in model.variables]

    @jax.jit
    def compiled(values: list[Any], inputs: Any) -> Any:
        with keras.StatelessScope(list(zip(variables, values, strict=True))):
            return function(inputs)

    return lambda inputs: to_arrays(compiled([x.value for x in variables], to_arrays(inputs)))


def gradient_of(function: Callable[[Any], Any], at: Any) -> Any:
    """Return the gradient of a function that gives one number."""
    if keras.config.backend() == "jax":
        import jax

        return jax.grad(function)(at)
    if keras.config.backend() == "torch":
        import torch

        with torch.enable_grad():
            at = at.detach().requires_grad_()
            return torch.autograd.grad(function(at), at, materialize_grads=True)[0]
    import tensorflow as tf

    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(at)
        value = function(at)
    return tape.gradient(value, at, unconnected_gradients="zero")
