"""A model as one flat list of calls, with nested models and blocks opened up."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import keras
from keras import KerasTensor, tree

from keras_cnnfam.formats.exported import require_layers
from keras_cnnfam.graph.wiring import Shape, functional_view
from keras_cnnfam.layers.block import Block
from keras_cnnfam.layers.nesting import all_layers

Watch = Callable[["Value", Any], None]

_TEST = {"training": False}
# Before 3.16, a model's own `training` overrides the one that a layer was wired with.
_WIRED_MODE_WINS = not keras.__version__.startswith("3.15.")


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor's place in a trace."""

    shape: tuple[int | None, ...]


@dataclass(frozen=True, eq=False)
class Step:
    """`output = operation(*args, **kwargs)`, with a `Value` in place of each tensor."""

    operation: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    output: Any

    def inputs(self) -> list[Value]:
        return [x for x in tree.flatten((self.args, self.kwargs)) if isinstance(x, Value)]


@dataclass(frozen=True)
class Trace:
    input: Value
    steps: tuple[Step, ...]
    output: Any

    def run(
        self,
        images: Any,
        watch: Watch | None = None,
        mode: Mapping[str, bool] = _TEST,
        known: Mapping[Value, Any] | None = None,
    ) -> Any:
        """Return the outputs at test time.

        `watch` is shown each tensor as it is made. `known` holds any that no step makes.
        """
        tensors = {self.input: images, **(known or {})}

        def fill(structure: Any) -> Any:
            return tree.map_structure(
                lambda x: tensors[x] if isinstance(x, Value) else x, structure
            )

        for step in self.steps:
            # Every layer is told, as in a model: Keras's random augmentation is on by default.
            told = mode if isinstance(step.operation, keras.Layer) else {}
            made = step.operation(*fill(step.args), **{**told, **fill(step.kwargs)})
            for value, tensor in zip(tree.flatten(step.output), tree.flatten(made), strict=True):
                tensors[value] = tensor
                if watch:
                    watch(value, tensor)
        return fill(self.output)

    def up_to(self, values: Any, name: str) -> keras.Model:
        """Return a model of the same layers that ends at a value, or at a structure of them."""
        images = keras.Input(self.input.shape[1:])
        tensors = {self.input: images}
        self.run(images, tensors.__setitem__, mode={})  # or it could never be trained
        return keras.Model(images, tree.map_structure(tensors.get, values), name=name)


def trace(model: keras.Model, shapes: Sequence[Shape] = (), is_deep: bool = False) -> Trace:
    """List what `model(x, training=False)` does. The steps hold the model's own layers.

    Args:
        model: Only one with a single input can be run from its trace.
        shapes: Of one image for each input, in place of the model's own.
        is_deep: Also open subclassed models and the user's layers, where their `call` allows it.
    """
    view, steps = functional_view(model), list[Step]()
    if is_deep:
        require_layers(model)
    shapes = shapes or [tensor.shape[1:] for tensor in view.inputs]
    entries = [Value((None, *shape)) for shape in shapes]
    output = _record(view, entries, steps, is_deep)
    return Trace(entries[0], tuple(steps), output)


def _record(
    model: keras.Model,
    entries: list[Value],
    steps: list[Step],
    is_deep: bool,
    outer_mode: bool | None = None,
) -> Any:
    """Record a model's calls into `steps`.

    `outer_mode` is the `training` that the model was wired with, if any.
    """
    # The tensors are kept beside their values, so that no id is used twice.
    known: dict[int, tuple[KerasTensor, Value]] = {}
    for old, value in zip(model.inputs, entries, strict=True):
        if "float" not in old.dtype:  # a model rounds its input as it casts it
            steps.append(Step(keras.ops.cast, (value, old.dtype), {}, value := Value(value.shape)))
        tensor = keras.Input(batch_shape=value.shape, dtype=old.dtype)
        known[id(tensor)] = tensor, value
    inputs = [tensor for tensor, _ in known.values()]

    def values_of(structure: Any) -> Any:
        return tree.map_structure(
            lambda x: known[id(x)][1] if isinstance(x, KerasTensor) else x, structure
        )

    def call(operation: Any, *args: Any, **kwargs: Any) -> Any:
        made = operation(*args, **kwargs)
        mode = kwargs.pop("training", None)
        mode = mode if _WIRED_MODE_WINS and mode is not None else outer_mode
        if inner := _opened(operation, args, kwargs, is_deep):
            output = _record(inner, tree.flatten(values_of(args[0])), steps, is_deep, mode)
        else:
            output = tree.map_structure(lambda x: Value(tuple(x.shape)), made)
            if mode is not None and isinstance(operation, keras.Layer):
                kwargs["training"] = mode
            steps.append(Step(operation, values_of(args), values_of(kwargs), output))
        for tensor, value in zip(tree.flatten(made), tree.flatten(output), strict=True):
            known[id(tensor)] = tensor, value
        return made

    wired = keras.models.clone_model(
        model,
        input_tensors=tree.pack_sequence_as(model.input, inputs),
        clone_function=lambda layer: layer,
        call_function=call,
    )
    return values_of(wired.output)


def _opened(operation: Any, args: Any, kwargs: dict[str, Any], is_deep: bool) -> keras.Model | None:
    """Return the inside of a model or block, as a functional model of the first argument."""
    others = tree.flatten((args[1:], kwargs))
    if not (args and isinstance(operation, keras.Layer)) or any(x is not None for x in others):
        return None
    if isinstance(operation, keras.Model) and getattr(operation, "inputs", None):
        return functional_view(operation)
    is_users = not type(operation).__module__.startswith("keras.") and is_deep
    if not (isinstance(operation, Block) or (is_users and len(all_layers(operation)) > 1)):
        return None
    inputs = tree.map_structure(lambda x: keras.Input(x.shape[1:], dtype=x.dtype), args[0])
    if isinstance(operation, Block):
        return keras.Model(inputs, operation.inline(inputs))
    mode = {"training": None} if "training" in inspect.signature(operation.call).parameters else {}
    try:
        return keras.Model(inputs, operation.call(inputs, **mode))
    except Exception:  # it uses a backend's own ops, and so stays one step
        return None
