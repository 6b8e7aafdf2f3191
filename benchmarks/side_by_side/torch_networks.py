"""PyTorch's twin of each network that is timed."""

from typing import Any

_TIMM_NAMES = {"mobilenet": "mobilenetv1_100"}


def best_device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def torch_network(name: str) -> Any:
    import timm
    import torchvision

    if name == "squeezenet":
        return torchvision.models.squeezenet1_0()
    if name == "resnet20":
        return _resnet20()
    if name == "efficientnet_b0":  # with the regularisation that ours and Keras's have
        return timm.create_model(name, drop_rate=0.2, drop_path_rate=0.2)
    network = timm.create_model(_TIMM_NAMES.get(name, name))
    if name == "resnet50":
        # As in ours and Keras's. Striding the 3x3, as timm does, is 6% more work.
        for stage in (network.layer2, network.layer3, network.layer4):
            stage[0].conv1.stride, stage[0].conv2.stride = (2, 2), (1, 1)
    return network


def _resnet20() -> Any:
    """Neither peer has it. These are timm's units, with the paper's shortcut A."""
    from timm.models.resnet import BasicBlock
    from torch import nn

    layers = [nn.Conv2d(3, 16, 3, padding=1, bias=False), nn.BatchNorm2d(16), nn.ReLU(True)]
    width = 16
    for wanted in (16, 16, 16, 32, 32, 32, 64, 64, 64):
        pad = nn.ConstantPad3d((0, 0, 0, 0, width // 2, width // 2), 0)
        shortcut = nn.Sequential(nn.MaxPool2d(1, 2), pad) if wanted > width else None
        layers.append(BasicBlock(width, wanted, wanted // width, shortcut))
        width = wanted
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 10))
