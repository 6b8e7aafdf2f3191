"""A model's answers for images."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf
from tqdm.auto import tqdm

from keras_cnnfam._support import onednn
from keras_cnnfam._support.errors import UsageError, require_int, require_number
from keras_cnnfam.data.decoding import decoded_side
from keras_cnnfam.data.given_images import list_images
from keras_cnnfam.data.inspection import Unreadable, read_each
from keras_cnnfam.graph.folding import fold
from keras_cnnfam.graph.tracing import trace
from keras_cnnfam.layers.casting import in_float32
from keras_cnnfam.layers.cpu_conv import is_tensorflow_on_cpu
from keras_cnnfam.serving import detecting
from keras_cnnfam.serving.ensembles import Ensemble, Models, open_models
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.tasks.detection.task import MOST_AT_ONCE, Detection
from keras_cnnfam.tasks.framed_model import FramedModel
from keras_cnnfam.tasks.novelty import NOVELTY, UNFAMILIAR, with_novelty
from keras_cnnfam.tasks.registry import TaskLike, task_of

Row = dict[str, Any]


def predict(
    model: Models,
    images: Any,
    *,
    top: int = 5,
    batch_size: int = 32,
    progress: bool = False,
    task: TaskLike | None = None,
    threshold: float | None = None,
) -> Iterator[Row]:
    """Run a model on images, each resized and cropped as the model's card says.

    Args:
        model: Any Keras model with one image input, or the path of anything that we write; or
            several classifiers with the same classes, whose probabilities are averaged.
        images: A file, a folder, encoded bytes, a Pillow image, or an array of one image or a batch
            with pixels in 0..255; or several of those. Folders are searched to any depth.
        top: For a classifier: how many labels to give.
        batch_size: Images that run at once.
        progress: Show a bar on standard error, if that is a terminal.
        task: The task to read the outputs as, in place of the one that the model's card names.
        threshold: The least score of a detection or tag. By default the model's own, or else 0.5.

    Yields:
        A dict for each image, with a file's "path" or else the image's "index", and the task's
        answers. A classifier gives "labels" and "scores", best first; without class names its
        labels are numbers. A detector also gives "boxes", as xmin, ymin, xmax, ymax in pixels of
        the upright photo. A model of tags gives the "labels" and "scores" that pass their
        thresholds. A regression gives "values" by column, an embedding model "embedding", and a
        model of places "lat", "lon" and "score". A model of no known task gives "outputs". An
        unreadable image gives "error". A model from `finetune` also gives "novelty", and past 1
        flags the image as "unfamiliar".

    Example:
        for row in cf.predict("run", "cat.jpg", top=1):
            print(row["path"], row["labels"], row["scores"])
    """
    require_int("top", top)
    require_int("batch_size", batch_size)
    first, *others = open_models(model)
    ensemble = Ensemble([first, *others], task) if others else None
    known = ensemble.tasks[0] if ensemble else task_of(first, task, logits="linear")
    framed = FramedModel.of(known.model)
    listed = list_images(images, framed.shape[2] or 3)
    if isinstance(known, Detection):
        reader, answer = detecting.reader_and_answerer(known, framed, listed, threshold)
        batch_size = min(batch_size, MOST_AT_ONCE)
    elif threshold is not None and not known.presenter().has_thresholds:
        raise UsageError(f"threshold is for a detector or tags; the model's task is {known.name}.")
    else:
        if threshold is not None:
            require_number("threshold", threshold, at_least=0, at_most=1)
        if ensemble:
            reader, in_arrays = _reader_for_all(ensemble.members, listed), ensemble.answerer()
        else:
            reader, in_arrays = framed_reader(framed, listed), array_answerer(known, framed)

        def answer(pixels: list[Any], /) -> list[Row]:
            arrays = in_arrays(pixels)
            flags = {
                key: arrays.pop(key).tolist() for key in (NOVELTY, UNFAMILIAR) if key in arrays
            }
            rows = enumerate(known.presenter().rows(arrays, top, threshold))
            return [row | {key: each[at] for key, each in flags.items()} for at, row in rows]

    def as_row(index: int, found: Row | Unreadable) -> Row:
        place = (
            {"path": str(image)} if isinstance(image := listed[index], Path) else {"index": index}
        )
        return place | ({"error": str(found)} if isinstance(found, Unreadable) else found)

    return itertools.starmap(
        as_row, enumerate(answered(listed, reader, answer, batch_size, progress))
    )


def framed_reader(framed: FramedModel, images: list[Any]) -> Callable[[Any], tf.Tensor]:
    return framed.reader(images, framed.frame, decoded_side(framed.resized_side))


def _reader_for_all(members: list[FramedModel], images: list[Any]) -> Callable[[Any], Any]:
    readers = [framed_reader(member, images) for member in members]
    return lambda image: [read(image) for read in readers]


def array_answerer(task: Task, framed: FramedModel) -> Callable[[list[tf.Tensor]], Row]:
    """Return a function from framed images to the task's readable answers, as arrays."""
    traced = trace(framed.model)
    run = with_novelty(task.model, traced, fold(traced, for_cpu=is_tensorflow_on_cpu()))

    @tf.function(input_signature=[tf.TensorSpec((None, *framed.shape))], autograph=False)
    def forward(images: tf.Tensor) -> Row:
        outputs, flags = run(images)
        return task.presenter().readable(task.answers(in_float32(outputs))) | flags

    def answer(images: list[tf.Tensor]) -> Row:
        return {k: x.numpy() for k, x in onednn.run_padded(forward, tf.stack(images)).items()}

    return answer


def answered(
    images: list[Any],
    read: Callable[[Any], Any],
    answer: Callable[[list[Any]], Iterable[Any]],
    batch_size: int,
    progress: bool,
) -> Iterator[Any]:
    """Yield each image's answer, or else `Unreadable`."""

    def answers() -> Iterator[Any]:
        results = read_each(read, images)
        while batch := list(itertools.islice(results, batch_size)):
            pixels = [image for image in batch if not isinstance(image, Unreadable)]
            found = iter(answer(pixels) if pixels else ())
            yield from (x if isinstance(x, Unreadable) else next(found) for x in batch)

    hidden = None if progress else True
    return iter(tqdm(answers(), total=len(images), unit=" images", leave=False, disable=hidden))
