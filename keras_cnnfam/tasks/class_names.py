"""Matching a dataset's classes to a model's."""

import warnings
from collections.abc import Sequence

import numpy as np

from keras_cnnfam._support.errors import UsageError, describe_unknown
from keras_cnnfam.data.split import Opened
from keras_cnnfam.zoo.catalogue import imagenet_classes


def in_words(names: Sequence[str]) -> tuple[str, ...]:
    """Return ImageNet's names in place of its WordNet ids, and any other names as they are."""
    words = dict(imagenet_classes())
    return tuple(map(words.get, names, names) if set(names) == set(words) else names)


def with_classes(opened: Opened, model_classes: Sequence[str]) -> Opened:
    """Return the same images, labelled with a model's numbers for their classes."""
    # Images may have no box, as where a benchmark keeps its answers back.
    if not opened.names and opened.kind != "boxes":
        raise UsageError(f"{opened.origin} has no classes.")
    labels = _match_classes(opened.names, model_classes, opened.origin)
    return opened.changed(lambda split: split.relabelled(labels, len(model_classes)), model_classes)


def _match_classes(names: Sequence[str], model_classes: Sequence[str], data: object) -> np.ndarray:
    number_of = {name: number for number, name in enumerate(model_classes)}
    numerals = [str(number) for number in range(len(model_classes))]
    if list(model_classes) == [label for _, label in imagenet_classes()]:
        number_of |= {wnid: number for number, (wnid, _) in enumerate(imagenet_classes())}
    if not any(name.isdecimal() for name in model_classes):
        number_of |= {numeral: int(numeral) for numeral in numerals}
    unknown = [name for name in names if name not in number_of]
    if not unknown:
        return np.array([number_of[name] for name in names], np.int64)
    if list(model_classes) == numerals and len(names) == len(numerals):
        warnings.warn(
            f"The model has no class names, so its outputs are taken to be those of {data} in "
            f"order: {', '.join(names[:5])}{', ...' * (len(names) > 5)}.",
            stacklevel=2,
        )
        return np.arange(len(names))
    cause = describe_unknown("class", unknown[0], model_classes)
    raise UsageError(f"{data} has {len(unknown)} class(es) that the model does not. {cause}")
