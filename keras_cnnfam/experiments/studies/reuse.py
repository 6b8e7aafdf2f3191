"""How much each layer of a DenseNet reads from each before it (Huang et al. 2017, figure 5)."""

import re

import keras
import numpy as np
from matplotlib.figure import Figure

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import PathLike
from keras_cnnfam.experiments.folder import ExperimentFolder, Results
from keras_cnnfam.formats.loading import ModelLike, open_model
from keras_cnnfam.layers.nesting import leaf_layers

_DENSE_LAYER = re.compile(r"(.+)_layer(\d+)_(?:1x1|3x3)_conv")


def feature_reuse(model: ModelLike, out: PathLike) -> Results:
    """Measure how much each layer of a DenseNet uses each earlier one, by its mean weight.

    Args:
        model: A trained DenseNet, a model with `layers.DenseBlock`s, or its path.
        out: The folder for the results.

    Returns:
        What `results.json` holds. In its `rows`, source 0 is the block's input, and a block's last
        target is the transition or classifier after it.

    Example:
        model = cf.applications.DenseNetCIFAR(depth=10)  # yours, trained
        results = cf.studies.feature_reuse(model, "reuse")
    """
    folder, maps = ExperimentFolder(out, "study reuse"), reuse_maps(open_model(model))
    figure = Figure(figsize=(3.6 * len(maps), 3.6), layout="constrained")
    panels, rows = figure.subplots(1, len(maps), squeeze=False)[0], []
    for axes, (block, weights) in zip(panels, maps.items(), strict=True):
        for source, target in np.argwhere(~np.isnan(weights)).tolist():
            weight = float(weights[source, target])
            rows.append({"block": block, "source": source, "target": target + 1, "weight": weight})
        sources, targets = weights.shape
        image = axes.imshow(weights, extent=(0.5, targets + 0.5, sources - 0.5, -0.5), vmin=0)
        axes.set_title(block, parse_math=False)
        axes.set(xlabel="target layer", ylabel="source layer")
        axes.locator_params(integer=True)
        figure.colorbar(image, shrink=0.7)
    return folder.finish({"rows": rows}, figure)


def reuse_maps(model: keras.Model) -> dict[str, np.ndarray]:
    """Return each block's mean weights, sources by targets, with NaN where a source is later."""
    layers = [layer for layer in leaf_layers(model) if hasattr(layer, "kernel")]
    blocks: dict[str, dict[str, list[keras.Layer]]] = {}
    for layer in layers:
        if match := _DENSE_LAYER.fullmatch(layer.name):
            blocks.setdefault(match[1], {}).setdefault(match[2], []).append(layer)
    if not blocks:
        raise UsageError(f"{model.name} has no dense blocks.")
    maps = {}
    for block, members in blocks.items():
        kernels = [convolutions[0].kernel for convolutions in members.values()]
        last = list(members.values())[-1][-1]
        ends = [kernel.shape[-2] for kernel in kernels] + [kernels[-1].shape[-2] + last.filters]
        following = layers[layers.index(last) + 1 :][:1]
        kernels += [layer.kernel for layer in following if layer.kernel.shape[-2] == ends[-1]]
        maps[block] = np.full((len(kernels),) * 2, np.nan)
        for target, kernel in enumerate(kernels):
            sources = np.split(np.abs(kernel.numpy()), ends[:target], axis=-2)
            maps[block][: target + 1, target] = [source.mean() for source in sources]
    return maps
