"""What torchvision and timm call our layers."""

import re
import string
from collections.abc import Callable

from keras_cnnfam.zoo.naming.rules import BRANCH, DENSE_LAYER, Naming, Rule, rules

_TORCH_V3_BRANCHES = {
    "5": ("1x1", "5x5", "3x3dbl", "_pool"),
    "6a": ("3x3", "3x3dbl"),
    "6": ("1x1", "7x7", "7x7dbl", "_pool"),
    "7a": ("3x3", "7x7x3"),
    "7": ("1x1", "3x3", "3x3dbl", "_pool"),
}
_V3_STEM = {1: "1a_3x3", 2: "2a_3x3", 3: "2b_3x3", 5: "3b_1x1", 6: "4a_3x3"}


def _torch_resnet(*own: Rule, excitation: str = "se") -> Naming:
    unit = r"stage(\d)_block(\d+)_"
    return rules(
        *own,
        (unit + r"(\d)_(conv|bn)", lambda s, b, n, kind: f"layer{s}.{b - 1}.{kind}{n}"),
        (unit + r"shortcut_(.+)", lambda s, b, k: f"layer{s}.{b - 1}.downsample.{int(k == 'bn')}"),
        (unit + "se_reduce", lambda s, b: f"layer{s}.{b - 1}.{excitation}.fc1"),
        (unit + "se_expand", lambda s, b: f"layer{s}.{b - 1}.{excitation}.fc2"),
        (r"stem_(conv|bn)", "{}1"),
        ("stem3_bn", "bn1"),
        (r"stem(\d)_(conv|bn)", lambda n, kind: f"conv1.{3 * (n - 1) + (kind == 'bn')}"),
        ("logits", "fc"),
    )


def _timm_resnet_v2_unit(stage: int, block: int, part: int | str, kind: str) -> str:
    if part == "shortcut":
        layer = "downsample.conv"
    elif kind == "conv":
        layer = f"conv{part}"
    else:
        layer = f"norm{1 if part == 'preact' else int(part) + 1}"
    return f"stages.{stage - 1}.blocks.{block - 1}.{layer}"


def _torch_vgg(fc1: str, fc2: str, logits: str) -> Naming:
    def naming(names: list[str]) -> list[str]:
        # Its layers are numbered in one list, with the ReLUs and pools.
        convolutions = [name for name in names if re.fullmatch(r"block.+_conv", name)]
        step = 3 if "block1_1_bn" in names else 2
        peer = {"fc1": fc1, "fc2": fc2, "logits": logits}
        for index, name in enumerate(convolutions):
            position = step * index + int(name[len("block")]) - 1
            peer[name] = f"features.{position}"
            peer[name.replace("_conv", "_bn")] = f"features.{position + 1}"
        return [peer.get(name, name) for name in names]

    return naming


def _torchvision_squeezenet(*fires: int) -> Naming:
    return rules(
        ("conv1_conv", "features.0"),
        (r"fire(\d)_(.+)_conv", lambda number, part: f"features.{fires[number - 2]}.{part}"),
        ("conv10_conv", "classifier.1"),
    )


def _timm_mobilenet_block(number: int, part: str, kind: str) -> str:
    places = [(stage, i) for stage, count in enumerate((1, 2, 2, 6, 2)) for i in range(count)]
    layers = ("conv_dw", "conv_pw") if kind == "conv" else ("bn1", "bn2")
    return "blocks.{}.{}.{}".format(*places[number - 1], layers[part == "pointwise"])


def _torch_inception(branch_name: Callable[[str, int, str, bool], str], *others: Rule) -> Naming:
    """Return the naming of an Inception network in PyTorch.

    `branch_name(module, branch, step, is_alone)` names one convolution with its BN.
    """

    def naming(names: list[str]) -> list[str]:
        matches = {name: match for name in names if (match := BRANCH.fullmatch(name))}
        chained = {match.group(1, 2) for match in matches.values() if match[3] != "1"}
        peer = dict(zip(names, rules(*others)(names), strict=True))
        for name, match in matches.items():
            module, branch, step, tine, kind = match.groups()
            is_alone = (module, branch) not in chained
            peer[name] = f"{branch_name(module, int(branch), step + tine, is_alone)}.{kind}"
        return list(peer.values())

    return naming


def _sequential(branch: int, step: str, is_alone: bool) -> str:
    return f"branch{branch}" if is_alone else f"branch{branch}.{int(step) - 1}"


def _torch_v3_branch(module: str, branch: int, step: str, is_alone: bool) -> str:
    code = module.removeprefix("mixed")
    kind = _TORCH_V3_BRANCHES.get(code, _TORCH_V3_BRANCHES[code[0]])[branch - 1]
    return f"Mixed_{code}.branch{kind}{'' if is_alone or kind == '_pool' else f'_{step}'}"


def _timm_v4_branch(module: str, branch: int, step: str, is_alone: bool) -> str:
    letters = module.rstrip(string.digits)
    kind, number = letters.rstrip("_"), module.removeprefix(letters) or "1"
    first = {"stem": 0, "inception_a": 6, "reduction_a": 10, "inception_b": 11, "reduction_b": 18}
    features = f"features.{first.get(kind, 19) + int(number) - 1}"
    if module in ("stem4", "stem6"):
        return f"{features}.conv"
    if kind == "inception_c" and branch in (2, 3):
        return f"{features}.branch{branch - 1}_{int(step[0]) - 1}{step[1:]}"
    return f"{features}.{_sequential(branch - 1, step, is_alone)}"


