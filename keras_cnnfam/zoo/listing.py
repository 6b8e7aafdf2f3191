"""The models and checkpoints with their published accuracy and cost, to choose among."""

from typing import NamedTuple

from keras_cnnfam.zoo.catalogue import Record, records
from keras_cnnfam.zoo.speeds import speeds
from keras_cnnfam.zoo.variants import VARIANTS, Variant


class Entry(NamedTuple):
    """One row of a list. A figure that is not known is None.

    `top1` is the publisher's ImageNet accuracy in percent, at the input `size`.
    """

    name: str
    size: int
    params: int | None
    macs: float | None
    milliseconds: float | None = None
    top1: float | None = None

    @property
    def megabytes(self) -> float | None:
        return self.params and 4 * self.params / 1e6


def of_weights(record: Record) -> Entry:
    size, params = record.peer.view.size, VARIANTS[record.model].params
    mmacs, milliseconds = speeds()[record.model, size]
    return Entry(record.name, size, params, 1e6 * mmacs, milliseconds, record.published.get(size))


def of_model(variant: Variant) -> Entry:
    """Return a model's entry, with the accuracy of its best checkpoint at its own input size."""
    size = variant.input_size
    if variant.builder:
        return Entry(variant.name, size, None, None)
    speed = speeds().get((variant.name, size))
    own = [each for each in records().values() if each.model == variant.name]
    top1 = max((each.published[size] for each in own if size in each.published), default=None)
    milliseconds = speed.milliseconds if speed else None
    return Entry(variant.name, size, variant.params, 1e6 * variant.mmacs, milliseconds, top1)
