"""A detector without anchors: FCOS's points (Tian et al. 2019) on a light pyramid."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from keras import KerasTensor, initializers, layers

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.applications.backbones import Backbone
from keras_cnnfam.applications.detection.options import AnchorFreeOptions
from keras_cnnfam.applications.detection.pyramid import pyramid
from keras_cnnfam.layers.detection.aligned import PointDetections
from keras_cnnfam.layers.detection.suppression import Selection
from keras_cnnfam.layers.parts import Parts, chain, small_normal

_CANDIDATES_A_DETECTION = 5
_RARE = -4.6  # the logit of 1%, at which the scores begin


def wire_anchor_free(
    images: KerasTensor, backbone: Backbone, class_names: Sequence[str], options: AnchorFreeOptions
) -> Any:
    if None in images.shape[1:]:
        raise UsageError(f"AnchorFree needs a known image size; got {images.shape[1:]}.")
    if not options.pyramid or options.anchor_sizes or options.anchor_ratios:
        raise UsageError("AnchorFree always has a pyramid, and never has anchors.")
    given = options.or_else(nms_iou=0.5, score_floor=0.02, max_detections=100, head_depth=2)
    parts, levels = Parts("head_", initializers.HeNormal), backbone.wire(images)
    finest = max(min(levels), max(levels) - 2) if given.finest_level is None else given.finest_level

    def adapter(name: str) -> list[layers.Layer]:
        """Backbones differ a thousandfold in the size of their maps, and so do some channels."""
        if not given.dropout:
            return parts.bn(name)
        return [*parts.bn(name), parts.make(layers.SpatialDropout2D, f"{name}_drop", given.dropout)]

    levels = {
        level: chain(adapter(f"level{level}"), x) if level >= finest else x
        for level, x in levels.items()
    }
    maps = pyramid(levels, finest, given.pyramid, parts)
    maps = {level: parts.act(f"pyramid{level}")(x) for level, x in maps.items()}

    def branch(name: str, width: int, bias: float = 0.0) -> list[KerasTensor]:
        """All levels share the convolutions, and each has its own BN."""
        hidden = maps
        for number in range(1, given.head_depth + 1):
            conv = parts.conv(f"{name}{number}", given.pyramid, 3)
            hidden = {
                level: chain([*conv, *parts.bn_act(f"{name}{number}_level{level}")], x)
                for level, x in hidden.items()
            }
        last = replace(parts, initializer=small_normal, initial_bias=bias)
        predictor = last.conv(name, width, 1, use_bias=True)
        return [chain(predictor, x) for x in hidden.values()]

    limits = (given.score_floor, given.nms_iou, given.max_detections)
    selection = Selection(*limits, _CANDIDATES_A_DETECTION * given.max_detections)
    settings = {"class_names": list(class_names), "selection": asdict(selection)}
    last = PointDetections(settings, name="detections")
    return last([images, *branch("classes", len(class_names), _RARE), *branch("boxes", 4)])
