"""`import_weights`, for classifiers and detectors."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import keras
from numpy.typing import ArrayLike

from keras_cnnfam.applications.detection.pretrained import import_detector
from keras_cnnfam.applications.from_peers import as_mapping, folded, import_classifier
from keras_cnnfam.layers.parts import TORCH_BN_EPSILON
from keras_cnnfam.zoo.detector_weights import DETECTOR_RECORDS
from keras_cnnfam.zoo.peers import PEERS


def import_weights(
    name: str,
    state_dict: Any,
    input_shape: Sequence[int | None] | None = None,
    *,
    mean: ArrayLike | None = None,
    std: ArrayLike | None = None,
    **arguments: Any,
) -> keras.Model:
    """Build our model from the weights of a torchvision, timm or keras.applications network.

    Arrays are matched by name. A missing, extra or misshapen one is named in the error. The number
    of classes is that of the arrays.

    Args:
        name: Such as "torchvision/resnet50", "timm/seresnet50" or "keras/InceptionV3". A timm name
            may have a tag from the catalogue, which brings that checkpoint's preprocessing. Or one
            of torchvision's detectors: "torchvision/ssd300_vgg16",
            "torchvision/fasterrcnn_resnet50_fpn", or that with "_v2".
        state_dict: Arrays or tensors by name; the library's model itself; or a file: safetensors,
            from `torch.save` (read without running code), or Keras weights.
        input_shape: (height, width, channels); by default the library's.
        mean: The mean that the weights were trained with, in 0..255, if not the library's.
        std: Their standard deviation, if not the library's.
        **arguments: For our constructor, such as `include_top` or `classifier_activation`.

    Returns:
        A model with that library's strides, padding and normalisation. It takes pixels in 0..255.

    Example:
        theirs = keras.applications.MobileNet(alpha=0.25, weights=None)
        model = cf.import_weights("keras/MobileNet", theirs)
    """
    detectors = {folded(f"torchvision/{x.peer}"): x for x in DETECTOR_RECORDS.values() if x.peer}
    if (record := detectors.get(folded(str(name)))) is None:
        return import_classifier(name, state_dict, input_shape, mean, std, **arguments)
    if not (isinstance(state_dict, str | os.PathLike) and Path(state_dict).name == record.filename):
        # Arrays do not tell BN's epsilon, but torchvision's model does.
        norm = getattr(getattr(getattr(state_dict, "backbone", None), "body", None), "bn1", None)
        record = replace(
            record, is_published=False, bn_epsilon=getattr(norm, "eps", TORCH_BN_EPSILON)
        )
    given: Any = {key: value for key, value in (("mean", mean), ("std", std)) if value is not None}
    arrays = as_mapping(state_dict, PEERS[record.backbone_peer])
    return import_detector(replace(record, **given), arrays, input_shape=input_shape, **arguments)
