"""What stands for a trained model: itself, its path, or a pretrained name. Needs no Keras."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import PathLike
from keras_cnnfam.formats.card import Card
from keras_cnnfam.zoo.catalogue import records
from keras_cnnfam.zoo.detector_weights import DETECTOR_RECORDS
from keras_cnnfam.zoo.reproduced import TAG, has_shipped, shipped
from keras_cnnfam.zoo.variants import DETECTORS, TENSORFLOW_PREFIX, VARIANTS, get_variant

if TYPE_CHECKING:
    import keras

OneModel: TypeAlias = "keras.Model | PathLike | Callable[[], keras.Model]"
Models: TypeAlias = "OneModel | Sequence[OneModel]"

SUFFIXES = (".keras", ".cnnz", ".tflite", ".onnx")


@dataclass(frozen=True)
class Named:
    """A model's name, and the tag or file of its weights. Without those it gets its best."""

    name: str
    weights: str | None = None


def as_named(model: Any, weights: str | None = None) -> Named | None:
    """Return None unless `model` is a model's name."""
    if isinstance(model, Named):
        return model
    name = model.partition(".")[0].lower() if isinstance(model, str) else ""
    is_known = name in VARIANTS | DETECTORS or name.removeprefix(TENSORFLOW_PREFIX) in VARIANTS
    return Named(model, weights) if is_known and not is_path(model, weights) else None


def is_name(text: str) -> bool:
    """Return whether a model or some weights have just this name."""
    known = VARIANTS, DETECTORS, records(), DETECTOR_RECORDS, shipped()
    return any(text in names for names in known)


def is_path(model: str, weights: str | None = None) -> bool:
    """Return whether a model is given by its path, rather than by name.

    What is neither is refused, before TensorFlow takes its seconds to start.
    """
    path = Path(model)
    if is_name(model):
        # A run folder may be named after its model, and then the user means their own.
        is_saved = (path / "model.keras").is_file() or (path / "model.cnnz").is_file()
    else:
        is_saved = path.exists() or path.suffix in SUFFIXES or "/" in model
        if not is_saved:
            get_variant(model.partition(".")[0])
    if is_saved and weights:
        raise UsageError(f"--weights is for a model's name, and {model} has its own.")
    return is_saved


def open_trained(model: OneModel | Named, weights: str | None = None) -> keras.Model:
    """Open a model. A name gets `weights`, or else its best ones."""
    from keras_cnnfam.applications.by_name import create_model
    from keras_cnnfam.formats.loading import open_model

    named = as_named(model, weights)
    if named is None:
        return open_model(model)
    model, weights, name = named.name, named.weights, named.name.partition(".")[0].lower()
    if not weights and get_variant(name).builder:
        return open_model(create_model(model))  # The user's builder loads any weights itself.
    best = model if "." in model else "coco" if name in DETECTORS else "imagenet"
    best = TAG if has_shipped(model) else best
    trained = create_model(model, weights=weights or best)
    origin = getattr(Card.of(trained), "weights", None)
    if model.lower() in DETECTORS and origin and origin not in DETECTOR_RECORDS:
        raise UsageError(f"{origin} is a backbone's weights, and {model} would find nothing.")
    return open_model(trained)


def listed_models(models: Models) -> list[Any]:
    given = models if isinstance(models, list | tuple) else [models]
    if not given:
        raise UsageError("Give at least one model.")
    return list(given)


def open_models(models: Models) -> list[keras.Model]:
    return [open_trained(each) for each in listed_models(models)]
