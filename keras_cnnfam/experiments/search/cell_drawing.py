"""A picture of NASNet's two cells, read from the bottom up, as in the paper."""

from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

_LEVEL, _BELOW, _ASIDE = 2.0, 0.8, 0.24  # between depths, and from a block's sum to its operations
_STATES = {"p": "p: the cell before last", "h": "h: the last cell"}


def draw_cells(genotype: Mapping[str, Any]) -> Figure:
    figure = Figure(figsize=(11, 11), layout="constrained")
    for axes, (kind, cell) in zip(figure.subplots(2), genotype.items(), strict=True):
        axes.set_title(f"{kind.capitalize()} cell")
        _draw(axes, cell)
        axes.axis("off")
    return figure


def _draw(axes: Axes, cell: Mapping[str, Any]) -> None:
    """Draw a cell.

    Each block has a column of its own, and stands a level above the highest that it reads.
    """
    boxes: dict[str, Any] = {}

    def box(name: str, x: float, y: float, text: str, colour: str) -> None:
        style = {"boxstyle": "round", "facecolor": colour, "edgecolor": "grey"}
        boxes[name] = axes.text(x, y, text, ha="center", va="center", fontsize=9, bbox=style)

    def arrow(start: str, end: str, colour: str = "black") -> None:
        style = {"arrowstyle": "-|>", "color": colour, "shrinkA": 3, "shrinkB": 3}
        style["connectionstyle"] = "arc,angleA=90,angleB=-90,armA=8,armB=22,rad=6"
        places = {"xycoords": boxes[end], "textcoords": boxes[start]}
        axes.annotate("", (0.5, 0), (0.5, 1), arrowprops=style, zorder=1, **places)

    last = len(cell["blocks"]) - 1
    for at, (name, text) in enumerate(_STATES.items()):
        box(name, last * (0.25 + 0.5 * at), 0, text, "white")
    for column, (*sides, combine) in enumerate(cell["blocks"]):
        name = f"b{column + 1}"
        y = _LEVEL + max(boxes[state].get_position()[1] for state in sides[1::2])
        box(name, column, y, f"{name}: {combine}", "lightgreen")
        for shift, operation, state in zip((-_ASIDE, _ASIDE), sides[::2], sides[1::2], strict=True):
            box("operation", column + shift, y - _BELOW, operation, "khaki")
            arrow(state, "operation", {"p": "C0", "h": "C3"}.get(state, "black"))
            arrow("operation", name)
    top = _LEVEL / 2 + max(each.get_position()[1] for each in boxes.values())
    box("output", last / 2, top, "concatenate", "pink")
    for state in cell["concat"]:
        arrow(state, "output", "grey")
    axes.set(xlim=(-0.6, last + 0.6), ylim=(-0.4, top + 0.4))
