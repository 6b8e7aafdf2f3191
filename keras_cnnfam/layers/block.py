"""The base of every block: one definition that works nested or laid out flat."""

import inspect
from typing import Any

import keras
from keras import KerasTensor

from keras_cnnfam._support.errors import UsageError, require_number
from keras_cnnfam.layers.parts import Activation, Parts, read_activation

serializable = keras.saving.register_keras_serializable(package="keras_cnnfam")
_NOT_ATTRIBUTES = {"self", "bn", "activation", "kwargs"}


class Block(keras.layers.Layer):
    """A layer made only of sublayers.

    A subclass keeps each argument of its constructor in an attribute of that name, creates its
    sublayers in `_create`, and connects them in `_wire`. Keras files key nested weights by
    attribute name, so the attributes that hold sublayers must keep their names.
    """

    _input_count = 1

    def __init__(self, *bn: float, activation: Activation = "relu", **kwargs: Any) -> None:
        """Keep the block's options.

        `bn` is the momentum and the epsilon, for a block that has BN.
        """
        super().__init__(**kwargs)
        self._parts = Parts(prefix=f"{self.name}_", activation=read_activation(activation))
        if bn:
            require_number("bn_momentum", bn[0], at_least=0, below=1)
            require_number("bn_epsilon", bn[1], above=0)
            self._parts.bn_momentum, self._parts.bn_epsilon = self.bn_momentum, self.bn_epsilon = bn
        self._input_channels: Any = None

    def _create(self, parts: Parts, channels: Any) -> None:
        """Create the sublayers.

        `channels` is the input's count, or a tuple of them for a block with several inputs.
        """
        raise NotImplementedError

    def _wire(self, x: Any) -> KerasTensor:
        raise NotImplementedError

    def inline(self, x: KerasTensor | list[KerasTensor]) -> KerasTensor:
        """Connect the sublayers straight into the graph of `x`, leaving the block itself out."""
        self._create_once([tuple(each.shape) for each in keras.tree.flatten(x)])
        return self._wire(x)

    def sublayers(self) -> list[keras.Layer]:
        """Return the layers inside the block, once it has been called or inlined."""
        return list(self._parts.made)

    def build(self, input_shape: Any) -> None:
        self.compute_output_shape(input_shape)

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        # Keras hands `training` on to the sublayers.
        return self._wire(inputs)

    def compute_output_shape(self, input_shape: Any) -> tuple[int | None, ...]:
        inputs = keras.tree.map_shape_structure(
            lambda shape: KerasTensor(shape, dtype=self.compute_dtype), input_shape
        )
        return self.inline(inputs).shape

    def get_config(self) -> dict[str, Any]:
        blocks: list[Any] = [x for x in type(self).__mro__ if x.__module__.startswith(__package__)]
        names = {name for kind in blocks for name in inspect.signature(kind.__init__).parameters}
        own = {name: getattr(self, name) for name in sorted(names - _NOT_ATTRIBUTES)}
        if not isinstance(activation := self._parts.activation, str):
            activation = keras.activations.serialize(activation)
        return super().get_config() | own | {"activation": activation}

    def _create_once(self, shapes: list[tuple[int | None, ...]]) -> None:
        if len(shapes) != self._input_count or any(len(s) != 4 or s[-1] is None for s in shapes):
            raise UsageError(
                f"{self.name} takes {self._input_count} input(s) of (batch, height, width, "
                f"channels) with a known channel count; got {', '.join(map(str, shapes))}."
            )
        channels = shapes[0][-1] if len(shapes) == 1 else tuple(shape[-1] for shape in shapes)
        if self._input_channels is None:
            self._parts.layer_options = {"dtype": self.dtype_policy, "trainable": self.trainable}
            self._create(self._parts, channels)
            self._input_channels = channels
        elif channels != self._input_channels:
            raise UsageError(
                f"{self.name} was built for {self._input_channels} channels; got {channels}."
            )
