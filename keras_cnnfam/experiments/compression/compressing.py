"""From a trained model to a `.cnnz` file, with its size and accuracy after each stage."""

import copy
import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from matplotlib.figure import Figure

from keras_cnnfam._support.errors import (
    ExportFailed,
    UsageError,
    require_bool,
    require_int,
    require_number,
)
from keras_cnnfam._support.files import PathLike, replacing
from keras_cnnfam._support.quantities import parse_bytes
from keras_cnnfam.data.exclusion import Globs, as_globs, excluding
from keras_cnnfam.data.readers.locating import DataLike, reference
from keras_cnnfam.experiments.compression import budget as budgets
from keras_cnnfam.experiments.compression import retraining
from keras_cnnfam.experiments.compression.images import Images
from keras_cnnfam.experiments.compression.kernels import (
    Kernels,
    by_layer,
    kernel_variables,
    prune,
    share_all,
)
from keras_cnnfam.experiments.folder import ExperimentFolder, Results
from keras_cnnfam.experiments.given import require_fit
from keras_cnnfam.formats import cnnz
from keras_cnnfam.formats.card import Card
from keras_cnnfam.formats.describing import adopt_card
from keras_cnnfam.formats.loading import ModelLike, load, open_model
from keras_cnnfam.layers.backends import require_tensorflow
from keras_cnnfam.layers.nesting import batch_norms
from keras_cnnfam.recipes.overrides import apply_overrides
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.tasks.registry import TaskLike, task_of
from keras_cnnfam.tasks.scoring import Figures, Score
from keras_cnnfam.training import statistics
from keras_cnnfam.training.given_models import fingerprint, plain_copy
from keras_cnnfam.training.options import options_of
from keras_cnnfam.training.run import Run, make_engine
from keras_cnnfam.training.run_data import fitted_to, sets_for
from keras_cnnfam.training.run_folder import RunFolder


