"""Diagrams of each family's block, as Graphviz sources, read from the built network."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import keras
from keras import layers

import keras_cnnfam as cf
from keras_cnnfam.graph.tracing import Step, Value, trace

# A model, arguments that keep it quick to build, and the names of the layers to draw.
BLOCKS: dict[str, tuple[str, dict[str, Any], str]] = {
    "resnet": ("resnet50", {}, "stage1_block2_"),
    "resnet_v2": ("resnet50v2", {}, "stage1_block2_"),
    "resnext": ("resnext50_32x4d", {}, "stage1_block2_"),
    "senet": ("seresnet50", {}, "stage1_block2_"),
    "densenet": ("densenet_bc_40_12", {"depth": 16}, "block1_layer[12]_"),
    "squeezenet": ("squeezenet_simple_bypass", {}, "fire3_"),
    "mobilenet": ("mobilenet", {}, "block3_"),
    "lenet": ("lenet5_simplified", {}, "(?!normalization)"),
    "alexnet": (
        "alexnet",
        {"include_top": False, "input_shape": (227, 227, 3)},
        "conv[345]|C4|pool5",
    ),
    "vgg": ("vgg16", {"include_top": False, "input_shape": (224, 224, 3)}, "block3_|C2"),
    "allcnn": ("allcnn", {}, "block1_|C0"),
    "inception": ("googlenet", {}, "inception3a_"),
    "nasnet": ("nasnet_cifar", {"cells": 3, "drop_path": 0.0}, "cell3_"),
    "wide_resnet": ("wide_resnet16_4", {}, "stage1_block2_"),
    "xception": ("xception", {}, "block6_"),
    "mobilenet_v2": ("mobilenetv2_100", {}, "block_4_"),
    "efficientnet": ("efficientnet_b0", {}, "block3b_"),
    "convnext": ("convnext_atto", {"drop_path": 0.1}, "convnext_atto_stage_0_block_1_"),
}
_UNSEEN = (layers.Identity, layers.ZeroPadding2D, layers.Dropout, layers.Rescaling)
_RESHAPING = (layers.Flatten, layers.Reshape)
# These share a box with the layer beside them.
_SMALL = (layers.BatchNormalization, layers.ReLU, layers.Activation)
_WEIGHTED = (layers.Conv2D, layers.DepthwiseConv2D, layers.Dense)
_WORDS = {"batch normalization": "BN", "activation": "", "einsum dense": "scale"}
_STYLE = """\
digraph {
  graph [bgcolor=white, ranksep=0.25, nodesep=0.2, pad=0.1]
  node [shape=box, style="rounded,filled", fontname=Helvetica, fontsize=11, height=0.3]
  node [color=gray55]
  edge [color=gray40, arrowsize=0.6]"""


@dataclass(eq=False)
class _Box:
    layers: list[keras.Layer] = field(default_factory=list)
    sources: list["_Box"] = field(default_factory=list)
    shape: tuple[int | None, ...] = ()  # for the block's input and output


def dot_source(name: str) -> str:
    model, arguments, pattern = BLOCKS[name]
    steps = trace(cf.create_model(model, **arguments)).steps
    boxes = _boxes([x for x in steps if re.match(pattern, getattr(x.operation, "name", ""))])
    lines = [_STYLE]
    for number, box in enumerate(boxes):
        lines.append(f"  {number} [{_look(box)}]")
        lines += [f"  {boxes.index(source)} -> {number}" for source in box.sources]
    return "\n".join([*lines, "}\n"])


def _boxes(steps: list[Step]) -> list[_Box]:
    readers = Counter(value for step in steps for value in step.inputs())
    made_in: dict[Value, _Box] = {}
    for step in steps:
        layer, first = step.operation, step.inputs()[0]
        sources = [made_in.setdefault(x, _Box(shape=x.shape)) for x in step.inputs()]
        box = sources[0]
        is_free = bool(box.layers) and len(sources) == readers[first] == 1
        is_beside = isinstance(layer, _SMALL) or all(isinstance(x, _SMALL) for x in box.layers)
        if isinstance(layer, _UNSEEN + _RESHAPING):
            readers[step.output] *= readers[first]  # it stands for the same tensor
        elif is_free and is_beside:
            box.layers.append(layer)
        else:
            box = _Box([layer], sources)
        made_in[step.output] = box
    last = steps[-1].output
    return [*dict.fromkeys(made_in.values()), _Box(sources=[made_in[last]], shape=last.shape)]


def _look(box: _Box) -> str:
    if not box.layers:
        return f'label="{" x ".join(map(str, box.shape[1:]))}", shape=plaintext, style=""'
    colour = "#dbe9f6" if any(isinstance(x, _WEIGHTED) for x in box.layers) else "#fdebcf"
    label = "\\n".join(_lines(box.layers))
    return f'label="{label}", fillcolor="{colour}"'


def _lines(inside: list[keras.Layer]) -> list[str]:
    """Return a box's text, in which neighbouring small layers share a line."""
    runs = groupby(inside, lambda layer: isinstance(layer, _SMALL))
    return [", ".join(map(_describe, run)) for _, run in runs]


def _describe(layer: keras.Layer) -> str:
    config, kind = layer.get_config(), type(layer).__name__
    window = config.get("kernel_size") or config.get("pool_size")
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", kind.removesuffix("2D")).lower()
    words = _WORDS.get(words, words)
    if kind == "ReLU":
        return f"ReLU{config['max_value'] or 0:g}".removesuffix("0")
    details = [
        f"{window[0]}x{window[1]} {words}" if window else words,
        config.get("filters") or config.get("units"),
        config.get("groups", 1) > 1 and f"{config['groups']} groups",
        window and config["strides"][0] > 1 and f"stride {config['strides'][0]}",
        config.get("activation", "linear") != "linear" and config["activation"],
    ]
    text = ", ".join(map(str, filter(None, details)))
    return text.replace("relu", "ReLU").replace("silu", "swish")
