"""An embedding's report: how the two kinds of pair spread, and the surest wrong matches."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.tables import write_csv
from keras_cnnfam.data.split import Split
from keras_cnnfam.tasks import pictures
from keras_cnnfam.tasks.embedding.scores import accept_rates, blocks, neighbours, unit
from keras_cnnfam.tasks.scoring import Collected, Figures

_EDGES = np.linspace(-1, 1 + 1e-5, 101)
_PAIRS_SHOWN = 10


class Report(Collected):
    template = "embedding/report.html.jinja"
    files = ("predictions.csv",)

    def __init__(
        self,
        score: Callable[[np.ndarray, np.ndarray], Figures],
        threshold: float | None,
        split: Split,
    ) -> None:
        super().__init__("outputs", score, "label")
        self._threshold, self._split = threshold, split

    def result(self) -> Figures:
        labels, vectors = self.arrays()
        counts = np.bincount(labels)
        if np.count_nonzero(counts) < 2 or counts.max() < 2:
            raise UsageError("Scoring needs several identities, and several images of some.")
        figures = super().result() | {"identities": int(np.count_nonzero(counts))}
        if self._threshold is None:
            return figures
        val, far = accept_rates(labels, unit(vectors), self._threshold)
        return figures | {
            "at_own_threshold": {"threshold": self._threshold, "val": val, "far": far}
        }

    def write_details(self, folder: Path) -> dict[str, Any]:
        (labels, vectors), describe = self.arrays(), self._split.describe
        vectors = unit(vectors)
        rank, nearest, cosines = neighbours(labels, vectors)
        is_right = labels[nearest] == labels
        rows = (
            (describe(at), describe(other), round(float(cosines[at]), 6), int(is_right[at]))
            for at, other in enumerate(nearest.tolist())
        )
        write_csv(folder / "predictions.csv", ("image", "nearest", "cosine", "same_identity"), rows)
        wrong = [at for at in np.argsort(-cosines).tolist() if rank[at] >= 0 and not is_right[at]]
        wrong = pictures.to_show(self._split.kin(), wrong)
        pairs = [*dict.fromkeys(tuple(sorted((at, int(nearest[at])))) for at in wrong)]
        shown = [at for pair in pairs[:_PAIRS_SHOWN] for at in pair]
        captions = [
            line
            for x, y in pairs[:_PAIRS_SHOWN]
            for line in ([f"Cosine {vectors[x] @ vectors[y]:.3f}"], [])
        ]
        cases = pictures.cases(self._split, shown, captions)
        return {"wrong": cases, "pairs_plot": self._plot(labels, vectors)}

    def _plot(self, labels: np.ndarray, vectors: np.ndarray) -> bytes:
        counts = np.zeros((2, len(_EDGES) - 1))
        for cosines, is_same in blocks(labels, vectors):
            counts += [np.histogram(cosines[kind], _EDGES)[0] for kind in (is_same, ~is_same)]
        figure = pictures.new_figure()
        axes = figure.subplots()
        for each, name in zip(counts, ("one identity", "two identities"), strict=True):
            axes.stairs(each / each.sum(), _EDGES, fill=True, alpha=0.6, label=name)
        if self._threshold is not None:
            axes.axvline(self._threshold, color="black", ls="--", label="the model's threshold")
        axes.set(xlabel="cosine", ylabel="share of pairs", xlim=(_EDGES[counts.any(0).argmax()], 1))
        axes.legend()
        return pictures.as_png(figure)
