"""A detector's report: a row for each class, curves, a threshold, and the worst images."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_cnnfam._support.tables import write_csv
from keras_cnnfam.data.passes import images_at
from keras_cnnfam.data.split import Split
from keras_cnnfam.tasks import pictures
from keras_cnnfam.tasks.detection.coco_scores import as_corner_and_size
from keras_cnnfam.tasks.detection.drawing import IGNORED, Outline, draw
from keras_cnnfam.tasks.detection.scenes import FALSE_ALARM, HIT, Scene
from keras_cnnfam.tasks.detection.scores import BoxScores
from keras_cnnfam.tasks.drawing import as_jpeg
from keras_cnnfam.tasks.pictures import as_png, new_figure
from keras_cnnfam.tasks.scoring import Figures

_IMAGES_SHOWN, _CURVES_SHOWN, _PICTURE_SIDE = 12, 10, 400
_TRUE = (20, 140, 60)
_VERDICT_COLOURS = {HIT: (30, 110, 220), FALSE_ALARM: (220, 40, 40)}


class Report(BoxScores):
    template = "detection/report.html.jinja"
    files = ("classes.csv", "coco_results.json")

    def __init__(self, class_names: Sequence[str], split: Split, threshold: float) -> None:
        super().__init__(class_names)
        self._split, self._threshold = split, threshold

    def result(self) -> Figures:
        figures, threshold = super().result(), self._threshold
        scenes = [scene for scene in self._scenes if len(scene.counted_labels)]
        self._rows: dict[int, Figures] = {
            label: {"class": self._names[label], "objects": each.objects}
            | self._coco.of_class(label)
            | each.voc_figures()
            | each.at(threshold)
            for label, each in self._ranking.by_class().items()
        }
        errors = {n: [scene.localisation_error(n) for scene in scenes] for n in (1, 5)}
        return {
            **{"voc_ap": None, "voc07_ap": None} | figures | self._coco.summary(),
            **{
                f"localisation_error_top{n}": float(np.mean(x)) if x else None
                for n, x in errors.items()
            },
            "detections_limit": self._coco.limit,
            "threshold": threshold,
            **self._ranking.at(threshold),
            "suggested_threshold": self._ranking.best_threshold(),
            "classes": list(self._rows.values()),
        }

    def write_details(self, folder: Path) -> dict[str, Any]:
        rows = list(self._rows.values())
        header = rows[0] if rows else ["class"]
        write_csv(folder / "classes.csv", header, (row.values() for row in rows))
        (folder / "coco_results.json").write_text(json.dumps(self._coco_results()), "utf-8")
        counts = {at: self._mistakes(scene) for at, scene in enumerate(self._scenes)}
        worst = sorted(filter(lambda at: any(counts[at]), counts), key=lambda at: -sum(counts[at]))
        worst = pictures.to_show(self._split.kin(), worst)[:_IMAGES_SHOWN]
        images = images_at(self._split.for_resizing_to(_PICTURE_SIDE), worst)
        cases = []
        for at in worst:
            pair = self._pair(self._scenes[at], images[at])
            cases.append((Path(self._split.describe(at)), *counts[at], pair))
        return {"worst": cases, "curves_plot": self._plot_curves()}

    def _coco_results(self) -> list[dict[str, Any]]:
        """Return the detections as COCO's results.

        With the data's own ids. Without any: an image's name, and a class's number from 1.
        """
        split: Any = self._split
        numbers = {name: number for number, name in enumerate(self._names, 1)}
        category_ids = getattr(split, "category_ids", None) or numbers
        has_ids = hasattr(split, "image_ids")
        results = []
        for at, scene in enumerate(self._scenes):
            image = {"image_id": split.image_ids[split.rows[at]] if has_ids else at}
            boxes = as_corner_and_size(scene.boxes).tolist()
            for box, label, score in zip(boxes, scene.classes, scene.scores.tolist(), strict=True):
                if self._names[label] in category_ids:
                    category = category_ids[self._names[label]]
                    results.append(image | {"category_id": category, "bbox": box, "score": score})
        return results

    def _mistakes(self, scene: Scene) -> tuple[int, int]:
        """Return the objects missed, and the false alarms."""
        verdicts = scene.verdicts()[scene.scores >= self._threshold].tolist()
        return len(scene.counted_labels) - verdicts.count(HIT), verdicts.count(FALSE_ALARM)

    def _pair(self, scene: Scene, pixels: np.ndarray) -> list[bytes]:
        scale, is_ignored = pixels.shape[0] / scene.size[0], scene.is_crowd | scene.is_difficult
        truth = [
            Outline(scale * box, self._names[label], IGNORED if ignored else _TRUE)
            for box, label, ignored in zip(scene.truth, scene.labels, is_ignored, strict=True)
        ]
        rows = zip(scene.boxes, scene.classes, scene.scores, scene.verdicts(), strict=True)
        found = []
        for box, label, score, verdict in rows:
            if score >= self._threshold:
                colour = _VERDICT_COLOURS.get(verdict, IGNORED)
                found.append(Outline(scale * box, f"{self._names[label]} {score:.0%}", colour))
        return [as_jpeg(draw(pixels, outlines, _PICTURE_SIDE)) for outlines in (truth, found)]

    def _plot_curves(self) -> bytes:
        figure = new_figure(4)
        curves, cuts = figure.subplots(1, 2, sharey=True)
        labels = sorted(self._rows, key=lambda label: -self._rows[label]["objects"])[:_CURVES_SHOWN]
        lines = [curves.plot(np.linspace(0, 1, 101), self._coco.curve(x))[0] for x in labels]
        if lines:
            legend = curves.legend(lines, [self._names[x] for x in labels], fontsize=8)
            for text in legend.get_texts():
                text.set_parse_math(False)
        curves.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
        thresholds, best = np.linspace(0.02, 0.98, 49), self._ranking.best_threshold()
        shares = [self._ranking.at(threshold) for threshold in thresholds]
        for name in ("precision", "recall"):
            cuts.plot(thresholds, np.array([each[name] for each in shares], float), label=name)
        cuts.axvline(best, color="grey", linestyle="--", label="suggested")
        cuts.set(xlabel="threshold", xlim=(0, 1))
        cuts.legend()
        return as_png(figure)
