"""A Keras model as a network: folded and traced once."""

from typing import Any

import numpy as np
import tensorflow as tf
from keras import ops

from keras_cnnfam._support import onednn
from keras_cnnfam.data.passes import make_pass
from keras_cnnfam.data.split import Example, Split, TestPass
from keras_cnnfam.layers.backends import is_tensorflow, on_arrays, to_arrays
from keras_cnnfam.layers.cpu_conv import is_tensorflow_on_cpu
from keras_cnnfam.serving.networks.base import Found, Network
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.tasks.folded import Folded
from keras_cnnfam.tasks.framed_model import FramedModel


def network_of(task: Task) -> Network:
    framed, model = FramedModel.of(task.model), task.model
    folded = Folded(model, framed.model, is_tensorflow_on_cpu())
    traced: dict[int | None, Any] = {}  # by the size of batch, or None for any

    def answer(images: Any) -> Found:
        outputs, novelty = folded(images)
        return task.answers(outputs), novelty

    elsewhere = None if is_tensorflow() else on_arrays(answer, [model])

    def run(images: np.ndarray) -> Found:
        if elsewhere:
            return elsewhere(images)
        # A lone image has a graph of its own, since the forms that suit a batch are slower on one.
        size = onednn.fewest_images() if len(images) == 1 else None
        if size not in traced:
            function = tf.function(answer, autograph=False)
            traced[size] = function.get_concrete_function(tf.TensorSpec((size, *framed.shape)))
        return to_arrays(onednn.run_padded(traced[size], tf.constant(images)))

    return Network(model.name, framed, task.presenter(), model.outputs[0].shape[-1], run)


def folded_test_pass(task: Task, split: Split, batch_size: int) -> TestPass:
    """Wire `evaluate`'s plain pass over a split."""
    framed, presenter = FramedModel.of(task.model), task.presenter()
    folded = Folded(task.model, framed.model, is_tensorflow_on_cpu())
    is_ragged = not all(framed.shape[:2])

    def results(images: Any) -> Example:
        outputs, _ = folded(images)
        return presenter.in_fractions(task.answers(outputs), images, ops) | {"outputs": outputs}

    return make_pass(
        framed.prepared(split),
        framed.frame,
        lambda batch: onednn.run_padded(results, batch["image"]),
        min(batch_size, presenter.most_at_once or batch_size),
        task.model,
        keeps_images=not is_ragged,
        is_ragged=is_ragged,
    )
