"""A PyTorch network with the graph of one of ours, for the variants that no peer has."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn import functional

Config = Mapping[str, Any]


class Twin(nn.Module):
    """Built from a model's `get_config()`. It takes normalised NCHW images, and gives logits."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.weighted = nn.ModuleDict()
        self._first = config["layers"][1]["name"]  # the normalisation
        self._steps: list[tuple[str, Callable[..., Any], list[str]]] = []
        for layer in config["layers"][2:-1]:
            given = layer["inbound_nodes"][0]["args"][0]
            inputs = [each["config"] for each in ([given] if isinstance(given, dict) else given)]
            step = _like(layer["class_name"], layer["config"], inputs[0]["shape"][-1])
            if isinstance(step, nn.Module):
                self.weighted[layer["name"]] = step
            self._steps.append((layer["name"], step, [x["keras_history"][0] for x in inputs]))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        maps = {self._first: images}
        for name, step, inputs in self._steps:
            maps[name] = step(*[maps[each] for each in inputs])
        return maps[name]


def _like(kind: str, config: Config, channels: int) -> Callable[..., Any]:
    match kind:
        case "Conv2D" | "DepthwiseConv2D":
            groups, filters = config.get("groups", channels), config.get("filters", channels)
            size, strides = config["kernel_size"][0], config["strides"][0]
            # Strided, this pads the other side from TensorFlow, for the same work.
            border = size // 2 if config["padding"] == "same" else 0
            return nn.Conv2d(
                channels, filters, size, strides, border, groups=groups, bias=config["use_bias"]
            )
        case "BatchNormalization":
            return nn.BatchNorm2d(channels, config["epsilon"], 1 - config["momentum"])
        case "Dense":
            return nn.Linear(channels, config["units"])
        case "Dropout":
            return nn.Dropout(config["rate"])
        case "ReLU":
            return functional.relu6 if config["max_value"] else functional.relu
        case "MaxPooling2D" | "AveragePooling2D":
            pool = functional.max_pool2d if kind == "MaxPooling2D" else functional.avg_pool2d
            return partial(pool, kernel_size=config["pool_size"], stride=config["strides"])
        case "ZeroPadding2D":
            rows, columns = config["padding"]
            pads_channels = config["data_format"] == "channels_first"
            border = (0, 0, 0, 0, *columns) if pads_channels else (*columns, *rows)
            return partial(functional.pad, pad=border)
    return {
        "Add": torch.add,
        "Concatenate": lambda *maps: torch.cat(maps, 1),
        "GlobalAveragePooling2D": lambda x: x.mean((2, 3)),
        "Identity": lambda x: x,
    }[kind]
