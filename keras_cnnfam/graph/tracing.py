"""A model as one flat list of calls, with nested models and blocks opened up."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
from keras import KerasTensor, tree

from keras_cnnfam.graph.wiring import functional_view
from keras_cnnfam.layers.block import Block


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

    def run(self, images: Any, watch: Callable[[Value, Any], None] | None = None) -> Any:
        """The outputs at test time. `watch` is shown each tensor as it is made."""
        tensors = {self.input: images}

        def fill(structure: Any) -> Any:
            return tree.map_structure(
                lambda x: tensors[x] if isinstance(x, Value) else x, structure
            )

        for step in self.steps:
            made = step.operation(*fill(step.args), **fill(step.kwargs))
            for value, tensor in zip(tree.flatten(step.output), tree.flatten(made), strict=True):
                tensors[value] = tensor
                if watch:
                    watch(value, tensor)
        return fill(self.output)

    def up_to(self, value: Value, name: str) -> keras.Model:
        """Return a model of the same layers that ends at `value`."""
        images = keras.Input(self.input.shape[1:])
        tensors = {self.input: images}
        self.run(images, tensors.__setitem__)
        return keras.Model(images, tensors[value], name=name)


def trace(model: keras.Model) -> Trace:
    """Of a model with one input. The steps hold the model's own layers."""
    steps: list[Step] = []
    entry = Value(tuple(model.inputs[0].shape))
    output = _record(functional_view(model), [entry], steps)
    return Trace(entry, tuple(steps), output)


def _record(model: keras.Model, entries: list[Value], steps: list[Step]) -> Any:
    inputs = [keras.Input(batch_shape=old.shape, dtype=old.dtype) for old in model.inputs]
    # The tensors are kept beside their values, so that no id is used twice.
    known = {id(tensor): (tensor, value) for tensor, value in zip(inputs, entries, strict=True)}

    def values_of(structure: Any) -> Any:
        return tree.map_structure(
            lambda x: known[id(x)][1] if isinstance(x, KerasTensor) else x, structure
        )

    def call(operation: Any, *args: Any, **kwargs: Any) -> Any:
        made = operation(*args, **kwargs)
        if inner := _opened(operation, args):
            output = _record(inner, tree.flatten(values_of(args[0])), steps)
        else:
            output = tree.map_structure(lambda x: Value(tuple(x.shape)), made)
            at_test_time = kwargs | ({"training": False} if "training" in kwargs else {})
            steps.append(Step(operation, values_of(args), values_of(at_test_time), output))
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


def _opened(operation: Any, args: tuple[Any, ...]) -> keras.Model | None:
    if args and isinstance(operation, Block):
        inputs = tree.map_structure(lambda x: keras.Input(x.shape[1:], dtype=x.dtype), args[0])
        return keras.Model(inputs, operation.inline(inputs))
    is_graph = isinstance(operation, keras.Model) and getattr(operation, "inputs", None)
    return functional_view(operation) if args and is_graph else None
