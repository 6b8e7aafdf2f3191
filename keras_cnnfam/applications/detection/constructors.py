"""`AnchorFree`, `SSD` and `FasterRCNN`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import keras

from keras_cnnfam._support.errors import UnknownArgumentError, UsageError, describe_unknown
from keras_cnnfam._support.files import PathLike
from keras_cnnfam.applications.backbones import checked_shape, names_of
from keras_cnnfam.applications.by_name import create_model
from keras_cnnfam.applications.detection.assembler import assemble_detector
from keras_cnnfam.applications.detection.options import AnchorFreeOptions, Options
from keras_cnnfam.applications.detection.pretrained import OPTIONS, import_detector
from keras_cnnfam.applications.docstrings import joined_docstring
from keras_cnnfam.formats.weight_file import is_keras_file
from keras_cnnfam.layers.nesting import batch_norms
from keras_cnnfam.zoo import detector_arrays
from keras_cnnfam.zoo.detector_weights import DetectorRecord, choose_detector_record
from keras_cnnfam.zoo.fetching import damaged, fetch
from keras_cnnfam.zoo.variants import get_variant

_VOC_CLASSES = 20


def _constructor(kind: str, usual_backbone: str) -> Callable[..., keras.Model]:
    def construct(
        backbone: str | keras.Model = usual_backbone,
        classes: int | Sequence[str] | None = None,
        weights: PathLike | None = None,
        input_shape: Sequence[int | None] | None = None,
        name: str | None = None,
        *,
        backbone_args: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> keras.Model:
        """Build a detector.

        Args:
            backbone: A name from `list_models`, or a model built from ours, whose layers it shares.
            classes: How many kinds of object, or their names. They are numbered from 0, and
                background is never counted. By default 20, or COCO's with its weights.
            weights: None; "imagenet", or another checkpoint of the backbone; or "coco" for a whole
                detector from `cnnfam list detectors`.
            input_shape: (height, width, channels). By default AnchorFree takes 320x320, SSD
                300x300, and Faster R-CNN any size.
            name: The model's name.
            backbone_args: For a backbone's name: its constructor's own arguments.

        Returns:
            A Keras model that takes pixels in 0..255. It gives "boxes" as xmin, ymin, xmax, ymax in
            those pixels, "scores" and "classes": best first, and padded with the class -1. To train
            it, `compile` it with an optimiser alone, and `fit` it on images and a dict of "boxes"
            and "labels", padded with -1.
        """
        if unknown := options.keys() - own.keys():
            known = construct.__signature__.parameters  # type: ignore[attr-defined]
            raise UnknownArgumentError(describe_unknown(f"{kind} argument", min(unknown), known))
        settings, shape = OPTIONS[kind](**options), input_shape and checked_shape(input_shape)
        chosen = choose_detector_record(kind, backbone, weights, vars(settings))
        if backbone_args and (chosen or not isinstance(backbone, str)):
            raise UsageError(
                "backbone_args is for a backbone's name, without a detector's weights."
            )
        if chosen:
            return _from_file(*chosen, classes=classes, input_shape=shape, name=name, **options)
        names = names_of(_VOC_CLASSES if classes is None else classes)
        if is_keras_file(weights):
            raise UsageError(
                f"Open {weights} with `load`. A detector needs no more, and a classifier can be "
                "given as the backbone."
            )
        if isinstance(backbone, str):
            backbone = _create_backbone(backbone, weights, shape, settings, backbone_args or {})
            if weights and isinstance(settings, AnchorFreeOptions):
                for layer in batch_norms(backbone):
                    layer.trainable = False
        elif weights:
            raise UsageError("weights is for a backbone's name. Your own model brings its weights.")
        return assemble_detector(backbone, names, shape, settings, name)

    own = inspect.signature(OPTIONS[kind]).parameters
    *shared, _ = inspect.signature(construct).parameters.values()
    signature = inspect.Signature([*shared, *own.values()], return_annotation=keras.Model)
    construct.__signature__ = signature  # type: ignore[attr-defined]
    construct.__name__ = construct.__qualname__ = kind
    example = f'model = cf.applications.{kind}("resnet18", classes=["cat", "dog"])'
    construct.__doc__ = joined_docstring(
        OPTIONS[kind], [construct, Options, OPTIONS[kind]], example
    )
    return construct


AnchorFree = _constructor("AnchorFree", "convnext_tiny")
SSD, FasterRCNN = _constructor("SSD", "mobilenet"), _constructor("FasterRCNN", "resnet50")


def _create_backbone(
    name: str, weights: Any, shape: Any, options: Options, own: Mapping[str, Any]
) -> keras.Model:
    variant = get_variant(name.partition(".")[0])
    if variant.is_detector:
        raise UsageError(f"{name} is a detector. A backbone is a name from `cnnfam list`.")
    arguments = {**own, **({"weights": weights} if weights and "." not in name else {})}
    if variant.builder:  # which loads any weights itself
        return create_model(name, include_top=False, **own)
    channels = shape[2] if shape else 3
    # VGG's detectors start from its dense layers too.
    has_top = variant.constructor.startswith("VGG") and bool(weights) and not options.pyramid
    side = variant.input_size if has_top else None
    return create_model(name, include_top=has_top, input_shape=(side, side, channels), **arguments)


def _from_file(record: DetectorRecord, path: Path | None, **arguments: Any) -> keras.Model:
    path = fetch(record, path)
    try:
        arrays = detector_arrays.read(record, path)
    except (ValueError, OSError) as error:
        raise damaged(path, error) from error
    return import_detector(record, arrays, **arguments)
