"""What keras.applications calls our layers."""

from keras_cnnfam.zoo.naming.rules import BRANCH, DENSE_LAYER, Naming, rules


def _keras_inception(names: list[str]) -> list[str]:
    """Return keras.applications' names for Inception's layers.

    Most of its layers are unnamed, so they carry numbers, in the order they were made.
    """

    def module(name: str) -> str:
        return match[1] if (match := BRANCH.fullmatch(name)) else name.rpartition("_")[0]

    peer = {"final_conv": "conv_7b", "final_bn": "conv_7b_bn", "logits": "predictions"}
    peer |= {name: name.replace("_projection", "") for name in names if "_projection" in name}
    modules = list(dict.fromkeys(map(module, names)))
    for suffix, kind in (("_conv", "conv2d"), ("_bn", "batch_normalization")):
        unnamed = [name for name in names if name.endswith(suffix) and name not in peer]
        unnamed.sort(key=lambda name: (modules.index(module(name)), name))
        peer |= {name: f"{kind}_{number}" for number, name in enumerate(unnamed)}
    return [peer[name] for name in names]


def _keras_nasnet(names: list[str]) -> list[str]:
    cells = len({name.partition("_")[0] for name in names if name.startswith("cell")}) // 3

    def cell_layer(kind: str, number: int, layer: str) -> str:
        role = "normal" if kind == "cell" else "reduction"
        # Its numbers skip one after the first stage, and its reductions' fifth block is their 4th.
        cell = {
            "stem": f"stem_{number}",
            "cell": str(number - 1 if number <= cells else number),
            "reduction": f"reduce_{number * cells}",
        }[kind]
        layer = layer.replace("b5", "b4") if role == "reduction" else layer
        separable = r"b(\d)_(left|right)_(\d)_"
        return rules(
            (r"h_(.+)", f"{role}_{{}}_1_{cell}"),
            (r"p_(\d)_conv", f"adjust_conv_{{}}_{cell}"),
            ("p_conv", f"adjust_conv_projection_{cell}"),
            ("p_bn", f"adjust_bn_{cell}"),
            (separable + "bn", f"separable_conv_{{2}}_bn_{role}_{{1}}{{0}}_{cell}"),
            (separable + "conv", f"separable_conv_{{2}}_{role}_{{1}}{{0}}_{cell}/pointwise_kernel"),
            (separable + ".+", f"separable_conv_{{2}}_{role}_{{1}}{{0}}_{cell}/depthwise_kernel"),
        )([layer])[0]

    return rules(
        (r"stem_(conv|bn)", "stem_{}1"),
        (r"(stem|cell|reduction)(\d+)_(.+)", cell_layer),
        ("logits", "predictions"),
    )(names)


NAMINGS: dict[str, Naming] = {
    "keras_resnet": rules(
        (r"stage(\d)_(.+)", lambda stage, rest: f"conv{stage + 1}_{rest.replace('shortcut', '0')}"),
        (r"stem_(.+)", "conv1_{}"),
        ("final_bn", "post_bn"),
        ("logits", "predictions"),
    ),
    "keras_densenet": rules(
        (DENSE_LAYER, lambda b, n, size, k: f"conv{b + 1}_block{n}_{size // 3 + (k != 'bn')}_{k}"),
        (r"transition(\d)_1x1_(.+)", lambda number, kind: f"pool{number + 1}_{kind}"),
        (r"stem_(.+)", "conv1_{}"),
        ("final_bn", "bn"),
        ("logits", "predictions"),
    ),
    "keras_vgg": rules((r"(block\d)_(\d)_conv", "{}_conv{}"), ("logits", "predictions")),
    "keras_mobilenet": rules(
        (r"block(\d+)_([dp]).+_conv", "conv_{1}w_{0}"),
        (r"block(\d+)_([dp]).+_bn", "conv_{1}w_{0}_bn"),
        ("stem_conv", "conv1"),
        ("stem_bn", "conv1_bn"),
        ("logits", "conv_preds"),
    ),
    "keras_later": rules(("logits", "predictions")),
    "keras_mobilenet_v3": list,
    "keras_convnext": rules((r"convnext_[a-z]+_(.+)", "{}"), ("logits", "head_dense")),
    "keras_xception": rules(
        (r"(.+_sepconv\d)_depthwise_conv", "{}/depthwise_kernel"),
        (r"(.+_sepconv\d)", "{}/pointwise_kernel"),
        (r"block(\d+)_shortcut_conv", lambda block: f"conv2d_{min(block - 2, 3)}"),
        (r"block(\d+)_shortcut_bn", lambda block: f"batch_normalization_{min(block - 2, 3)}"),
        ("logits", "predictions"),
    ),
    "keras_inception": _keras_inception,
    "keras_nasnet": _keras_nasnet,
}
