"""A run's history as a table, a picture and TensorBoard events."""

import csv
from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from keras_cnnfam._support.files import Location, remove, replacing

History = Sequence[Mapping[str, float]]

_SPLITS = {"": "training", "val_": "validation", "test_": "test"}


def write_table(history: History, path: Location) -> None:
    with replacing(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(x for row in history for x in row)))
        writer.writeheader()
        writer.writerows(history)


def draw_curves(history: History, title: str, path: Location, score: str) -> None:
    # A bare Figure needs no display and leaves pyplot's state alone.
    figure = Figure(figsize=(11, 3.4), layout="constrained")
    figure.suptitle(title, parse_math=False)
    epochs = [row["epoch"] for row in history]
    quantities = dict.fromkeys(("loss", score, "learning_rate"))
    panels = figure.subplots(1, len(quantities))
    for axes, quantity in zip(panels, quantities, strict=True):
        for colour, (prefix, name) in enumerate(_SPLITS.items()):
            if all(prefix + quantity in row for row in history):
                values = [row[prefix + quantity] for row in history]
                axes.plot(epochs, values, f"C{colour}.-", label=name)
        axes.set(xlabel="epoch", ylabel=quantity.replace("_", " "))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(alpha=0.3)
    panels[0].legend()
    with replacing(path) as draft:
        figure.savefig(draft, dpi=110)


class TensorBoardLog:
    """Starts afresh from the history, so that a resumed run shows no epoch twice."""

    def __init__(self, folder: Location) -> None:
        remove(folder)
        self._folder, self._rows_written = folder, 0

    def update(self, history: History) -> None:
        from tensorboard.summary import Writer

        if len(history) == self._rows_written:
            return
        writer = Writer(str(self._folder))
        for row in history[self._rows_written :]:
            for name, value in row.items():
                if name != "step":
                    writer.add_scalar(name, value, int(row["step"]))
        writer.close()
        self._rows_written = len(history)
