"""SSD: Liu et al., "SSD: Single Shot MultiBox Detector" (2016), and its MobileNet form."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from keras import KerasTensor, initializers, layers

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.applications.backbones import Backbone
from keras_cnnfam.applications.detection.options import SSDOptions
from keras_cnnfam.applications.detection.pyramid import pyramid, shapes_by_map
from keras_cnnfam.layers.detection.anchors import Anchors, shapes_of
from keras_cnnfam.layers.detection.maps import ScaledL2Normalization
from keras_cnnfam.layers.detection.one_stage import AnchorDetections
from keras_cnnfam.layers.detection.suppression import Selection
from keras_cnnfam.layers.parts import SLIM_BN_EPSILON, Parts, chain, small_normal

Maps = list[KerasTensor]

_CANDIDATES_A_CLASS = 400
_RARE = -4.6  # the logit of 1%, at which a sigmoid's scores begin
_EXTRA_WIDTHS = (512, 256, 256, 128)
_SLIM_SCALES = (0.2, 0.35, 0.5, 0.65, 0.8, 0.95, 1.0)
# By the side that they were made for: each extra's width, kernel, stride and padding.
_VGG_EXTRAS = {
    300: ((512, 3, 2, 1), (256, 3, 2, 1), (256, 3, 1, 0), (256, 3, 1, 0)),
    512: ((512, 3, 2, 1), *((256, 3, 2, 1),) * 3, (256, 4, 1, 1)),
}
_VGG_STRIDES = {300: (8, 16, 32, 64, 100, 300), 512: (8, 16, 32, 64, 128, 256, 512)}
_VOC_SCALES = {
    300: (0.1, 0.2, 0.37, 0.54, 0.71, 0.88, 1.05),
    512: (0.07, 0.15, 0.3, 0.45, 0.6, 0.75, 0.9, 1.05),
}


def wire_ssd(
    images: KerasTensor, backbone: Backbone, class_names: Sequence[str], options: SSDOptions
) -> Any:
    if None in images.shape[1:]:
        raise UsageError(f"SSD needs a known image size; got {images.shape[1:]}.")
    if options.anchor_ratios and not options.pyramid:
        raise UsageError("Without a pyramid, SSD has its paper's anchor_ratios.")
    parts = Parts("ssd_", initializers.GlorotUniform, batch_norm=False)
    if options.pyramid:
        given = options.or_else(loss="focal", head_kernel=3, nms_iou=0.5, score_floor=0.02)
        maps, anchors = _on_pyramid(backbone.wire(images), given, parts)
    elif backbone.family == "vgg":
        given = options.or_else(loss="softmax", head_kernel=3, nms_iou=0.45, score_floor=0.01)
        given = given.or_else(max_detections=200)
        maps, anchors = _on_vgg(images, backbone, given, parts)
    else:
        given = options.or_else(loss="sigmoid", head_kernel=1, nms_iou=0.6, score_floor=1e-8)
        maps, anchors = _on_last_two_levels(images, backbone, given, parts)
    given = given.or_else(max_detections=100, focal_alpha=0.25)

    def predictors(name: str, width: int, bias: float = 0.0) -> Maps:
        own = replace(parts, initializer=small_normal, initial_bias=bias)
        convs = [
            own.conv(f"{name}{number}", width * len(shapes), given.head_kernel)
            for number, shapes in enumerate(anchors.shapes[: 1 if given.pyramid else None])
        ]
        return [chain(conv, x) for conv, x in zip(itertools.cycle(convs), maps, strict=False)]

    logits = predictors("classes", len(class_names) + 1, 0.0 if given.loss == "softmax" else _RARE)
    limits = (given.score_floor, given.nms_iou, given.max_detections)
    candidates = max(_CANDIDATES_A_CLASS, (10 if given.pyramid else 2) * given.max_detections)
    settings = {
        "class_names": list(class_names),
        "selection": asdict(Selection(*limits, candidates)),
        "anchors": asdict(anchors),
        "loss": given.loss,
        "focal_alpha": given.focal_alpha,
    }
    last = AnchorDetections(settings, name="detections")
    return last([images, *logits, *predictors("boxes", 4)])


def _on_vgg(
    images: KerasTensor, backbone: Backbone, options: SSDOptions, parts: Parts
) -> tuple[Maps, Anchors]:
    """Return SSD's feature maps and anchors on VGG.

    The first layers are VGG's own, but for two pools. Its dense layers become convolutions.
    """
    sides = images.shape[1:3]
    if min(sides) < 300:
        raise UsageError(f"SSD on VGG needs images of at least 300x300; got {sides}.")
    made_for, x = 512 if min(sides) >= 512 else 300, images
    for name, layer in list(backbone.layers.items())[1:]:
        if name == "block5_pool":
            break
        is_rounded_up = name == "block3_pool"
        x = (parts.spatial(layers.MaxPooling2D, name, 2, 2, "same") if is_rounded_up else layer)(x)
        if name == "C3":
            maps = [ScaledL2Normalization({"start": 20.0}, name="ssd_l2_norm")(x)]
    fc6 = parts.conv_bn_act("fc6", 1024, 3, dilation_rate=6)
    fc7 = parts.conv_bn_act("fc7", 1024, 1)
    pool = parts.spatial(layers.MaxPooling2D, "block5_pool", 3, 1, "same")
    maps.append(chain([pool, *fc6, *fc7], x))
    if "fc2" in backbone.layers:
        (first, bias1), (second, bias2) = (backbone.layers[n].get_weights() for n in ("fc1", "fc2"))
        fc6[0].set_weights([first.reshape(7, 7, 512, -1)[::3, ::3, :, ::4], bias1[::4]])
        fc7[0].set_weights([second[None, None, ::4, ::4], bias2[::4]])
    for number, (width, size, stride, border) in enumerate(_VGG_EXTRAS[made_for], 1):
        steps = [
            *parts.conv_bn_act(f"extra{number}_1", width // 2, 1),
            parts.spatial(layers.ZeroPadding2D, f"extra{number}_pad", border),
            *parts.conv_bn_act(f"extra{number}_2", width, size, stride, "valid"),
        ]
        maps.append(chain(steps, maps[-1]))

    sizes, shapes = _sizes(options, _VOC_SCALES[made_for], sides), []
    for number, (own, larger) in enumerate(itertools.pairwise(sizes)):
        ratios = (2, 1 / 2, 3, 1 / 3) if 0 < number < len(maps) - 2 else (2, 1 / 2)
        cell = shapes_of([own, math.sqrt(own * larger)], [1]) + shapes_of([own], ratios)
        shapes.append([(min(width, sides[1]), min(height, sides[0])) for width, height in cell])
    return maps, Anchors(shapes, _VGG_STRIDES[made_for] if {*sides} == {made_for} else None)


def _on_last_two_levels(
    images: KerasTensor, backbone: Backbone, options: SSDOptions, parts: Parts
) -> tuple[Maps, Anchors]:
    """Return SSD's maps and anchors as the Object Detection API lays them out for MobileNet."""
    maps = list(backbone.wire(images).values())[-2:]
    maps[0] = backbone.made["mixed4c_concat"] if backbone.family == "inception_v2" else maps[0]
    alpha = maps[1].shape[-1] / 1024 if backbone.family == "mobilenet" else 1
    own = replace(parts, activation="relu6", batch_norm=True, bn_epsilon=SLIM_BN_EPSILON)
    own.initializer = initializers.HeNormal
    for number, width in enumerate(_EXTRA_WIDTHS, 1):
        narrow, wide = (max(16, int(alpha * each)) for each in (width // 2, width))
        steps = own.conv_bn_act(f"extra{number}_1", narrow, 1)
        maps.append(
            chain(steps + own.conv_bn_act(f"extra{number}_2", wide, 3, 2, "same"), maps[-1])
        )

    sizes = _sizes(options, _SLIM_SCALES, images.shape[1:3])
    shapes = [
        shapes_of([size], (1, 2, 1 / 2, 3, 1 / 3)) + shapes_of([math.sqrt(size * larger)], [1])
        for size, larger in itertools.pairwise(sizes)
    ]
    shapes[0] = shapes_of([sizes[0] / 2], [1]) + shapes[0][1:3]
    return maps, Anchors(shapes)


def _on_pyramid(levels: dict[int, KerasTensor], options: Any, parts: Parts) -> tuple[Maps, Anchors]:
    """Return SSD's maps and anchors on a pyramid.

    As in RetinaNet, there is one more level, and layers that all levels share.
    """
    finest = (
        max(min(levels), max(levels) - 2) if options.finest_level is None else options.finest_level
    )
    maps = list(pyramid(levels, finest, options.pyramid, parts).values())
    maps.append(chain(parts.conv("pyramid_extra", options.pyramid, 3, 2), maps[-1]))
    own = replace(parts, initializer=initializers.HeNormal)
    tower = [x for n in (1, 2) for x in own.conv_bn_act(f"tower{n}", options.pyramid, 3)]
    sizes = options.anchor_sizes or [2 ** (finest + 2 + n / 2) for n in range(2 * len(maps))]
    shapes = shapes_by_map(sizes, options.anchor_ratios or (2, 1, 1 / 2), len(maps))
    return [chain(tower, x) for x in maps], Anchors(shapes)


def _sizes(options: SSDOptions, scales: Sequence[float], sides: Sequence[int]) -> Sequence[float]:
    sizes = options.anchor_sizes or [scale * math.sqrt(math.prod(sides)) for scale in scales]
    if len(sizes) != len(scales):
        raise UsageError(f"This SSD takes {len(scales)} anchor_sizes; got {len(sizes)}.")
    return sizes
