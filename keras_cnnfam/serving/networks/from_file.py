"""A LiteRT or ONNX export as a network. It needs neither TensorFlow nor Keras."""

import textwrap
from dataclasses import replace
from pathlib import Path

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.model_input import ModelInput
from keras_cnnfam.formats.card import Card
from keras_cnnfam.formats.familiar import NOVELTY, with_flag
from keras_cnnfam.formats.runners import Runner, file_runner
from keras_cnnfam.serving.networks.base import Found, Network
from keras_cnnfam.serving.networks.precisions import at_precision
from keras_cnnfam.task_names import TASK_FOR
from keras_cnnfam.tasks.presenter import Described

_MOST_AT_ONCE = 4


def network_in(file: Path, card: Card, precision: str, name: str) -> Network:
    try:
        runner, (height, width, channels) = file_runner(file)
        sides = height or card.view.sides[0], width or card.view.sides[1]
        blank = np.zeros((1, *(side or card.view.size for side in sides), channels), np.float32)
        example, _ = _parted(runner, card, blank)
    except UsageError:
        raise
    except Exception as error:  # the runtimes' own classes are private
        raise UsageError(f"Cannot load {name}: {textwrap.shorten(str(error), 300)}") from error
    runner = at_precision(runner, file, precision)
    outputs = example.get("probabilities", next(iter(example.values()))).shape[-1]
    if "probabilities" in example:
        card = replace(card, task=card.task or TASK_FOR["classes"])  # The first cards had none.
        names = len(card.class_names or ()) or outputs
        if names != outputs and (names, outputs) != (2, 1):
            raise UsageError(f"The card of {name} has {names} class names for {outputs} outputs.")
    elif card.outputs == "boxes":
        card = replace(card, task=card.task or TASK_FOR["boxes"])
    return Network(
        name,
        ModelInput(card.view, (*sides, channels), card.white),
        Described(card, outputs).presenter(),
        outputs,
        lambda images: _parted(runner, card, images),
        _MOST_AT_ONCE,
    )


def _parted(runner: Runner, card: Card, images: np.ndarray) -> Found:
    answers = dict(sorted(runner(images).items()))
    if NOVELTY in answers and card.task in TASK_FOR.values():
        return answers, with_flag(answers.pop(NOVELTY)[:, 0])
    return answers, {}
