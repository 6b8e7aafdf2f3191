"""SGD and RMSprop as the papers' frameworks compute them, with coupled weight decay."""

from collections.abc import Iterable, Sequence
from typing import Any

import keras
from keras import ops

from keras_cnnfam._support.errors import UsageError, require_choice, require_number
from keras_cnnfam.layers.block import serializable


def sum_on_first_replica(gradients: Sequence[Any]) -> list[Any]:
    """Return the replicas' whole sum on one of them, and zeros on the rest.

    Keras clips each replica's gradient and then sums them. Given these, it clips the sum. The
    zeros are a product, so that every replica sees an overflow.
    """
    import tensorflow as tf

    context = tf.distribute.get_replica_context()
    if context is None or context.num_replicas_in_sync == 1:
        return list(gradients)
    given = [tf.convert_to_tensor(each) for each in gradients if each is not None]
    is_first = tf.equal(context.replica_id_in_sync_group, 0)
    sums = (each * tf.cast(is_first, each.dtype) for each in context.all_reduce("SUM", given))
    return [None if each is None else next(sums) for each in gradients]


def clips(optimizer: keras.Optimizer) -> bool:
    return bool(optimizer.global_clipnorm or optimizer.clipnorm or optimizer.clipvalue)


def _decay_key(variable: keras.Variable | str) -> str:
    # "layer/weight": the rest of a path depends on how the model was built or loaded.
    path = variable if isinstance(variable, str) else variable.path
    return "/".join(path.split("/")[-2:])


class SummingOptimizer(keras.optimizers.Optimizer):
    """Clips the whole batch's gradient, where Keras would clip each replica's."""

    def apply(self, grads: Sequence[Any], trainable_variables: Any = None) -> None:
        if clips(self) and keras.config.backend() == "tensorflow":
            grads = sum_on_first_replica(grads)
        super().apply(grads, trainable_variables)

    def _slot_index(self, variable: Any) -> int:
        # Private, but the only way from one replica's copy of a variable to its slots.
        return self._get_variable_index(variable)


class _CoupledDecayOptimizer(SummingOptimizer):
    """Adds `coupled_decay * w` to the gradient, once it is summed over replicas and clipped."""

    def __init__(
        self,
        learning_rate: Any,
        momentum: float,
        coupled_decay: float,
        decayed: Iterable[keras.Variable | str] | None,
        **kwargs: Any,
    ) -> None:
        require_number("momentum", momentum, at_least=0, below=1)
        require_number("coupled_decay", coupled_decay, at_least=0)
        if kwargs.get("weight_decay"):
            raise UsageError(
                "Keras's weight_decay is decoupled from the gradient, which is not what the "
                "papers use. Pass coupled_decay."
            )
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.momentum, self.coupled_decay = momentum, coupled_decay
        self.decayed = None if decayed is None else sorted(set(map(_decay_key, decayed)))

    def build(self, variables: Sequence[keras.Variable]) -> None:
        if self.built:
            return
        keys = [_decay_key(variable) for variable in variables]
        chosen = set(keys if self.decayed is None else self.decayed)
        if chosen and chosen.isdisjoint(keys):
            raise UsageError(f"decayed names no weight being trained; it has {min(chosen)!r}.")
        super().build(variables)
        self._decays = [self.coupled_decay if key in chosen else 0.0 for key in keys]
        self._create_slots(variables)

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        index = self._slot_index(variable)
        gradient = ops.cast(ops.convert_to_tensor(gradient, sparse=False), variable.dtype)
        if self._decays[index]:
            gradient = gradient + self._decays[index] * variable
        self.assign_sub(
            variable, self._step(index, gradient, ops.cast(learning_rate, variable.dtype))
        )

    def _create_slots(self, variables: Sequence[keras.Variable]) -> None:
        self._velocities = self.add_optimizer_variables(variables, "velocity")

    def _step(self, index: int, gradient: Any, rate: Any) -> Any:
        """Update the slots, and return what to subtract from the variable."""
        raise NotImplementedError

    def _accelerate(self, index: int, push: Any) -> Any:
        velocity = self.momentum * self._velocities[index] + push
        self.assign(self._velocities[index], velocity)
        return velocity

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "momentum": self.momentum,
            "coupled_decay": self.coupled_decay,
            "decayed": None if self.decayed is None else list(self.decayed),
        }