def compress(
    model: ModelLike,
    out: PathLike,
    *,
    data: DataLike | None = None,
    sparsity: float | Mapping[str, float] | None = None,
    bits: int | Mapping[str, int] | None = None,
    budget: int | str | None = None,
    prune_epochs: int = 3,
    share_epochs: int = 1,
    gaps: bool = True,
    huffman: bool = True,
    max_drop: float = 0.02,
    skip_unreadable: bool = False,
    exclude: Globs = (),
    overrides: Mapping[str, Any] | None = None,
    precision: str = "auto",
    verbose: bool = True,
    task: TaskLike | None = None,
    **devices: Any,
) -> Results:
    """Shrink a model's file by Deep Compression, and write it as `out/model.cnnz`.

    This saves storage, not time or memory. Called again, it resumes.

    Args:
        model: A trained model, or a path for `load`. It is left as it is.
        out: The folder for the file, the results and the retraining runs.
        data: Labelled images to retrain and test on; by default a run folder's own. Without any,
            nothing is retrained or tested.
        sparsity: The share of the kernels' weights to prune; 0 is none. Or shares by layer name or
            pattern, with "*" for the rest together. By default 0.5 with retraining, and else 0.
        bits: From 2 to 8: a layer shares `2 ** bits` values. 32 leaves them as they are. Or by
            layer. By default 5 with retraining, and else 8.
        budget: A size, such as 500_000 or "0.5MB", in place of `sparsity` and `bits`.
        prune_epochs: Epochs of retraining after pruning, with the zeros held. 0 is none.
        share_epochs: Epochs of tuning the shared values. 0 is none.
        gaps: Store the gaps between non-zero weights, where that is smaller.
        huffman: Huffman-code the values and gaps.
        max_drop: The most that the score, or recall at a threshold, may fall.
        skip_unreadable: Warn of each image that cannot be read, rather than stop.
        exclude: Globs of files and folders to pass over, such as "*_mask.png".
        overrides: Values of the retraining recipe by dotted key, as for `get_recipe`.
        precision: "auto", "float32", "mixed_bfloat16" or "mixed_float16", as for `train`.
        verbose: Show progress.
        task: The model's task, in place of the one that its card names.
        **devices: `strategy`, `tpu`, `xla` and the other device arguments of `train`.

    Returns:
        What `results.json` holds: the file's `bytes`, its `ratio` to 4 bytes a parameter, and
        `rows` with the size and accuracy after each stage.

    Raises:
        ExportFailed: If the score falls by more. No model is written.

    Example:
        results = cf.compress("run", "small", sparsity=0, bits=8, share_epochs=0, max_drop=0.1)
        model = cf.load("small/model.cnnz")
    """
    for name, epochs in (("prune_epochs", prune_epochs), ("share_epochs", share_epochs)):
        require_int(name, epochs, minimum=0)
    require_number("max_drop, a fraction,", max_drop, at_least=0)
    require_bool("gaps", gaps)
    require_bool("huffman", huffman)
    if budget is not None and (sparsity, bits) != (None, None):
        raise UsageError("Give a budget, or sparsity and bits, but not both.")
    require_tensorflow("Compression")
    most_bytes = None if budget is None else parse_bytes(budget)
    folder, engine = ExperimentFolder(out, "compress"), make_engine(options_of(precision, devices))
    work, stored = (
        _Work(plain_copy(open_model(model)), gaps, huffman),
        _stored_data(model),
    )
    known = task_of(work.model, task)
    data = stored.get("source") if data is None else data
    skip_unreadable = skip_unreadable or stored.get("skip_unreadable", False)
    if data is None:
        prune_epochs = share_epochs = 0
    shares = _sparsities(sparsity, 0.5 if prune_epochs else 0.0, work.kernels())
    widths = _widths(bits, 5 if prune_epochs or share_epochs else 8, work.kernels())
    begun = RunFolder(folder.path / "prune").stored_record()
    with excluding((*as_globs(exclude), *stored.get("exclude", ()))):
        images = Images(known, data, bool(prune_epochs or share_epochs), skip_unreadable, begun)
    recipe = sets = None
    if images.opened is not None:
        recipe = retraining.retraining_recipe(known, reference(data or ""), stored)
        recipe = apply_overrides(recipe, overrides or {})
        sets = sets_for(recipe, known, images.opened, begun)
        recipe = fitted_to(recipe, sets, engine.replicas)
        require_fit(work.model, recipe.data, sets.train.channels)
    if most_bytes is not None:
        planned = budgets.plan(work.kernels(), most_bytes, work.size_with)
        shares, widths = {"*": planned[0]}, {"*": planned[1]}
    folder.begin(
        {
            "model": fingerprint(work.model),
            "data": images.fingerprint(),
            **{"sparsity": shares, "bits": widths, "budget": most_bytes},
            **{"prune_epochs": prune_epochs, "share_epochs": share_epochs},
            **{"gaps": gaps, "huffman": huffman, **(overrides or {})},
        }
    )
    file = folder.path / cnnz.MODEL_FILE
    if file.exists() and (results := folder.finished_results()):
        return results

    def retrain(name: str, recipe: Recipe, tied: Collection[str] = ()) -> Figures:
        before, held = work.kernels(), retraining.HeldWeights(copy.copy(known), work.model, tied)
        metrics = Run(engine, verbose, exports=False).carry_out(
            recipe, held, sets, folder.path / name
        )
        work.take(load(folder.path / name))
        work.assign(retraining.with_tuned_centroids(before, work.kernels(), tied))
        if images.are_scored_in(metrics):
            return {key: metrics[key] for key in scores[0] if key in metrics}
        return images.test(engine)

    def row(stage: str, figures: Figures | None = None, size: int | None = None) -> dict[str, Any]:
        scores.append(figures or images.test(engine))
        return {"stage": stage, **work.measure(size), **images.to_report(scores[-1])}

    scores: list[Figures] = []
    work.batches = images.some_batches(engine)
    rows = [row("original", size=4 * work.model.count_params())]
    if any(shares.values()):
        work.assign_and_follow(prune(work.kernels(), shares))
        rows.append(row("pruned"))
        if recipe and prune_epochs:
            figures = retrain("prune", apply_overrides(recipe, {"epochs": prune_epochs}))
            rows.append(row("retrained", figures))
    if most_bytes is not None:
        widths = {
            "*": budgets.bits_that_fit(work.kernels(), planned[1], most_bytes, work.size_with)
        }
    if any(widths.values()):
        work.assign_and_follow(share_all(work.kernels(), widths))
        rows.append(row("shared"))
        if recipe and share_epochs:
            own = by_layer(widths, names := list(work.kernels()))
            tied = [name for name in names if own.get(name, widths["*"])]
            slow = {"epochs": share_epochs, "transfer.body_lr": retraining.SHARING_RATE}
            untuned = work.model.get_weights()
            figures = retrain("share", apply_overrides(recipe, slow), tied)
            if most_bytes is not None and work.size_with(work.kernels()) > most_bytes:
                work.model.set_weights(untuned)  # tuning moved a few bytes over a tight budget
            else:
                rows.append(row("tuned", figures))

    with replacing(file) as draft:
        weights = work.model.get_weights()
        draft.write_bytes(cnnz.to_bytes(work.model, weights, gaps, huffman))
        known.adopt(coded := load(draft))  # so that the last row is that of the file
        pairs = zip(coded.get_weights(), weights, strict=True)
        is_unchanged = all(np.array_equal(*pair) for pair in pairs)
        rows.append(row("coded", scores[-1] if is_unchanged else None, draft.stat().st_size))
        fault = images.gate and images.gate.fault(known.score, scores[0], scores[-1], max_drop)
        if fault:
            raise ExportFailed(
                f"Compression {fault}. No model was written. Lower the sparsity, raise the bits or "
                "the epochs, in another folder; or raise max_drop."
            )
    summary = {"bytes": rows[-1]["bytes"], "ratio": rows[-1]["ratio"], "tested_on": images.name}
    return folder.finish(
        {**summary, "sparsity": shares, "bits": widths, "rows": rows}, _plot(rows, known.score)
    )


