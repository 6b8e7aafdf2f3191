"""Plain and residual twins at several depths (He et al. 2015, figure 6)."""

import csv
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from matplotlib.figure import Figure

from keras_cnnfam._support.errors import UsageError, require_int
from keras_cnnfam._support.files import PathLike
from keras_cnnfam.data.label_batches import evaluation_batches
from keras_cnnfam.data.readers.locating import DataLike
from keras_cnnfam.data.split import Split
from keras_cnnfam.experiments.folder import ExperimentFolder, Results
from keras_cnnfam.experiments.sweeps.grids import product
from keras_cnnfam.experiments.sweeps.points import Points, Row
from keras_cnnfam.experiments.sweeps.space import Builder, Space
from keras_cnnfam.formats.loading import load
from keras_cnnfam.layers.nesting import leaf_layers
from keras_cnnfam.recipes import RecipeLike
from keras_cnnfam.tasks.framed_model import FramedModel
from keras_cnnfam.tasks.registry import task_of
from keras_cnnfam.training import seeding
from keras_cnnfam.training.options import options_of

_TWINS = {"plain": "none", "residual": "A"}
_PROBE_IMAGES = 64
# The curves then show the test set, which chooses nothing.
AS_THE_PAPERS = {"data.holdout": 0, "keep": "last"}


def degradation(
    data: DataLike,
    out: PathLike,
    *,
    model: str | Builder = "resnet20",
    depths: Sequence[int] = (20, 56),
    recipe: RecipeLike = "resnet20_cifar10_short",
    overrides: Mapping[str, Any] | None = None,
    precision: str = "auto",
    verbose: bool = True,
    **devices: Any,
) -> Results:
    """Train networks with and without shortcuts at several depths, and say what depth did.

    Called again, it resumes.

    Args:
        data: Labelled images.
        out: The folder for the results and the runs.
        model: A name or a function that takes `depth`, and `shortcut` as "none" or "A".
        depths: Two or more; for our model, of the form 6n+2.
        recipe: The recipe to train by.
        overrides: Recipe values by dotted key, as for `get_recipe`.
        precision: "auto", "float32", "mixed_bfloat16" or "mixed_float16", as for `train`.
        verbose: Show progress.
        **devices: `strategy`, `tpu`, `xla` and the other device arguments of `train`.

    Returns:
        What `results.json` holds. Its `verdicts` compare the deepest network with the shallowest:
        "degradation" if its training error is higher, "overfitting" if only its test error is, or
        "neither".

    Example:
        brief = {"steps": 2}  # leave this out for a real result
        results = cf.studies.degradation("quickstart", "twins", depths=[8, 14], overrides=brief)
    """
    for depth in depths:
        require_int("A depth", depth, minimum=8)
    if len(set(depths)) < 2 or (model == "resnet20" and any((depth - 2) % 6 for depth in depths)):
        raise UsageError(f"Give two or more depths of the form 6n+2, as 20 and 56; got {depths}.")
    grid = product({"shortcut": list(_TWINS.values()), "depth": sorted(depths)})
    space = Space(model, {}, recipe, AS_THE_PAPERS | dict(overrides or {}), grid)
    folder = ExperimentFolder(out, "study degradation")
    points = Points(space, folder, data, 1, options_of(precision, devices), verbose)
    assert points.source is not None
    source, rows, curves = points.source, [], []
    for point, done in zip(space.points, points.complete(), strict=True):
        twin = next(name for name, shortcut in _TWINS.items() if shortcut == point["shortcut"])
        rows.append(row := {"network": twin, "depth": point["depth"]})
        if done["status"] != "done":
            row["error"] = done["error"]
            continue
        run = points.folder_of(point) / "seed-0"
        with seeding.borrowed():
            seeding.seed(0)
            untrained = space.build(point, source)
        curve = {
            **row,
            **_error_curves(run / "history.csv"),
            "gradients_at_start": gradient_norms(untrained, source.train),
            "gradients_at_end": gradient_norms(load(run), source.train),
        }
        curves.append(curve)
        row |= {"training_error": curve["training"][-1], "test_error": 1 - done["top1"]}
        for when in ("start", "end"):
            row[f"gradient_norm_at_{when}"] = math.hypot(*curve[f"gradients_at_{when}"])
    counts = len(source.train), len(source.test)
    verdicts = {
        twin: verdict([r for r in rows if r["network"] == twin and "error" not in r], *counts)
        for twin in _TWINS
    }
    results = {"verdicts": verdicts, "rows": rows, "curves": curves}
    return folder.finish(results, _plot(curves, verdicts))


def verdict(rows: Sequence[Row], training_images: int, test_images: int) -> str:
    """Say what depth did to the errors.

    `rows` go from shallow to deep. A rise counts if it is past two standard errors.
    """
    if len(rows) < 2:
        return "unknown"

    def rises(key: str, images: int) -> bool:
        shallow, deep = rows[0][key], rows[-1][key]
        return deep - shallow > 2 * math.sqrt(
            (deep * (1 - deep) + shallow * (1 - shallow)) / images
        )

    if rises("training_error", training_images):
        return "degradation"
    return "overfitting" if rises("test_error", test_images) else "neither"


def gradient_norms(model: keras.Model, split: Split) -> list[float]:
    """Return the norm of each kernel's gradient, on a fixed batch in training mode.

    This moves BN's statistics.
    """
    sample = (
        split.divide(_PROBE_IMAGES / len(split))[1] if len(split) > 2 * _PROBE_IMAGES else split
    )
    images, targets = next(
        iter(evaluation_batches(sample, FramedModel.of(model).view, 2 * _PROBE_IMAGES))
    )
    kernels = [x.kernel for x in leaf_layers(model) if isinstance(x, keras.layers.Conv2D)]
    with tf.GradientTape() as tape:
        logits = task_of(model).forward({"image": images})[0]
        loss = tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(targets, logits))
    return [float(np.linalg.norm(each)) for each in tape.gradient(loss, [k.value for k in kernels])]


def _error_curves(history: Path) -> dict[str, list[float]]:
    with history.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    tested = "test_accuracy" if "test_accuracy" in rows[0] else "val_accuracy"
    columns = {"training": "accuracy", "held_out": tested}
    return {name: [1 - float(row[key]) for row in rows] for name, key in columns.items()}


def _plot(curves: list[Row], verdicts: dict[str, str]) -> Figure:
    figure = Figure(figsize=(9, 6.4), layout="constrained")
    for twin, (errors, norms) in zip(_TWINS, figure.subplots(2, 2, sharey="row").T, strict=True):
        for index, curve in enumerate(each for each in curves if each["network"] == twin):
            options, name = {"color": f"C{index}"}, f"{curve['depth']} layers"
            epochs = range(1, len(curve["training"]) + 1)
            errors.plot(epochs, 100 * np.array(curve["held_out"]), label=name, **options)
            errors.plot(epochs, 100 * np.array(curve["training"]), "--", **options)
            for when, style in (("start", "--"), ("end", "-")):
                values = curve[f"gradients_at_{when}"]
                norms.semilogy(range(1, len(values) + 1), values, style, **options)
        errors.set(title=f"{twin}: {verdicts[twin]}", xlabel="epoch")
        errors.set(ylabel="error, % (dashed: training)")
        norms.set(xlabel="layer", ylabel="gradient norm (dashed: untrained)")
        if errors.lines:
            errors.legend()
    return figure
