"""The shortcuts and orderings of "Identity Mappings" (He et al. 2016, tables 1 and 2)."""

from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure

from keras_cnnfam._support.errors import UsageError, require_choice, require_int
from keras_cnnfam._support.files import PathLike
from keras_cnnfam.data.readers.locating import DataLike
from keras_cnnfam.experiments.folder import ExperimentFolder, Results
from keras_cnnfam.experiments.studies.depth import AS_THE_PAPERS
from keras_cnnfam.experiments.sweeps.points import Points
from keras_cnnfam.experiments.sweeps.space import Builder, Space
from keras_cnnfam.recipes import RecipeLike
from keras_cnnfam.training.options import options_of
from keras_cnnfam.zoo.variants import get_variant

_SHORTCUTS = ("scaled_shortcut", "scaled_sum", "exclusive_gate", "shortcut_gate")
_ORDERINGS = ("bn_after_add", "relu_before_add", "relu_preactivation")
_MODELS = {
    "shortcuts": {
        "identity": "resnet110",
        **{
            name: f"resnet110_{name}" for name in (*_SHORTCUTS, "conv_shortcut", "dropout_shortcut")
        },
    },
    "orderings": {
        "original": "resnet110",
        **{name: f"resnet110_{name}" for name in _ORDERINGS},
        "full_preactivation": "resnet110v2",
    },
}


def ablations(
    kind: str,
    data: DataLike,
    out: PathLike,
    *,
    model: Builder | None = None,
    depth: int = 110,
    recipe: RecipeLike = "resnet20_cifar10_short",
    seeds: int = 1,
    share: tuple[int, int] = (1, 1),
    overrides: Mapping[str, Any] | None = None,
    precision: str = "auto",
    verbose: bool = True,
    **devices: Any,
) -> Results:
    """Train each variant of the residual unit, and list its error beside the published one.

    The published errors are for depth 110 on CIFAR-10, and None where training failed.

    Args:
        kind: "shortcuts" or "orderings".
        data: Labelled images.
        out: The folder for the results and the runs.
        model: In place of our ResNet: a function of `depth` and `variant`, the name of a row.
        depth: For our ResNet, of the form 6n+2.
        recipe: The recipe to train by.
        seeds: How many runs of each variant.
        share: This machine's share of the variants, as for `sweep`.
        overrides: Recipe values by dotted key, as for `get_recipe`.
        precision: "auto", "float32", "mixed_bfloat16" or "mixed_float16", as for `train`.
        verbose: Show progress.
        **devices: `strategy`, `tpu`, `xla` and the other device arguments of `train`.

    Returns:
        What `results.json` holds. Its `rows` have each variant's error.

    Example:
        brief = {"steps": 2}  # leave this out for a real result
        cf.studies.ablations("orderings", "quickstart", "orders", depth=8, overrides=brief)
    """
    require_choice("kind", kind, _MODELS)
    require_int("depth", depth, minimum=8)
    if model is None and (depth - 2) % 6:
        raise UsageError(f"depth must be of the form 6n+2, as 20 or 110; got {depth}.")
    shared: dict[str, Any] = {**AS_THE_PAPERS, "depth": depth, **(overrides or {})}
    if model is None:
        grid = {"model": list(_MODELS[kind].values())}
        space = Space("resnet110", grid, recipe, {"bottleneck": False} | shared)
    else:
        space = Space(model, {"variant": list(_MODELS[kind])}, recipe, shared)
    folder = ExperimentFolder(out, f"study {kind}")
    points = Points(space, folder, data, seeds, options_of(precision, devices), verbose)
    rows: list[dict[str, Any]] = []
    for name, done in zip(_MODELS[kind], points.complete(share), strict=True):
        published = get_variant(_MODELS[kind][name]).published_error
        rows.append(
            {
                "variant": name,
                "test_error": 1 - done["top1"] if "top1" in done else None,
                "published_error": None if published is None else published / 100,
                **{key: done[key] for key in ("top1_std", "status", "error") if key in done},
            }
        )

    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    percentages = [100 * (row["test_error"] or 0) for row in rows]
    bars = axes.barh(list(_MODELS[kind]), percentages, color="lightsteelblue")
    labels = [x["status"] if x["test_error"] is None else f"{x['test_error']:.1%}" for x in rows]
    axes.bar_label(bars, labels)
    axes.invert_yaxis()
    axes.set(title=f"{kind} at depth {depth}", xlabel="test error, %")
    return folder.finish({"rows": rows}, figure)