class _Work:
    """The copy that is being compressed."""

    def __init__(self, model: keras.Model, gaps: bool, huffman: bool) -> None:
        self.model, self._gaps, self._huffman = model, gaps, huffman
        self.batches: list[np.ndarray] = []  # of images, on which to measure BN's statistics
        if not kernel_variables(model):
            raise UsageError(f"{model.name} has no kernels to compress.")
        # BN's moving statistics are stored, but are not parameters.
        statistics = ("moving_mean", "moving_variance")
        self._parameters = sum(w.numpy().size for w in model.weights if w.name not in statistics)

    def kernels(self) -> Kernels:
        return {name: variable.numpy() for name, variable in kernel_variables(self.model).items()}

    def take(self, retrained: keras.Model) -> None:
        """Take a retrained copy's weights, and its record of what they have learnt."""
        self.model.set_weights(retrained.get_weights())
        card, theirs = Card.of(self.model), Card.of(retrained)
        if card and theirs:
            adopt_card(self.model, replace(card, learnt=theirs.learnt, test_set=theirs.test_set))

    def assign(self, kernels: Kernels) -> None:
        for name, variable in kernel_variables(self.model).items():
            variable.assign(kernels[name])

    def assign_and_follow(self, kernels: Kernels) -> None:
        """Change the kernels, and move BN's statistics as that moves its inputs."""
        norms = batch_norms(self.model) if self.batches else []
        gauge = statistics.Gauge(self.model, norms)
        before = gauge.measure(self.batches) if norms else []
        self.assign(kernels)
        if norms:
            statistics.follow(norms, before, gauge.measure(self.batches))

    def size_with(self, kernels: Kernels, huffman: bool = True) -> int:
        changed = {id(v): kernels[name] for name, v in kernel_variables(self.model).items()}
        arrays = [changed[id(w)] if id(w) in changed else w.numpy() for w in self.model.weights]
        return len(cnnz.to_bytes(self.model, arrays, self._gaps, huffman and self._huffman))

    def measure(self, size: int | None) -> dict[str, Any]:
        """Return the file's size, its ratio and the sparsity.

        By default, the size is that of the file without Huffman coding.
        """
        kernels = self.kernels()
        size = size or self.size_with(kernels, huffman=False)
        zeros = np.concatenate([kernel.ravel() == 0 for kernel in kernels.values()]).mean()
        return {"bytes": size, "ratio": 4 * self._parameters / size, "sparsity": float(zeros)}


def _stored_data(model: ModelLike) -> dict[str, Any]:
    """Return the data settings of the run that made the model, if it is given as that folder."""
    if not isinstance(model, str | os.PathLike) or not (run := RunFolder(model)).recipe.is_file():
        return {}
    return (run.stored_record() or {})["recipe"]["data"]


def _sparsities(chosen: Any, default: float, kernels: Kernels) -> dict[str, float]:
    shares = _as_patterns(chosen, default, kernels)
    for share in shares.values():
        require_number("sparsity, a fraction,", share, at_least=0, below=1)
    return {pattern: float(share) for pattern, share in shares.items()}


def _widths(chosen: Any, default: int, kernels: Kernels) -> dict[str, int | None]:
    widths = _as_patterns(chosen, default, kernels)
    for bits in widths.values():
        if bits not in (*range(2, 9), 32):
            raise UsageError(f"bits must be from 2 to 8, or 32 for no sharing; got {bits!r}.")
    return {pattern: None if bits == 32 else int(bits) for pattern, bits in widths.items()}


def _as_patterns(chosen: Any, default: float, kernels: Kernels) -> dict[str, Any]:
    patterns = chosen if isinstance(chosen, Mapping) else {} if chosen is None else {"*": chosen}
    by_layer(patterns, list(kernels))  # refuses one that matches nothing
    return {"*": default, **patterns}


def _plot(rows: list[dict[str, Any]], score: Score) -> Figure:
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes, stages = figure.subplots(), [row["stage"] for row in rows]
    bars = axes.bar(stages, [row["bytes"] / 1e6 for row in rows], color="lightsteelblue")
    axes.bar_label(bars, [f"{row['ratio']:.1f}x" for row in rows])
    axes.set(ylabel="megabytes")
    if score.name in rows[0]:
        scale, unit = (100, ", %") if score.is_fraction else (1, "")
        scores = axes.twinx()
        scores.plot(stages, [scale * row[score.name] for row in rows], "o-", color="firebrick")
        scores.set_ylabel(score.title + unit, color="firebrick")
    return figure
