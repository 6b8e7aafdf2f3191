"""A published detector's arrays, under our layers' names and in our layout."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from keras_cnnfam.layers.parts import SLIM_BN_EPSILON, TORCH_BN_EPSILON
from keras_cnnfam.zoo.arrays import Arrays, tidy
from keras_cnnfam.zoo.detector_weights import DetectorRecord, coco_classes
from keras_cnnfam.zoo.peers import PEERS
from keras_cnnfam.zoo.porting import MismatchError
from keras_cnnfam.zoo.torch_files import read_torch_file

_COCO_IDS = 90
_ROLES = ("weight", "bias", "running_mean", "running_var")  # in the order of Keras's weights
_KINDS = ("conv", "bn")

# From torchvision's modules to our layers. Older files lack the last number of some names.
_TORCH_LAYERS: dict[str, Any] = {
    r"backbone": lambda: "ssd_l2_norm",
    r"backbone\.extra\.0\.7\.([13])": lambda n: f"ssd_fc{6 + n // 2}_conv",
    r"backbone\.extra\.([1-4])\.([02])": lambda n, m: f"ssd_extra{n}_{m // 2 + 1}_conv",
    r"head\.classification_head\.module_list\.(\d)": lambda n: f"ssd_classes{n}_conv",
    r"head\.regression_head\.module_list\.(\d)": lambda n: f"ssd_boxes{n}_conv",
    r"backbone\.fpn\.inner_blocks\.(\d)(?:\.([01]))?": (
        lambda n, m: f"rcnn_pyramid{n + 2}_lateral_{_KINDS[m]}"
    ),
    r"backbone\.fpn\.layer_blocks\.(\d)(?:\.([01]))?": (
        lambda n, m: f"rcnn_pyramid{n + 2}_{_KINDS[m]}"
    ),
    r"rpn\.head\.conv(?:\.(\d)\.0)?": lambda n: f"rcnn_proposals{n + 1}_conv",
    r"rpn\.head\.cls_logits": lambda: "rcnn_objectness_conv",
    r"rpn\.head\.bbox_pred": lambda: "rcnn_proposal_boxes_conv",
    r"roi_heads\.box_head\.([0-3])\.([01])": lambda n, m: f"rcnn_head{n + 1}_{_KINDS[m]}",
    r"roi_heads\.box_head\.(?:fc6|5)": lambda: "rcnn_fc6",
    r"roi_heads\.box_head\.fc7": lambda: "rcnn_fc7",
    r"roi_heads\.box_predictor\.cls_score": lambda: "rcnn_classes",
    r"roi_heads\.box_predictor\.bbox_pred": lambda: "rcnn_boxes",
}
_TORCH_BACKBONE = (
    (r"backbone\.(?:body\.|(?=features))(.*)", lambda rest: rest),
    (r"backbone\.extra\.0\.([135])(\..*)", lambda n, rest: f"features.{23 + int(n)}{rest}"),
)
_TFLITE_LAYERS: dict[str, Any] = {
    r".*/Conv2d_0": lambda: "stem",
    r".*/Conv2d_(\d+)_depthwise": lambda n: f"block{n}_depthwise",
    r".*/Conv2d_(\d+)_pointwise": lambda n: f"block{n}_pointwise",
    r".*/Conv2d_13_pointwise_(\d)_Conv2d_(\d)_\w+": lambda m, n: f"ssd_extra{n - 1}_{m}",
    r"BoxPredictor_(\d)/ClassPredictor": lambda n: f"ssd_classes{n}",
    r"BoxPredictor_(\d)/BoxEncodingPredictor": lambda n: f"ssd_boxes{n}",
}
_TFLITE_ARRAY = re.compile(r"(.*)/(weights_quant/FakeQuantWithMinMaxVars|\w+_bias)")


@dataclass(frozen=True)
class PortedDetector:
    """`layers` has each layer's weights. `backbone` has the arrays left for `import_weights`."""

    record: DetectorRecord
    class_names: list[str]
    layers: Mapping[str, list[np.ndarray]]
    backbone: Arrays = field(default_factory=dict)

    @property
    def holds_backbone(self) -> bool:
        return not self.backbone

    @property
    def is_folded(self) -> bool:
        return not self.record.peer


