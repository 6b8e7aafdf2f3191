"""What a model's last layer reads of each image."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from keras_cnnfam._support.waiting import counting
from keras_cnnfam.data import views
from keras_cnnfam.data.batches import BATCHES_AHEAD, framed_examples
from keras_cnnfam.data.split import Example, Split
from keras_cnnfam.graph.copying import is_float32
from keras_cnnfam.layers.cpu_elementwise import fast_at_test_time
from keras_cnnfam.tasks.framed_model import FramedModel
from keras_cnnfam.tasks.head_fit import Batches, linear_head

_BATCH_SIZE, _KEPT_AT_ONCE = 16, 1024


@dataclass(frozen=True)
class Kept:
    """Some images' features and targets.

    `features` is images x positions x channels. Of a head that reads a map, two positions stand
    for all: they have the map's mean and about its spread.
    """

    features: np.ndarray
    targets: Example

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, chosen: Any) -> Self:
        targets = {name: column[chosen] for name, column in self.targets.items()}
        return replace(self, features=self.features[chosen], targets=targets)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        fields = [(part.features, part.targets) for part in parts]
        return cls(*keras.tree.map_structure(lambda *each: np.concatenate(each), *fields))

    @property
    def pooled(self) -> np.ndarray:
        return self.features.mean(axis=1)

    def batches(self) -> Batches:
        for start in range(0, len(self), _KEPT_AT_ONCE):
            part = self[start : start + _KEPT_AT_ONCE]
            yield part.features.astype(np.float64), part.targets


class FeatureReader:
    """It runs the model's current weights, at the precision that it has when this is made."""

    def __init__(self, model: keras.Model) -> None:
        framed, self.is_exact = FramedModel.of(model), is_float32(model)
        self._view, body = framed.view, keras.Model(model.input, linear_head(model).input)

        @tf.function(input_signature=[tf.TensorSpec(body.input.shape)], autograph=False)
        def extract(images: tf.Tensor) -> tf.Tensor:
            with fast_at_test_time():
                features = tf.cast(body(images, training=False), tf.float32)
            return tf.reshape(features, (tf.shape(images)[0], -1, features.shape[-1]))

        self._extract = extract.get_concrete_function()
        self._wired: dict[int, tuple[Split, tf.data.Dataset]] = {}  # since wiring takes long

    def read(self, split: Split, shows_progress: bool = False) -> Batches:
        """Yield the features at every position, with their batch."""
        parts = self._parts(split, shows_progress)
        return ((x.features.astype(np.float64), x.targets) for x in parts)

    def keep(self, split: Split, shows_progress: bool = False, ops: Sequence[Any] = ()) -> Kept:
        """Return the features of the images: as they are tested, or else after these ops."""
        parts, random = list[Kept](), np.random.RandomState(0)
        for part in self._parts(split, shows_progress, ops):
            positions = part.features.shape[1]
            if positions > 1:
                spot = part.features[:, random.randint(positions)]
                part = replace(part, features=np.stack([spot, 2 * part.pooled - spot], 1))
            parts.append(part)
        return Kept.joined(parts)

    def _parts(self, split: Split, shows_progress: bool, ops: Sequence[Any] = ()) -> Iterator[Kept]:
        if not ops and id(split) not in self._wired:
            self._wired[id(split)] = split, self._batches(split, ops)
        batches = self._batches(split, ops) if ops else self._wired[id(split)][1]
        with counting("Running the network", len(split), shows_progress) as count:
            for batch in batches:
                images = batch.pop("image")
                features = self._extract(_filled_up(images)).numpy()[: len(images)]
                count(len(features))
                yield Kept(features, {k: x.numpy() for k, x in batch.items()})

    def _batches(self, split: Split, ops: Sequence[Any]) -> tf.data.Dataset:
        view = self._view
        shrunk = split.for_resizing_to(max(view.resize, view.width or 0))
        frame = functools.partial(_augmented, ops) if ops else views.Framing(view)
        return framed_examples(shrunk, frame).batch(_BATCH_SIZE).prefetch(BATCHES_AHEAD)


def _filled_up(images: tf.Tensor) -> tf.Tensor:
    """Add blanks to a short batch. A new size would have XLA and oneDNN compile for it."""
    return tf.pad(images, [(0, _BATCH_SIZE - len(images)), (0, 0), (0, 0), (0, 0)])


def _augmented(ops: Sequence[Any], image: tf.Tensor) -> tf.Tensor:
    own_seed = tf.reduce_sum(tf.cast(image[::8, ::8], tf.int64))
    image = tf.cast(image, tf.float32)
    for number, op in enumerate(ops):
        image = op(image, tf.stack([own_seed, number]))
    return image