def _timm_inception_resnet_module(module: str) -> str:
    if module.startswith("mixed"):
        return module.replace("mixed", "mixed_")
    kind, number = module.split("_")
    repeat = {"block35": "repeat", "block17": "repeat_1", "block8": "repeat_2"}[kind]
    return "block8" if module == "block8_10" else f"{repeat}.{int(number) - 1}"


def _timm_nasnet_cell(kind: str, number: int, layer: str) -> str:
    cell = {"stem": "cell_stem", "cell": "cell", "reduction": "reduction_cell"}[kind]
    if separable := re.fullmatch(r"b(\d)_(left|right)_(\d)_(.+)", layer):
        block, side, part, role = separable.groups()
        inner = {
            "depthwise_conv": f"separable_{part}.depthwise_conv2d",
            "conv": f"separable_{part}.pointwise_conv2d",
            "bn": f"bn_sep_{part}",
        }
        return f"{cell}_{number - 1}.comb_iter_{int(block) - 1}_{side}.{inner[role]}"
    inputs = rules(
        (r"h_(.+)", "conv_1x1.{}"),
        (r"p_(\d)_conv", "path_{}.conv"),
        (r"p_(.+)", "conv_prev_1x1.{}"),
    )
    return f"{cell}_{number - 1}.{inputs([layer])[0]}"


def _timm_nasnet(names: list[str]) -> list[str]:
    halving = {name.replace("_p_1_conv", "_p_bn") for name in names if name.endswith("_p_1_conv")}
    return rules(
        (r"stem_(conv|bn)", "conv0.{}"),
        (r"(stem|cell|reduction)(\d+)_(.+)", _timm_nasnet_cell),
        ("logits", "last_linear"),
    )([name.replace("_p_bn", "_final_path_bn") if name in halving else name for name in names])


def _norm(kind: str) -> str:
    return "norm" if kind == "bn" else kind


NAMINGS: dict[str, Naming] = {
    "torch_resnet": _torch_resnet(),
    "timm_legacy_senet": _torch_resnet(
        (r"stem(\d?)_(conv|bn)", lambda number, kind: f"layer0.{kind}{number or 1}"),
        ("logits", "last_linear"),
        excitation="se_module",
    ),
    "timm_resnet_v2": rules(
        (r"stage(\d)_block(\d+)_(.+)_(conv|bn)", _timm_resnet_v2_unit),
        ("stem_conv", "stem.conv"),
        ("final_bn", "norm"),
        ("logits", "head.fc"),
    ),
    "torch_densenet": rules(
        (
            DENSE_LAYER,
            lambda b, n, size, k: f"features.denseblock{b}.denselayer{n}.{_norm(k)}{1 + size // 3}",
        ),
        (r"(transition\d)_1x1_(.+)", lambda name, kind: f"features.{name}.{_norm(kind)}"),
        (r"stem_(.+)", lambda kind: f"features.{_norm(kind)}0"),
        ("final_bn", "features.norm5"),
        ("logits", "classifier"),
    ),
    "torchvision_vgg": _torch_vgg("classifier.0", "classifier.3", "classifier.6"),
    "timm_vgg": _torch_vgg("pre_logits.fc1", "pre_logits.fc2", "head.fc"),
    "torchvision_squeezenet1_0": _torchvision_squeezenet(3, 4, 5, 7, 8, 9, 10, 12),
    "torchvision_squeezenet1_1": _torchvision_squeezenet(3, 4, 6, 7, 9, 10, 11, 12),
    "torchvision_alexnet": rules(
        (r"conv(\d)_conv", lambda number: f"features.{(0, 3, 6, 8, 10)[number - 1]}"),
        (r"fc(\d)", lambda number: f"classifier.{3 * number - 2}"),
        ("logits", "classifier.6"),
    ),
    "timm_mobilenet": rules(
        (r"block(\d+)_(.+)_(conv|bn)", _timm_mobilenet_block),
        ("stem_conv", "conv_stem"),
        ("stem_bn", "bn1"),
        ("logits", "classifier"),
    ),
    "torchvision_googlenet": _torch_inception(
        lambda module, *place: f"{module}.{_sequential(*place)}",
        (r"(conv\d)_(conv|bn)", "{}.{}"),
        ("logits", "fc"),
    ),
    "torch_inception_v3": _torch_inception(
        _torch_v3_branch,
        (r"stem(\d)_(conv|bn)", lambda number, kind: f"Conv2d_{_V3_STEM[number]}.{kind}"),
        ("logits", "fc"),
    ),
    "timm_inception_v4": _torch_inception(
        _timm_v4_branch,
        (r"stem(\d)_(conv|bn)", lambda number, kind: f"features.{number - 1}.{kind}"),
        ("logits", "last_linear"),
    ),
    "timm_inception_resnet": _torch_inception(
        lambda module, branch, *place: (
            f"{_timm_inception_resnet_module(module)}.{_sequential(branch - 1, *place)}"
        ),
        (r"(.+)_projection_conv", lambda module: f"{_timm_inception_resnet_module(module)}.conv2d"),
        (r"stem(\d)_(conv|bn)", lambda number, kind: f"conv2d_{_V3_STEM[number][:2]}.{kind}"),
        (r"final_(.+)", "conv2d_7b.{}"),
        ("logits", "classif"),
    ),
    "timm_nasnet": _timm_nasnet,
}
