"""What squeeze-and-excitation gates do for each class, by depth (Hu et al. 2018, figure 5)."""

from typing import Any

import numpy as np
import tensorflow as tf
from matplotlib.figure import Figure

from keras_cnnfam._support.errors import UsageError, require_int
from keras_cnnfam._support.files import PathLike
from keras_cnnfam.data import opening
from keras_cnnfam.data.exclusion import Globs
from keras_cnnfam.data.readers.locating import DataLike
from keras_cnnfam.experiments.folder import ExperimentFolder, Results
from keras_cnnfam.experiments.studies.watching import watch
from keras_cnnfam.formats.loading import ModelLike, open_model
from keras_cnnfam.graph.tracing import Trace, Value, trace
from keras_cnnfam.tasks.framed_model import FramedModel

_CLASSES_DRAWN, _CHANNELS_DRAWN, _GATES_DRAWN = 5, 50, 3


def excitations(
    model: ModelLike,
    data: DataLike,
    out: PathLike,
    *,
    images: int = 1000,
    skip_unreadable: bool = False,
    exclude: Globs = (),
) -> Results:
    """Measure how far each squeeze-and-excitation gate depends on the image's class.

    Args:
        model: A trained model with such gates, ours or your own, or its path.
        data: Labelled images, of any classes. Its test set is used.
        out: The folder for the results.
        images: How many to use at most.
        skip_unreadable: Warn of each image that cannot be read, rather than stop.
        exclude: Globs of files and folders to pass over, such as "*_mask.png".

    Returns:
        What `results.json` holds. Its `rows` have each gate's `mean`; its `class_spread`, the
        standard deviation of a channel's class means; and its `class_share`, the part of its
        variance that the class explains. Both are net of what chance alone would give. `means` has
        each gate's, by class and channel.

    Example:
        model = cf.applications.ResNeXtCIFAR(depth=11, cardinality=2, reduction=4)  # yours, trained
        results = cf.studies.excitations(model, "photos", "gates")
    """
    require_int("images", images)
    folder, framed = ExperimentFolder(out, "study excitations"), FramedModel.of(open_model(model))
    if not (gates := _gates(traced := trace(framed.model, is_deep=True))):
        raise UsageError(f"{framed.model.name} has no squeeze-and-excitation gates.")
    source = opening.load(data, skip_unreadable=skip_unreadable, exclude=exclude, boxes=False)
    labels, values = watch(framed, traced, [*gates], _as_rows, source.test, images)
    present, labels = np.unique(labels, return_inverse=True)
    if not 1 < len(present) < len(labels):
        raise UsageError("The test set needs two classes or more, and more images than classes.")
    rows, means = [], {}
    for position, (name, each) in enumerate(zip(gates.values(), values, strict=True), 1):
        means[name] = np.stack([each[labels == at].mean(0) for at in range(len(present))])
        rows.append({"gate": name, "position": position, **_by_class(each, labels, means[name])})
    classes = [source.class_names[label] for label in present]
    listed = {name: np.round(each, 4).tolist() for name, each in means.items()}
    results = {"rows": rows, "classes": classes, "means": listed}
    return folder.finish(results, _plot(rows, means, classes))


def _gates(traced: Trace) -> dict[Value, str]:
    """Find and name a model's gates.

    A gate is a value for each channel that multiplies a map. Its product gives it a name.
    """
    order, gates = {id(step.output): at for at, step in enumerate(traced.steps)}, {}
    for step in traced.steps:
        if type(step.operation).__name__ == "Multiply" and len(step.inputs()) == 2:
            gated, gate = sorted(step.inputs(), key=lambda value: order.get(id(value), -1))
            if len(gated.shape) == 4 and gate.shape[1:] in (
                (1, 1, gated.shape[3]),
                gated.shape[3:],
            ):
                gates[gate] = getattr(step.operation, "name", "").removesuffix("_multiply")
    return gates


def _as_rows(gate: tf.Tensor) -> tf.Tensor:
    return tf.reshape(gate, (-1, gate.shape[-1]))


def _by_class(gates: np.ndarray, labels: np.ndarray, means: np.ndarray) -> dict[str, float]:
    """Part the variance as a one-way analysis of variance does."""
    within = np.sum((gates - means[labels]) ** 2, 0).mean() / (len(labels) - len(means))
    total = gates.var(0, ddof=1).mean()
    between = max(0.0, float(total - within))
    share = between / total if total else 0.0
    return {"mean": float(gates.mean()), "class_spread": between**0.5, "class_share": float(share)}


def _plot(rows: list[dict[str, Any]], means: dict[str, np.ndarray], classes: list[str]) -> Figure:
    figure = Figure(figsize=(11, 6.4), layout="constrained")
    top, bottom = figure.subfigures(2, squeeze=False).flat
    names = [*means]
    drawn = dict.fromkeys(names[round(at)] for at in np.linspace(0, len(names) - 1, _GATES_DRAWN))
    panels = top.subplots(1, len(drawn), sharey=True, squeeze=False)[0]
    for axes, name in zip(panels, drawn, strict=True):
        axes.plot(means[name][:_CLASSES_DRAWN, :_CHANNELS_DRAWN].T)
        axes.set_title(name, parse_math=False)
        axes.set(xlabel="channel", ylim=(0, 1))
        axes.locator_params(axis="x", integer=True)
    panels[0].set(ylabel="mean gate")
    panels[0].legend([name.replace("$", r"\$") for name in classes[:_CLASSES_DRAWN]], fontsize=8)
    titles = {"class_spread": "spread of the class means", "class_share": "variance due to class"}
    for axes, (key, title) in zip(bottom.subplots(1, 2), titles.items(), strict=True):
        axes.plot([row["position"] for row in rows], [row[key] for row in rows], "o-")
        axes.set(xlabel="gate, in order", ylabel=title, ylim=(0, None))
        axes.locator_params(axis="x", integer=True)
    return figure
