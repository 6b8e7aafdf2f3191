"""How long each fast recipe trains for on this machine, from a few of its steps at each size.

python benchmarks/fast_recipes.py
KERAS_BACKEND=jax python benchmarks/fast_recipes.py --gpu --precision mixed_bfloat16

The first row is the yardstick: 33 epochs of ResNet-20's short recipe. Compiling, scoring and the
export are left out. It needs an idle machine, and --gpu needs the `peers` extra.
It has not been run on a GPU.
"""

import os
from collections import Counter
from functools import partial

from absl import app, flags
from side_by_side import recipes
from side_by_side.racing import Contender, race, run_apart
from side_by_side.whole_trainer import TRAINING_IMAGES

from keras_cnnfam._support.tables import format_table
from keras_cnnfam.recipes import get_recipe, list_recipes

RECIPES = flags.DEFINE_list(
    "recipes", [name for name in list_recipes() if name.endswith("_fast")], "What to time."
)
PRECISION = flags.DEFINE_enum("precision", "float32", ["float32", "mixed_bfloat16"], "Of both.")
GPU = flags.DEFINE_bool("gpu", False, "Queue many steps at once, and time compiled PyTorch too.")
ROUNDS = flags.DEFINE_integer("rounds", 3, "Turns for each contender.", lower_bound=1)
SECONDS = flags.DEFINE_float("seconds", 4.0, "The least length of a turn.")

_YARDSTICK = get_recipe("resnet20_cifar10_short", {"epochs": 33})
_QUEUED_STEPS = 64


def main(_: list[str]) -> None:
    # The contenders share a GPU, and each would take all of its memory.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    pacing = PRECISION.value, _QUEUED_STEPS if GPU.value else 1
    contenders, epochs = dict[str, Contender](), dict[str, Counter[int]]()
    for recipe in (_YARDSTICK, *map(get_recipe, RECIPES.value)):
        name, has_rival = recipe.name, GPU.value and recipe.optimizer.name == "muon"
        epochs[name] = Counter(recipe.training_size(x, 1) for x in range(recipe.total_epochs(1)))
        network = run_apart(recipes.network_of, name) if has_rival else None
        for side in epochs[name]:
            contenders[f"ours {name} {side}"] = partial(recipes.ours, name, side, *pacing)
            if network:
                rival = partial(recipes.pytorch, network, recipe.batch_size, side, *pacing)
                contenders[f"PyTorch {name} {side}"] = rival
    results = race(contenders, ROUNDS.value, SECONDS.value, start_together=GPU.value)

    def seconds(who: str, name: str) -> str:
        parts = [(results.get(f"{who} {name} {side}"), n) for side, n in epochs[name].items()]
        each = [count * TRAINING_IMAGES / result.rate for result, count in parts if result]
        return f"{sum(each):.1f}" if len(each) == len(parts) else ""

    rows = [
        [name, str(counts.total()), seconds("ours", name), seconds("PyTorch", name)]
        for name, counts in epochs.items()
    ]
    print(format_table(["Recipe", "Epochs", "Seconds", "In PyTorch"], rows, range(1, 4)))


if __name__ == "__main__":
    app.run(main)
