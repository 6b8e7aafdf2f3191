"""What a model's last layer reads of each image."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf
from tqdm.auto import tqdm

from keras_cnnfam._support import onednn
from keras_cnnfam.data import views
from keras_cnnfam.data.batches import BATCHES_AHEAD, framed_examples
from keras_cnnfam.data.split import Example, Split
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
    """It runs the model's current weights, at the precision that it had at the first call."""

    def __init__(self, model: keras.Model) -> None:
        framed = FramedModel.of(model)
        self._view, body = framed.view, keras.Model(model.input, linear_head(model).input)

        @tf.function(input_signature=[tf.TensorSpec(body.input.shape)], autograph=False)
        def extract(images: tf.Tensor) -> tf.Tensor:
            features = tf.cast(body(images, training=False), tf.float32)
            return tf.reshape(features, (tf.shape(images)[0], -1, features.shape[-1]))

        self._extract = extract

    def read(self, split: Split) -> Batches:
        """Yield the features at every position, with their batch."""
        return ((x.features.astype(np.float64), x.targets) for x in self._parts(split))

    def keep(self, split: Split, shows_progress: bool = False, ops: Sequence[Any] = ()) -> Kept:
        """Return the features of the images: as they are tested, or else after these ops."""
        parts, hidden = list[Kept](), None if shows_progress else True
        random = np.random.RandomState(0)
        with tqdm(total=len(split), unit=" images", leave=False, disable=hidden) as bar:
            for part in self._parts(split, ops):
                positions = part.features.shape[1]
                if positions > 1:
                    spot = part.features[:, random.randint(positions)]
                    part = replace(part, features=np.stack([spot, 2 * part.pooled - spot], 1))
                parts.append(part)
                bar.update(len(part))
        return Kept.joined(parts)

    def _parts(self, split: Split, ops: Sequence[Any] = ()) -> Iterator[Kept]:
        view, size = self._view, onednn.batch_size_without_lone_image(len(split), _BATCH_SIZE)

        shrunk = split.for_resizing_to(max(view.resize, view.width or 0))
        frame = functools.partial(_augmented, ops) if ops else views.Framing(view)
        examples = framed_examples(shrunk, frame)
        for batch in examples.batch(size).prefetch(BATCHES_AHEAD):
            features = onednn.run_padded(self._extract, batch.pop("image")).numpy()
            yield Kept(features, {k: x.numpy() for k, x in batch.items()})


def _augmented(ops: Sequence[Any], image: tf.Tensor) -> tf.Tensor:
    own_seed = tf.reduce_sum(tf.cast(image[::8, ::8], tf.int64))
    image = tf.cast(image, tf.float32)
    for number, op in enumerate(ops):
        image = op(image, tf.stack([own_seed, number]))
    return image
