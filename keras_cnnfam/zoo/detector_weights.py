"""The public COCO checkpoints of detectors that we can load. This module imports no Keras."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.zoo.catalogue import read_table
from keras_cnnfam.zoo.variants import DETECTORS, Variant

COCO_SCALES = (0.07, 0.15, 0.33, 0.51, 0.69, 0.87, 1.05)  # of SSD300's anchors
_TORCHVISION = "https://download.pytorch.org/models/"
_MOBILENET = (
    "https://raw.githubusercontent.com/tensorflow/tflite-support/dd3362e/tensorflow_lite_support/"
    "cc/test/testdata/task/vision/coco_ssd_mobilenet_v1_1.0_quant_2018_06_29.tflite"
)


@dataclass(frozen=True)
class DetectorRecord:
    """One checkpoint. `published_ap` is its publisher's, in percent, and never our measurement."""

    model: str
    location: str
    checksum: str
    published_ap: float
    peer: str = ""  # torchvision's name for it
    backbone_peer: str = "torchvision/resnet50"
    licence: str = "none stated"
    mean: Any = None
    std: Any = None
    bn_epsilon: float = 1e-5
    interpolation: str = "aliased"
    is_published: bool = True  # and not the user's own arrays of the same network

    @property
    def name(self) -> str:
        return f"{self.model}.coco"

    @property
    def filename(self) -> str:
        return self.location.rpartition("/")[2]

    @property
    def variant(self) -> Variant:
        return DETECTORS[self.model]

    def options(self, input_shape: Sequence[Any] | None) -> dict[str, Any]:
        """Return the constructor's options that the weights were trained with."""
        options = {key: x for key, x in self.variant.arguments.items() if key != "backbone"}
        if self.peer == "ssd300_vgg16":
            side = math.sqrt(math.prod((input_shape or (300, 300))[:2]))
            options["anchor_sizes"] = [side * scale for scale in COCO_SCALES]
        return options


def _torchvision(model: str, peer: str, digest: str, ap: float, **more: Any) -> DetectorRecord:
    location = f"{_TORCHVISION}{peer}_coco-{digest}.pth"
    return DetectorRecord(model, location, f"sha256:{digest}", ap, peer, **more)


_RECORDS = (
    DetectorRecord(
        "ssd_mobilenet_075",
        _MOBILENET,
        "sha256:61d598093ed03ed41aa47c3a39a28ac01e960d6a810a5419b9a5016a1e9c469b",
        18.2,
        licence="apache-2.0",
        mean=128,
        std=128,
        interpolation="bilinear",
    ),
    _torchvision(
        *("ssd300_vgg16", "ssd300_vgg16", "b556d3b4", 25.1),
        backbone_peer="torchvision/vgg16",
        mean=[255 * share for share in (0.48235, 0.45882, 0.40784)],
        std=1,
    ),
    _torchvision(
        "faster_rcnn_resnet50_fpn", "fasterrcnn_resnet50_fpn", "258fb6c6", 37.0, bn_epsilon=0.0
    ),
    _torchvision("faster_rcnn_resnet50_fpn_v2", "fasterrcnn_resnet50_fpn_v2", "dd69338a", 46.7),
)
DETECTOR_RECORDS = {record.name: record for record in _RECORDS}


def coco_classes() -> dict[int, str]:
    """Return COCO's 80 names by id. The ids run from 1 to 90."""
    return {int(row["id"]): row["name"] for row in read_table("coco_classes.tsv")}


def choose_detector_record(
    constructor: str, backbone: Any, weights: Any, options: Mapping[str, Any]
) -> tuple[DetectorRecord, Path | None] | None:
    """Return the checkpoint that `weights` means, and its file if that is a path.

    None means that `weights` is not a whole detector's.
    """
    if not isinstance(weights, str | os.PathLike):
        return None
    family = [each for each in _RECORDS if each.variant.constructor == constructor]
    text, path = str(weights).strip().lower(), Path(weights).expanduser()

    def fits(record: DetectorRecord) -> bool:
        own = record.variant.arguments
        is_same = (options.get("head") == "conv") == (own.get("head") == "conv")
        is_same &= bool(options["pyramid"]) == bool(own.get("pyramid"))
        return is_same and backbone in (own["backbone"], own["backbone"].removesuffix("_v1_5"))

    for record in family:
        if text == record.name or (text == "coco" and fits(record)):
            return record, None
        if path.name == record.filename and path.is_file():
            return record, path
        if fits(record) and (path / record.filename).is_file():
            return record, path / record.filename
    if text == "coco" or text.endswith((".coco", ".tflite")):
        raise UsageError(
            f"This {constructor} has no weights {str(weights)!r}. There are, for create_model: "
            f"{', '.join(DETECTOR_RECORDS)}. A file must keep its published name."
        )
    return None
