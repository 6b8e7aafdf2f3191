"""A model's answers for images."""

from __future__ import annotations

import sys
import weakref
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import TYPE_CHECKING, Any

from keras_cnnfam.data.exclusion import Globs
from keras_cnnfam.formats.card import Card
from keras_cnnfam.serving.opening import Models
from keras_cnnfam.serving.predictor import Predictor
from keras_cnnfam.tasks.presenter import Row

if TYPE_CHECKING:
    import keras

    from keras_cnnfam.tasks.registry import TaskLike

# The last model that `predict` was given holds its own predictor, so that the two are freed
# together. No other model keeps one, since a predictor has its own copies of the weights.
_ATTRIBUTE = "_cnnfam_predictor"
_holders = weakref.WeakSet[Any]()


def predict(
    model: Models,
    images: Any,
    *,
    top: int = 5,
    batch_size: int = 32,
    progress: bool = False,
    task: TaskLike | None = None,
    threshold: float | None = None,
    positive: Sequence[str] | None = None,
    exclude: Globs = (),
    precision: str = "float32",
    every: int = 1,
) -> Iterator[Row]:
    """Run a model on images, each resized and cropped as the model's card says.

    To answer again and again, as for a camera, a `Predictor` is faster.

    Args:
        model: Any Keras model with one image input, the path of anything that we write, or a
            pretrained name; or several classifiers with the same classes, whose probabilities are
            averaged.
        images: An image or video file, a folder, encoded bytes, a Pillow image, or an array of one
            image or a batch with pixels in 0..255; or several of those. Folders are searched to any
            depth. A generator's images are answered as they come.
        top: For a classifier: how many labels to give.
        batch_size: Images that run at once.
        progress: Show a bar on standard error, if that is a terminal.
        task: The task to read the outputs as, in place of the one that the model's card names.
        threshold: The least score of a box or tag, or of a classifier's positive classes together.
            By default the model's own, or else 0.5.
        positive: For a classifier: the classes to call positive, in place of the model's own.
        exclude: Globs of files and folders to pass over, such as "*_mask.png".
        precision: "float32", "int8" or "bfloat16", as for `Predictor`.
        every: Of a video or another file of several frames, answer for one in so many.

    Yields:
        A dict for each image, with a file's "path" or else the image's "index", and the task's
        answers. A classifier gives "labels" and "scores", best first; without class names its
        labels are numbers. With an operating point it gives "positive" too.
        A detector also gives "boxes", as xmin, ymin, xmax, ymax in pixels of
        the upright photo. A model of tags gives the "labels" and "scores" that pass their
        thresholds. A regression gives "values" by column, an embedding model "embedding", and a
        model of places "lat", "lon" and "score". A model of no known task gives "outputs". An
        unreadable image gives "error". A file of several frames gives a dict for each "frame", with
        its "time" in seconds if it has one. A model from `finetune` also gives "novelty", and past
        1 flags the image as "unfamiliar".

    Example:
        for row in cf.predict("run", "cat.jpg", top=1):
            print(row["path"], row["labels"], row["scores"])
    """
    options: Any = {"top": top, "threshold": threshold, "task": task, "batch_size": batch_size}
    options |= {"positive": positive, "precision": precision}
    is_live = isinstance(model, getattr(sys.modules.get("keras"), "Model", ()))
    # A task that is an object may be given another model at any time.
    if is_live and isinstance(task, str | type | None):
        predictor = _kept_predictor(model, options)
    else:
        predictor = Predictor(model, **options)
    return predictor.map(images, progress=progress, exclude=exclude, every=every)


@dataclass
class _Kept:
    predictor: Predictor
    made_from: list[Any]


def _kept_predictor(model: keras.Model, options: dict[str, Any]) -> Predictor:
    """Return the last call's predictor if nothing that it was made from has changed."""
    state = [repr(options), *_state_of(model)]
    kept = vars(model).get(_ATTRIBUTE)
    if kept is None or kept.made_from != state:
        while _holders:
            vars(_holders.pop()).pop(_ATTRIBUTE, None)
        kept = _Kept(Predictor(model, **options), state)
        vars(model)[_ATTRIBUTE] = kept
        _holders.add(model)
    return kept.predictor


def _state_of(model: keras.Model) -> list[Any]:
    """Return what a model's answers depend on: its weights, layers, card and task."""
    from keras_cnnfam.layers.nesting import all_layers
    from keras_cnnfam.tasks.registry import TASKS

    state = [Card.of(model), getattr(model, "loss", None), *TASKS.values()]
    state += [zlib.crc32(weight.numpy().tobytes()) for weight in model.weights]
    for layer in all_layers(model):
        state += [id(layer), layer.dtype_policy.name]
        for name, value in vars(layer).items():
            if isinstance(value, int | float | str | FunctionType) and not name.startswith("_"):
                state.append((name, value))
    return state