def read(record: DetectorRecord, path: Path) -> Arrays:
    if record.peer:
        return read_torch_file(path)
    from ai_edge_litert.interpreter import Interpreter

    file, arrays = Interpreter(model_content=path.read_bytes()), {}
    for tensor in file.get_tensor_details():
        if _TFLITE_ARRAY.fullmatch(tensor["name"]):
            step, zero = tensor["quantization"]
            arrays[tensor["name"]] = (file.get_tensor(tensor["index"]) - float(zero)) * step
    return arrays


def port(record: DetectorRecord, arrays: Mapping[str, Any]) -> PortedDetector:
    if not record.peer:
        return _from_tflite(record, arrays)
    backbone, modules = dict[str, np.ndarray](), defaultdict[str, Arrays](dict)
    for key, array in tidy(arrays, PEERS[record.backbone_peer]).items():
        module, _, role = key.rpartition(".")
        renamed = (
            name(*m.groups()) for rule, name in _TORCH_BACKBONE if (m := re.fullmatch(rule, key))
        )
        if own := next(renamed, None):
            backbone[own] = array
        else:
            modules[_layer_for(module, _TORCH_LAYERS, record)][role.removeprefix("scale_")] = array
    for key in [key for key in backbone if key.endswith("running_var")]:
        # Our fused BN has an epsilon of its own, so the scale makes up the difference.
        variance, scale = backbone[key].astype(np.float64), key.replace("running_var", "weight")
        backbone[scale] = backbone[scale] * np.sqrt(
            (variance + TORCH_BN_EPSILON) / (variance + record.bn_epsilon)
        )
    layers = {
        name: [_our_layout(name, found[role]) for role in _ROLES if role in found]
        for name, found in modules.items()
    }
    head, anchors = ("ssd_classes0_conv", 4) if "ssd_l2_norm" in layers else ("rcnn_classes", 1)
    if head not in layers or not backbone:
        raise MismatchError(f"These are not all of the arrays of {record.peer}.")
    count, names = len(layers[head][-1]) // anchors - 1, coco_classes()
    # A softmax needs the columns of COCO's ten unused ids too.
    named = [names.get(n, f"(unused {n})") for n in range(1, count + 1)]
    numerals = list(map(str, range(count)))
    return PortedDetector(record, named if count == _COCO_IDS else numerals, layers, backbone)


def _our_layout(layer: str, array: np.ndarray) -> np.ndarray:
    if layer == "rcnn_fc6" and array.ndim == 2:
        array = array.reshape(len(array), -1, 7, 7).transpose(0, 2, 3, 1).reshape(array.shape)
    return array.transpose(2, 3, 1, 0) if array.ndim == 4 else array.T


def _from_tflite(record: DetectorRecord, arrays: Mapping[str, np.ndarray]) -> PortedDetector:
    """Read the detector from a TFLite file.

    The file has BN folded in. Each bias goes into a BN that does nothing else.
    """
    kernels, biases = dict[str, np.ndarray](), dict[str, np.ndarray]()
    for key, array in arrays.items():
        module, role = _TFLITE_ARRAY.fullmatch(key).groups()  # type: ignore[union-attr]
        found = biases if role.endswith("bias") else kernels
        found[_layer_for(module, _TFLITE_LAYERS, record)] = array
    names, layers = coco_classes(), {}
    for name, stored in kernels.items():
        kernel, bias = stored.transpose(1, 2, 3, 0), biases[name]
        if name.startswith(("ssd_classes", "ssd_boxes")):
            # Its boxes have y first, and its classes the unused ids.
            order = [1, 0, 3, 2] if "boxes" in name else [0, *names]
            columns = np.arange(len(bias)).reshape(-1, max(order) + 1)[:, order].ravel()
            layers[f"{name}_conv"] = [kernel[..., columns], bias[columns]]
        else:
            ones = np.ones_like(bias)
            layers[f"{name}_conv"] = [kernel]
            layers[f"{name}_bn"] = [ones, bias, 0 * ones, ones - SLIM_BN_EPSILON]
    return PortedDetector(record, list(names.values()), layers)


def _layer_for(module: str, rules: Mapping[str, Any], record: DetectorRecord) -> str:
    for pattern, name in rules.items():
        if match := re.fullmatch(pattern, module):
            return name(*(int(number or 0) for number in match.groups()))
    raise MismatchError(f"These are not the arrays of {record.peer}. Extra: {module!r}.")
