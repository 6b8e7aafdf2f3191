"""Faster R-CNN: Ren, He, Girshick and Sun, "Towards Real-Time Object Detection" (2015)."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import keras
from keras import KerasTensor, initializers, layers

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.applications.backbones import Backbone
from keras_cnnfam.applications.detection.options import FasterRCNNOptions
from keras_cnnfam.applications.detection.pyramid import pyramid, shapes_by_map
from keras_cnnfam.applications.heads import hidden_dense
from keras_cnnfam.layers.backends import require_tensorflow
from keras_cnnfam.layers.detection.anchors import Anchors
from keras_cnnfam.layers.detection.detector import REGION_HEAD
from keras_cnnfam.layers.detection.maps import PadToMultiple
from keras_cnnfam.layers.detection.suppression import Selection
from keras_cnnfam.layers.detection.two_stages import Proposals, RegionDetections, RegionPooling
from keras_cnnfam.layers.parts import Parts, chain, small_normal

_PADDED_TO = 32
_ORIGINAL = {
    **{"anchor_sizes": (128, 256, 512), "anchor_ratios": (2, 1, 1 / 2), "head": "stage"},
    **{"proposals": 300, "training_proposals": 2000, "regions_sampled": 128},
    **{"region_pooling": "max", "region_size": 14, "head_width": 1024},
    **{"score_floor": 0.05, "nms_iou": 0.3, "max_detections": 100},
}
_ON_VGG = {"head": "dense", "region_size": 7, "head_width": 4096}
# The TensorFlow Object Detection API's.
_ON_SLIM = {
    **{"anchor_sizes": (64, 128, 256, 512), "training_proposals": 300, "regions_sampled": 64},
    **{"region_pooling": "crop", "region_size": 7},
    **{"score_floor": 0.0, "nms_iou": 0.6, "max_detections": 300},
}
# torchvision's.
_ON_PYRAMID = {
    **{"anchor_sizes": None, "proposals": 1000, "regions_sampled": 512, "nms_iou": 0.5},
    **{"region_pooling": "align", "region_size": 7, "head": "dense"},
}


def wire_faster_rcnn(
    images: KerasTensor, backbone: Backbone, class_names: Sequence[str], options: FasterRCNNOptions
) -> Any:
    require_tensorflow("Faster R-CNN, unlike SSD,")
    by_family = _ON_SLIM if backbone.is_slim else _ON_VGG if backbone.family == "vgg" else {}
    usual: Any = _ON_PYRAMID if options.pyramid else by_family
    given, is_original = (
        options.or_else(**_ORIGINAL | usual),
        not (options.pyramid or backbone.is_slim),
    )
    if given.pyramid and (given.region_pooling != "align" or given.head == "stage"):
        raise UsageError("A pyramid needs region_pooling='align', and the head 'dense' or 'conv'.")
    parts = Parts("rcnn_", initializers.HeUniform, batch_norm=False)
    levels, scanned, anchors = (_with_pyramid if given.pyramid else _with_one_map)(
        images, backbone, given, parts
    )
    per_map = 1 if given.pyramid else 20
    settings = {
        "anchors": asdict(anchors),
        "least_side": 16.0 if is_original else 1e-3,
        "ignores_border": is_original,
        "in_training": [min(per_map, 6) * given.training_proposals, given.training_proposals],
        "in_testing": [per_map * given.proposals, given.proposals],
    }
    scanners = _scan(scanned, len(anchors.shapes[0]), given, parts)
    regions = Proposals(settings, name="proposals")([images, *scanners])

    strides = [2**level for level in levels]
    settings = {"method": given.region_pooling, "size": given.region_size, "strides": strides}
    pooled = RegionPooling(settings, name="region_pooling")([images, regions, *levels.values()])
    head = _region_head(keras.Input(pooled.shape[1:]), backbone, len(class_names), given, parts)
    limits = (given.score_floor, given.nms_iou, given.max_detections, 2 * given.proposals)
    settings = {
        "class_names": list(class_names),
        "selection": asdict(Selection(*limits)),
        "regions_sampled": given.regions_sampled,
        "knee": 1 / 9 if given.pyramid else 1.0,
        "box_weight": 1.0 if given.pyramid or is_original else 2.0,
    }
    return RegionDetections(settings, name="detections")([images, regions, *head(pooled)])


def _with_one_map(images: KerasTensor, backbone: Backbone, given: Any, parts: Parts) -> Any:
    """Return the maps that regions are pooled from by level, those that propose, and anchors."""
    level, features = list(backbone.wire(images).items())[-2]
    shapes = shapes_by_map(given.anchor_sizes, given.anchor_ratios, 1)
    return {level: features}, [features], Anchors(shapes, [2**level])


def _with_pyramid(images: KerasTensor, backbone: Backbone, given: Any, parts: Parts) -> Any:
    pad = PadToMultiple({"multiple": _PADDED_TO, "fill": backbone.mean()}, name="rcnn_pad")
    levels = backbone.wire(pad(images))
    finest = max(min(levels), max(levels) - 3) if given.finest_level is None else given.finest_level
    own = replace(parts, initializer=initializers.LecunUniform, batch_norm=given.head == "conv")
    levels = pyramid(levels, finest, given.pyramid, own)
    maps = [*levels.values(), chain(parts.subsample("pyramid_extra", 2), levels[max(levels)])]
    sizes = given.anchor_sizes or [8 * 2 ** (finest + n) for n in range(len(maps))]
    shapes = [
        [
            (2.0 * max(1, round(width / 2)), 2.0 * max(1, round(height / 2)))
            for width, height in cell
        ]
        for cell in shapes_by_map(sizes, given.anchor_ratios, len(maps))
    ]
    return levels, maps, Anchors(shapes, padded_to=_PADDED_TO)


def _scan(maps: list[KerasTensor], anchors: int, given: Any, parts: Parts) -> list[KerasTensor]:
    """Return each map's objectness, then each map's offsets. All maps share the layers."""
    own, width = replace(parts, initializer=small_normal), given.pyramid or 512
    depth = 2 if given.head == "conv" else 1
    trunk = [x for n in range(depth) for x in own.conv_bn_act(f"proposals{n + 1}", width, 3)]
    objectness = own.conv("objectness", anchors * (1 if given.pyramid else 2), 1)
    offsets = own.conv("proposal_boxes", 4 * anchors, 1)
    hidden = [chain(trunk, x) for x in maps]
    return [chain(last, x) for last in (objectness, offsets) for x in hidden]


def _region_head(
    pooled: KerasTensor, backbone: Backbone, classes: int, given: Any, parts: Parts
) -> keras.Model:
    flatten = parts.spatial(layers.Flatten, "flatten")
    if given.head == "stage" and (x := backbone.last_stage(pooled)) is not None:
        x = parts.spatial(layers.GlobalAveragePooling2D, "avg_pool")(x)
    elif given.head == "conv":
        own = replace(parts, batch_norm=True)
        convs = [x for n in range(4) for x in own.conv_bn_act(f"head{n + 1}", pooled.shape[-1], 3)]
        x = chain([*convs, flatten, *hidden_dense("fc6", given.head_width, 0.0, parts)], pooled)
    else:
        rate = 0.5 if backbone.family == "vgg" and not given.pyramid else 0.0
        dense = [hidden_dense(name, given.head_width, rate, parts) for name in ("fc6", "fc7")]
        x = chain([flatten, *dense[0], *dense[1]], pooled)
        for (layer, *_), name in zip(dense, ("fc1", "fc2"), strict=True):
            if name in backbone.layers and backbone.layers[name].kernel.shape == layer.kernel.shape:
                layer.set_weights(backbone.layers[name].get_weights())
    logits = parts.dense("classes", classes + 1, kernel_initializer=small_normal())
    start = initializers.RandomNormal(stddev=0.001)
    offsets = parts.dense("boxes", 4 * (classes + 1), kernel_initializer=start)
    return keras.Model(pooled, [logits(x), offsets(x)], name=REGION_HEAD)
