"""A run's history as a table and a picture."""

import csv
from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from keras_cnnfam._support.files import Location, replacing

History = Sequence[Mapping[str, float]]

_SPLITS = {"": "training", "val_": "validation", "test_": "test"}


def write_table(history: History, path: Location) -> None:
    with replacing(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(history[0]))
        writer.writeheader()
        writer.writerows(history)


def draw_curves(history: History, title: str, path: Location, measure: str = "accuracy") -> None:
    # A bare Figure needs no display and leaves pyplot's state alone.
    figure = Figure(figsize=(11, 3.4), layout="constrained")
    figure.suptitle(title, parse_math=False)
    epochs = [row["epoch"] for row in history]
    panels = figure.subplots(1, 3)
    for axes, quantity in zip(panels, ("loss", measure, "learning_rate"), strict=True):
        for prefix, label in _SPLITS.items():
            if prefix + quantity in history[0]:
                axes.plot(epochs, [row[prefix + quantity] for row in history], ".-", label=label)
        axes.set(xlabel="epoch", ylabel=quantity.replace("_", " "))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(alpha=0.3)
    panels[0].legend()
    with replacing(path) as draft:
        figure.savefig(draft, dpi=110)
