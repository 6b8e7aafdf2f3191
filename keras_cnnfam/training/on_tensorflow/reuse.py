"""Showing each augmented image several times, so that frozen layers run once for all of them.

An epoch's batches are taken in rounds. A round's images are kept, with what the frozen layers make
of them, and dealt again and again in new orders. So memory does not grow with the data.
"""

import itertools
from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.batches import without_tuner
from keras_cnnfam.data.split import Example
from keras_cnnfam.recipes.schema import Recipe

_PIXELS_A_ROUND = 12_000_000


class Reuse:
    """One epoch of a recipe's `transfer.reuse`. `frozen` returns what to add to a batch."""

    def __init__(self, recipe: Recipe, epoch: int, frozen: Callable[[Example], Example]) -> None:
        self._batches_a_round = _batches_a_round(recipe)
        self._times, self._seed, self._frozen = recipe.transfer.reuse, (recipe.seed, epoch), frozen

    def batches(self, fresh: Callable[[int], tf.data.Dataset], first_step: int) -> tf.data.Dataset:
        """Return the epoch from a step on. `fresh` gives its new batches from one of them on."""
        first_round, skipped = divmod(first_step, self._times * self._batches_a_round)
        source = fresh(first_round * self._batches_a_round)
        blank = {name: tf.zeros(x.shape, x.dtype) for name, x in source.element_spec.items()}
        spec = {name: tf.TensorSpec(x.shape, x.dtype) for name, x in self._filled(blank).items()}

        def dealt() -> Iterator[Example]:
            return itertools.islice(self._rounds(iter(source), first_round), skipped, None)

        return without_tuner(tf.data.Dataset.from_generator(dealt, output_signature=spec))

    def _filled(self, batch: Example) -> Example:
        return {name: x.numpy() for name, x in (batch | self._frozen(batch)).items()}

    def _rounds(self, source: Iterator[Example], first: int) -> Iterator[Example]:
        for number in itertools.count(first):
            kept = [*map(self._filled, itertools.islice(source, self._batches_a_round))]
            if not kept:
                return
            yield from self._deal(kept, np.random.RandomState([*self._seed, number]))
            kept.clear()  # before the next round is made

    def _deal(self, kept: list[Example], random: np.random.RandomState) -> Iterator[Example]:
        size = len(kept[0]["image"])
        for _ in range(self._times):
            for places in random.permutation(size * len(kept)).reshape(-1, size):
                yield {
                    name: np.stack([kept[at // size][name][at % size] for at in places])
                    for name in kept[0]
                }


def rounds_in(steps: int, recipe: Recipe) -> float:
    return max(1.0, steps / (recipe.transfer.reuse * _batches_a_round(recipe)))


def _batches_a_round(recipe: Recipe) -> int:
    data = recipe.data
    if data.longest_side:
        raise UsageError("Images of any shape cannot be dealt again. Set transfer.reuse=1.")
    pixels = recipe.batch_size * data.image_size * (data.image_width or data.image_size)
    return max(1, _PIXELS_A_ROUND // pixels)
