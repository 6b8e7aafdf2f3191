"""How strongly each layer responds (He et al. 2015, figure 7)."""

import os
from collections.abc import Mapping, Sequence

import keras
import numpy as np
import tensorflow as tf
from matplotlib.figure import Figure

from keras_cnnfam._support.errors import UsageError, require_int
from keras_cnnfam._support.files import PathLike
from keras_cnnfam.data.exclusion import Globs, as_globs
from keras_cnnfam.data.opening import open_data
from keras_cnnfam.data.readers.locating import DataLike
from keras_cnnfam.data.reading import Reading
from keras_cnnfam.data.split import Split
from keras_cnnfam.data.splits.training import as_source
from keras_cnnfam.experiments.folder import ExperimentFolder, Results
from keras_cnnfam.experiments.studies.watching import watch
from keras_cnnfam.formats.loading import ModelLike, open_model
from keras_cnnfam.graph.tracing import Trace, Value, trace
from keras_cnnfam.tasks.framed_model import FramedModel

_CONVOLUTIONS = (keras.layers.Conv2D, keras.layers.DepthwiseConv2D, keras.layers.SeparableConv2D)


def responses(
    models: ModelLike | Sequence[ModelLike] | Mapping[str, ModelLike],
    data: DataLike,
    out: PathLike,
    *,
    images: int = 256,
    skip_unreadable: bool = False,
    exclude: Globs = (),
) -> Results:
    """Measure the standard deviation of each 3x3 convolution's output, after any BN.

    Args:
        models: Trained models or their paths; or these by the names to show.
        data: Images, with labels or without. Its test set is used.
        out: The folder for the results.
        images: How many to use at most.
        skip_unreadable: Warn of each image that cannot be read, rather than stop.
        exclude: Globs of files and folders to pass over, such as "*_mask.png".

    Returns:
        What `results.json` holds. Its `rows` have each layer's `position`, `std` and `rank`.

    Example:
        results = cf.studies.responses("run", "photos", "responses")
    """
    require_int("images", images)
    if isinstance(models, str | os.PathLike) or callable(models):
        models = [models]
    if not isinstance(models, Mapping):
        names = [
            each.name if isinstance(each, keras.Model) else getattr(each, "__name__", str(each))
            for each in models
        ]
        if len(set(names)) < max(1, len(names)):
            raise UsageError(f"Give one or more models with different names; got {names}.")
        models = dict(zip(names, models, strict=True))
    folder = ExperimentFolder(out, "study responses")
    reading = Reading(
        ("classes", "boxes", "other"), exclude=as_globs(exclude), skip_unreadable=skip_unreadable
    )
    split = as_source(open_data(data, reading)).test
    figure = Figure(figsize=(8, 5), layout="constrained")
    (ordered, ranked), rows = figure.subplots(2, sharey=True), []
    for name, model in models.items():
        spreads = _measure(FramedModel.of(open_model(model)), split, images)
        values = np.array([spread for _, spread in spreads])
        ranks = np.argsort(np.argsort(-values, kind="stable")) + 1
        for position, ((layer, spread), rank) in enumerate(zip(spreads, ranks, strict=True), 1):
            place = {"model": name, "layer": layer, "position": position}
            rows.append(place | {"std": spread, "rank": int(rank)})
        places = np.arange(1, len(values) + 1)
        ordered.plot(places, values, ".-")
        ranked.plot(places, np.sort(values)[::-1], ".-")
    ordered.legend(ordered.lines, [name.replace("$", r"\$") for name in models])
    ordered.set(xlabel="layer, in order", ylabel="standard deviation")
    ranked.set(xlabel="layer, by size", ylabel="standard deviation")
    return folder.finish({"rows": rows}, figure)


def _measure(framed: FramedModel, split: Split, count: int) -> list[tuple[str, float]]:
    traced = trace(framed.model, is_deep=True)
    watched = _watched_values(traced)
    if not watched:
        raise UsageError(f"{framed.model.name} has no 3x3 convolutions.")

    def moments(x: tf.Tensor) -> tf.Tensor:
        return tf.stack([tf.reduce_mean(x, (1, 2, 3)), tf.reduce_mean(x * x, (1, 2, 3))], 1)

    means, squares = np.mean(watch(framed, traced, [*watched], moments, split, count)[1], 1).T
    spreads = np.sqrt(np.maximum(squares - means**2, 0))
    return list(zip(watched.values(), spreads.tolist(), strict=True))


def _watched_values(traced: Trace) -> dict[Value, str]:
    norms = [s for s in traced.steps if isinstance(s.operation, keras.layers.BatchNormalization)]
    normalized = {step.inputs()[0]: step.output for step in norms}
    return {
        normalized.get(step.output, step.output): step.operation.name
        for step in traced.steps
        if isinstance(step.operation, _CONVOLUTIONS) and step.operation.kernel_size == (3, 3)
    }
