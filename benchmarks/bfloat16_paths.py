"""What a training step gains from each way around one of oneDNN's slow paths in bfloat16.

python benchmarks/bfloat16_paths.py

It needs an idle processor with bfloat16 instructions.
"""

from functools import partial
from typing import Any, NamedTuple
from unittest import mock

from side_by_side import training
from side_by_side.racing import Step, race

from keras_cnnfam._support import onednn
from keras_cnnfam._support.tables import format_table

_ROUNDS, _SECONDS = 3, 3.0


class Path(NamedTuple):
    model: str
    arguments: dict[str, Any]
    case: training.Case


PATHS = {
    "depthwise": Path("mobilenet", {"alpha": 0.75, "shallow": True}, training.Case(256, 72, 10)),
    "normalisation": Path("densenet_bc_40_12", {}, training.Case(64, 32, 10)),
    "1x1 kernels": Path("resnet50", {}, training.Case()),
    "small maps": Path(
        "resnet20", {"depth": 14, "width": 64, "stem_pool": True}, training.Case(256, 24, 10)
    ),
    "small maps, ResNet-50": Path("resnet50", {}, training.Case()),
}


def step_of(name: str, takes_slow_path: bool) -> Step:
    path = PATHS[name]
    onednn.choose(path.case.batch_size)
    import keras

    from keras_cnnfam.layers import batch_norm, cpu_conv

    switches: dict[str, tuple[Any, str, Any]] = {
        "depthwise": (cpu_conv.DepthwiseConv2D, "call", keras.layers.DepthwiseConv2D.call),
        "normalisation": (batch_norm, "_VECTOR_CHANNELS", 1),
        "1x1 kernels": (cpu_conv, "_suits_a_product", lambda *_: False),
        "small maps": (cpu_conv, "_has_short_rows", lambda *_: False),
    }
    if takes_slow_path:
        mock.patch.object(*switches[name.partition(",")[0]]).start()
    return training.ours(path.model, "mixed_bfloat16", path.case, **path.arguments)


def main() -> None:
    rows = []
    for name in PATHS:
        ways = {"slow": partial(step_of, name, True), "ours": partial(step_of, name, False)}
        results = race(ways, _ROUNDS, _SECONDS)
        slow, ours = results["slow"].rate, results["ours"].rate
        rows.append([name, f"{slow:.1f}", f"{ours:.1f}", f"{ours / slow:.2f}"])
    print(format_table(["Slow path", "Images/s on it", "Around it", "Gain"], rows, range(1, 4)))


if __name__ == "__main__":
    main()
