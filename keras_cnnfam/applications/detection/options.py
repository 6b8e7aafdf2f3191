"""The settings of the detectors. None takes the value of the backbone's published detector."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from keras_cnnfam._support.errors import UsageError, require_choice, require_int, require_number

_USUAL_PYRAMID_WIDTH = 256


@dataclass(kw_only=True)
class Options:
    """The options of every detector. None takes the published detector's value.

    Args:
        pyramid: Add a feature pyramid: True, or its width in channels.
        finest_level: The pyramid begins at the stride `2 ** finest_level`.
        anchor_sizes: In pixels, from small to large, shared evenly among the feature maps. An SSD
            without a pyramid takes one for each map, and one more.
        anchor_ratios: Width over height, for every size.
        score_floor: The least score of a detection. Keep it low, since AP needs the weak ones.
        nms_iou: Of two boxes of one class that overlap by more, the weaker is dropped.
        max_detections: The most to give for each image.
        bn_momentum: Momentum of every BN layer's moving statistics.
    """

    pyramid: bool | int = False
    finest_level: int | None = None
    anchor_sizes: Sequence[float] | None = None
    anchor_ratios: Sequence[float] | None = None
    score_floor: float | None = None
    nms_iou: float | None = None
    max_detections: int | None = None
    bn_momentum: float | None = None

    def __post_init__(self) -> None:
        self.pyramid = _USUAL_PYRAMID_WIDTH if self.pyramid is True else self.pyramid or 0
        require_int("pyramid", self.pyramid, minimum=0)
        if self.finest_level is not None and not self.pyramid:
            raise UsageError("finest_level needs pyramid=True.")
        for name, value in self._given().items():
            if name in ("anchor_sizes", "anchor_ratios"):
                if not isinstance(value, list | tuple) or not 0 < len(value) <= 100:
                    raise UsageError(f"{name} must be a list of 1 to 100 numbers; got {value!r}.")
                for each in value:
                    require_number(f"Each of {name}", each, above=0)
            elif name in ("score_floor", "nms_iou", "bn_momentum", "focal_alpha", "dropout"):
                require_number(name, value, at_least=0, below=1)
            elif name in _CHOICES:
                require_choice(name, value, _CHOICES[name])
            elif name != "pyramid":
                require_int(name, value, minimum=0 if name == "finest_level" else 1)

    def or_else(self, **usual: Any) -> Any:
        """Return these options, with `usual` in place of each None."""
        return replace(self, **usual | self._given())

    def _given(self) -> dict[str, Any]:
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: value for name, value in values.items() if value is not None}


@dataclass(kw_only=True)
class AnchorFreeOptions(Options):
    """A one-stage detector without anchors, which `finetune` trains. It exports to every format.

    It has FCOS's points, TOOD's task-aligned matching and a light head, so it is no one paper's
    network. The BN of a backbone that is given by name and with weights stays frozen.

    Args:
        head_depth: The 3x3 convolutions before the scores, and likewise before the boxes.
        dropout: The share of the backbone's channels that the head goes without, in training.
    """

    pyramid: bool | int = 64
    head_depth: int | None = None
    dropout: float = 0.0


@dataclass(kw_only=True)
class SSDOptions(Options):
    """SSD, the single-shot detector (Liu et al. 2016). It exports to every format.

    An option that is None takes the published detector's value.

    Args:
        loss: "softmax" or "sigmoid", on the three hardest negatives for each positive; or "focal".
        focal_alpha: For "focal": the weight of the positives.
        head_kernel: The side of the convolutions that predict.
    """

    loss: str | None = None
    focal_alpha: float | None = None
    head_kernel: int | None = None


@dataclass(kw_only=True)
class FasterRCNNOptions(Options):
    """Faster R-CNN, the two-stage detector (Ren et al. 2015). It needs the TensorFlow backend.

    An option that is None takes the published detector's value.

    Args:
        proposals: Regions that the second stage reads in each test image.
        training_proposals: Regions proposed in each training image.
        regions_sampled: How many of those it learns from.
        region_pooling: "max" (Fast R-CNN's), "crop" (bilinear, then a max pool) or "align".
        region_size: The side of a region's pooled features.
        head: What reads them: the backbone's last "stage", two "dense" layers, or "conv": the four
            convolutions and the BN of torchvision's v2.
        head_width: Units in each dense layer.
    """

    proposals: int | None = None
    training_proposals: int | None = None
    regions_sampled: int | None = None
    region_pooling: str | None = None
    region_size: int | None = None
    head: str | None = None
    head_width: int | None = None


_CHOICES = {
    "loss": ("softmax", "sigmoid", "focal"),
    "region_pooling": ("max", "crop", "align"),
    "head": ("stage", "dense", "conv"),
}
