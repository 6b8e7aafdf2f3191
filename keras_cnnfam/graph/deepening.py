"""Adding layers to a trained network without changing what it computes."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from keras import layers

from keras_cnnfam._support.errors import UsageError, require_int
from keras_cnnfam.formats.card import attach_card
from keras_cnnfam.formats.describing import describe
from keras_cnnfam.formats.loading import ModelLike, open_model
from keras_cnnfam.graph.copying import float32_copy, fresh_layer, require_same_outputs
from keras_cnnfam.graph.stages import Unit, last_units
from keras_cnnfam.graph.tracing import Step, Value, trace
from keras_cnnfam.layers.detection.detector import detections_layer


def deepen(model: ModelLike, more: int | Sequence[int] = 1) -> keras.Model:
    """Return a deeper copy of a trained network, which gives the same outputs until it is trained.

    Each stage of a residual network gets more units like its last, whose branches start at zero.
    In a plain network such as VGG, the last convolution before each pool is repeated, with a kernel
    that passes its input on.

    Args:
        model: Any such Keras model with one image input, or its path.
        more: How many to add to every stage, or a number for each.

    Returns:
        A new model. The one that you gave is left as it is.

    Example:
        resnet14 = cf.deepen(cf.create_model("resnet8"), 1)
    """
    if detections_layer(model := open_model(model)):
        raise UsageError(f"{model.name} is a detector. Deepen its backbone, and build it on that.")
    traced = trace(float32_copy(model), is_deep=True)
    if not (units := last_units(traced)):
        raise UsageError(f"{model.name} has no residual units, nor convolutions before its pools.")
    counts = list(more) if isinstance(more, Sequence) else [more] * len(units)
    if len(counts) != len(units):
        raise UsageError(f"{model.name} has {len(units)} stages, and more has {len(counts)}.")
    steps, added = list(traced.steps), []
    for unit, count in zip(units, counts, strict=True):
        require_int("more", count, minimum=0)
        added += _insert(steps, unit, count)
    try:
        deeper = replace(traced, steps=tuple(steps)).up_to(traced.output, f"{model.name}_deepened")
        for unit, made in added:
            _start_as_identity(unit, made)
        require_same_outputs(model, deeper)
    except (ValueError, RecursionError) as error:
        cause = " ".join(str(error).split())[:200]
        raise UsageError(f"{model.name} cannot be deepened so: {cause}") from error
    card = describe(model)
    attach_card(deeper, card and replace(card, familiar=None))
    return deeper


def _insert(steps: list[Step], unit: Unit, count: int) -> list[tuple[Unit, dict[Step, Any]]]:
    """Put copies of a unit after it. Return each copy's layers, by the step that they are like."""
    last, taken = unit.steps[-1], {getattr(step.operation, "name", "") for step in steps}
    # The last copy makes the value that later steps read.
    ends = [*(Value(last.output.shape) for _ in range(count)), last.output]
    new, copies = [replace(last, output=ends[0])], []
    for number in range(count):
        values = dict.fromkeys(unit.entries, ends[number])
        values |= {step.output: Value(step.output.shape) for step in unit.steps}
        values[last.output] = ends[number + 1]
        made = dict(zip(unit.steps, _copied_operations(unit, number + 1, taken), strict=True))
        for step in unit.steps:
            args, kwargs = keras.tree.map_structure(
                lambda x, known=values: known[x] if isinstance(x, Value) else x,
                (step.args, step.kwargs),
            )
            new.append(Step(made[step], args, kwargs, values[step.output]))
        copies.append((unit, made))
    steps[(at := steps.index(last)) : at + 1] = new
    return copies


def _copied_operations(unit: Unit, later: int, taken: set[str]) -> list[Any]:
    """Name them as a deeper constructor would, with stage1_block4 after stage1_block3."""
    operations = [step.operation for step in unit.steps]
    names = [each.name for each in operations if isinstance(each, keras.Layer)]
    renamed = {name: f"{name}_more{later}" for name in names}
    shared = os.path.commonprefix(names)  # noqa: RUF071  (these are not paths)
    if numbered := re.match(r"(.*?)(\d+)_\D*$", shared):
        usual = f"{numbered[1]}{int(numbered[2]) + later}"
        counted = {name: usual + name[numbered.end(2) :] for name in names}
        renamed = renamed if taken & {*counted.values()} else counted

    return [
        fresh_layer(x, {"name": renamed[x.name], "strides": 1}) if isinstance(x, keras.Layer) else x
        for x in operations
    ]


def _start_as_identity(unit: Unit, made: dict[Step, Any]) -> None:
    if unit.silenced:
        for weight in made[unit.silenced].weights:
            if not weight.name.startswith("moving_"):
                weight.assign(np.zeros(weight.shape))
        return
    for layer in made.values():
        if isinstance(layer, layers.Conv2D):
            kernel, (row, column) = np.zeros(layer.kernel.shape), layer.kernel_size
            kernel[(row - 1) // 2, (column - 1) // 2] = np.eye(layer.filters)
            layer.set_weights([kernel, *[np.zeros(layer.filters)] * layer.use_bias])
        elif isinstance(layer, layers.BatchNormalization):
            layer.moving_variance.assign(np.full(layer.moving_variance.shape, 1 - layer.epsilon))
