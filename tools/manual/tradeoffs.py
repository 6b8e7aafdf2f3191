"""The plot of published accuracy against cost, for "Which model?"."""

import re

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from keras_cnnfam.zoo.catalogue import records
from keras_cnnfam.zoo.listing import Entry, of_weights
from keras_cnnfam.zoo.speeds import MACHINE

_FAMILIES = {
    "ResNet, ResNeXt": "resnet|resnext|wide",
    "EfficientNet": "efficientnet",
    "SENet": "se",
    "DenseNet": "densenet",
    "MobileNet": "mobilenet",
    "SqueezeNet": "squeezenet",
    "Inception, Xception": "inception|googlenet|xception",
    "AlexNet, VGG": "alexnet|vgg",
    "NASNet": "nasnet",
    "ConvNeXt": "convnext",
}
_AXES = {
    "macs": (1e6, "Millions of multiply-adds"),
    "milliseconds": (1, f"Milliseconds for one image, on {MACHINE}"),
}


def plot_tradeoffs() -> Figure:
    entries = [x for x in map(of_weights, records().values()) if x.top1]
    figure = Figure(figsize=(8, 10), layout="constrained")
    for axes, (cost, (unit, title)) in zip(figure.subplots(2), _AXES.items(), strict=True):
        for (family, pattern), marker in zip(_FAMILIES.items(), "osD^vPX*ph", strict=True):
            own = [x for x in entries if re.match(pattern, x.name)]
            points = [getattr(x, cost) / unit for x in own], [x.top1 for x in own]
            axes.scatter(*points, s=30, marker=marker, label=family if own else None)
        front = _front(entries, cost)
        line = [(getattr(x, cost) / unit, x.top1 or 0.0) for x in front]
        axes.step(*zip(*line, strict=True), where="post", color="gray", linewidth=0.8, zorder=0)
        named = 0.0
        for entry, point in zip(front, line, strict=True):
            if point[1] > named + 1.5:  # closer names would overlap
                place = {"xytext": (-5, 3), "textcoords": "offset points", "ha": "right"}
                axes.annotate(entry.name, point, fontsize=7, **place)
                named = point[1]
        axes.set(xscale="log", xlabel=title, ylabel="Published ImageNet top-1, %")
        axes.set_xlim(left=line[0][0] / 12)
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.grid(alpha=0.25)
        axes.legend(loc="lower right", fontsize=8)
    return figure


def _front(entries: list[Entry], cost: str) -> list[Entry]:
    """Return the entries that no cheaper one matches in accuracy."""
    front: list[Entry] = []
    for entry in sorted(entries, key=lambda x: (getattr(x, cost), -(x.top1 or 0))):
        if not front or (entry.top1 or 0) > (front[-1].top1 or 0):
            front.append(entry)
    return front