@serializable
class SGD(_CoupledDecayOptimizer):
    """Momentum SGD with the papers' weight decay.

    Args:
        learning_rate: A number or a schedule.
        momentum: Decay of the velocity.
        nesterov: Use Nesterov momentum.
        coupled_decay: `coupled_decay * w` is added to the gradient, as by `L2(coupled_decay / 2)`.
        decayed: The weights that decay (see `select_weights`); None is all of them.
        style: "caffe" keeps the rate inside the velocity, as Keras does, so a drop takes effect
            over several steps. "torch" applies the rate last, so it takes effect at once.
        **kwargs: Those of any Keras optimiser, such as `global_clipnorm`, but not `weight_decay`.

    Example:
        optimizer = cf.training.SGD(0.1, momentum=0.9, coupled_decay=1e-4)
    """

    def __init__(
        self,
        learning_rate: Any = 0.1,
        momentum: float = 0.9,
        *,
        nesterov: bool = False,
        coupled_decay: float = 0.0,
        decayed: Iterable[keras.Variable | str] | None = None,
        style: str = "caffe",
        **kwargs: Any,
    ) -> None:
        require_choice("style", style, ("caffe", "torch"))
        super().__init__(learning_rate, momentum, coupled_decay, decayed, **kwargs)
        self.nesterov, self.style = nesterov, style

    def _step(self, index: int, gradient: Any, rate: Any) -> Any:
        push = rate * gradient if self.style == "caffe" else gradient
        velocity = self._accelerate(index, push)
        step = push + self.momentum * velocity if self.nesterov else velocity
        return step if self.style == "caffe" else rate * step

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"nesterov": self.nesterov, "style": self.style}


@serializable
class RMSprop(_CoupledDecayOptimizer):
    """TensorFlow 1's RMSprop, which trained MobileNet: the mean square starts at 1, not 0.

    Args:
        learning_rate: A number or a schedule.
        momentum: Decay of the velocity.
        rho: Decay of the mean square.
        epsilon: Added under the root.
        coupled_decay: `coupled_decay * w` is added to the gradient.
        decayed: The weights that decay (see `select_weights`); None is all of them.
        **kwargs: Those of any Keras optimiser, such as `global_clipnorm`, but not `weight_decay`.

    Example:
        optimizer = cf.training.RMSprop(0.045, coupled_decay=4e-5)
    """

    def __init__(
        self,
        learning_rate: Any = 0.045,
        momentum: float = 0.9,
        *,
        rho: float = 0.9,
        epsilon: float = 1.0,
        coupled_decay: float = 0.0,
        decayed: Iterable[keras.Variable | str] | None = None,
        **kwargs: Any,
    ) -> None:
        require_number("rho", rho, at_least=0, below=1)
        require_number("epsilon", epsilon, above=0)
        super().__init__(learning_rate, momentum, coupled_decay, decayed, **kwargs)
        self.rho, self.epsilon = rho, epsilon

    def _create_slots(self, variables: Sequence[keras.Variable]) -> None:
        super()._create_slots(variables)
        self._mean_squares = self.add_optimizer_variables(variables, "mean_square", "ones")

    def _step(self, index: int, gradient: Any, rate: Any) -> Any:
        mean_square = self.rho * self._mean_squares[index] + (1 - self.rho) * ops.square(gradient)
        self.assign(self._mean_squares[index], mean_square)
        return self._accelerate(index, rate * gradient * ops.rsqrt(mean_square + self.epsilon))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"rho": self.rho, "epsilon": self.epsilon}
