"""The images that a trained model is tested on, with their classes matched to its own."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from keras_cnnfam._support.errors import UsageError, describe_unknown
from keras_cnnfam._support.files import PathLike
from keras_cnnfam.data.file_source import check_files
from keras_cnnfam.data.file_split import FileSplit
from keras_cnnfam.data.listing import Labelled
from keras_cnnfam.data.sources import open_source
from keras_cnnfam.data.split import TEST_FRACTION, IndexedSplit, Source, Split
from keras_cnnfam.zoo.catalogue import imagenet_classes


@dataclass(frozen=True)
class HeldOut:
    """`to_model[label]` is the model's number for one of the split's labels.

    `training_images` opens the data's training set, or gives `split` where there is no other.
    """

    split: Split
    to_model: np.ndarray
    description: str
    training_images: Callable[[], Split]


def open_held_out(
    data: PathLike, model_classes: Sequence[str], fingerprint: str | None, skip_unreadable: bool
) -> HeldOut:
    """The data's test or validation set, or else all of it.

    If it is the data that the model was trained from, only what was set aside then, which has
    this `fingerprint`.
    """
    opened, origin = open_source(data), Path(data).expanduser()

    def check(role: str, listed: list[Labelled]) -> tuple[Split, Sequence[str]]:
        examples = check_files({role: listed}, origin, skip_unreadable)[role]
        names = sorted({name for _, name in examples})
        return FileSplit.of(examples, names), names

    if isinstance(opened, Source):
        role = "test" if opened.undivided is None else "train"
        split = opened.test if opened.undivided is None else opened.undivided
        names: Sequence[str] = opened.class_names
    else:
        role = next((role for role in ("test", "validation") if role in opened), "train")
        split, names = check(role, opened.get(role, []))
    to_model = match_classes(names, model_classes, data)

    def training_images() -> Split:
        if isinstance(opened, Source):
            return opened.train
        return check("train", opened["train"])[0] if "train" in opened else split

    if role != "train":
        return HeldOut(split, to_model, f"the {role} set of {data}", training_images)
    if fingerprint and split.class_counts().max() > 1:
        rest, part = split.divide(TEST_FRACTION)
        if part.fingerprint() == fingerprint:
            return HeldOut(part, to_model, f"the part of {data} kept from training", lambda: rest)
    return HeldOut(split, to_model, f"all of {data}", lambda: split)


def with_classes(source: Source, model_classes: Sequence[str], data: object) -> Source:
    """The same images, labelled with a model's numbers for their classes."""
    to_model = match_classes(source.class_names, model_classes, data)
    if np.array_equal(to_model, np.arange(len(model_classes))):
        return replace(source, class_names=tuple(model_classes))

    def relabel(split: Split) -> Split:
        if not isinstance(split, IndexedSplit):
            raise UsageError(f"{data} must have all of the model's classes, in its order.")
        return replace(split, labels=to_model[split.labels], classes=len(model_classes))

    validation = None if source.validation is None else relabel(source.validation)
    return Source(tuple(model_classes), relabel(source.train), relabel(source.test), validation)


def match_classes(names: Sequence[str], model_classes: Sequence[str], data: object) -> np.ndarray:
    number_of = {name: number for number, name in enumerate(model_classes)}
    numerals = [str(number) for number in range(len(model_classes))]
    if list(model_classes) == [label for _, label in imagenet_classes()]:
        number_of |= {wnid: number for number, (wnid, _) in enumerate(imagenet_classes())}
    if not any(name.isdecimal() for name in model_classes):
        number_of |= {numeral: int(numeral) for numeral in numerals}
    if not (unknown := [name for name in names if name not in number_of]):
        return np.array([number_of[name] for name in names])
    if list(model_classes) == numerals and len(names) == len(numerals):
        warnings.warn(
            f"The model has no class names, so its outputs are taken to be those of {data} in "
            f"order: {', '.join(names[:5])}{', ...' * (len(names) > 5)}.",
            stacklevel=2,
        )
        return np.arange(len(names))
    cause = describe_unknown("class", unknown[0], model_classes)
    raise UsageError(f"{data} has {len(unknown)} class(es) that the model does not. {cause}")
