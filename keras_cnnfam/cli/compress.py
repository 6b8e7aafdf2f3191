"""Shrink a model's file by pruning and weight sharing. It saves storage, not time.

Usage: cnnfam compress MODEL --out DIR [--data PATH] [--budget SIZE]
Example: cnnfam compress run --out small --sparsity 0.6 --sparsity 'stem*=0' --bits 5

MODEL is a run folder, a .keras or .cnnz file, or the name of a pretrained model.
"""

from pathlib import Path
from typing import Any

import keras_cnnfam as cf
from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.tables import printable
from keras_cnnfam.cli import flags, model_argument, results
from keras_cnnfam.cli.startup import start_tensorflow
from keras_cnnfam.recipes.overrides import parse_model_argument

FLAGS = (
    flags.text("out DIR", "The folder for model.cnnz and the results."),
    flags.text("data PATH", "Labelled images to retrain and test on. Default: the run's data."),
    flags.several(
        "sparsity SHARE",
        "The share of weights to remove. Default: 0.5. Give it again as "
        "LAYER=SHARE for single layers.",
        [],
    ),
    flags.several(
        "bits N",
        "Bits for each weight: 2 to 8, or 32 for no sharing. Default: 5. "
        "Give it again as LAYER=N for single layers.",
        [],
    ),
    flags.text("budget SIZE", "Choose --sparsity and --bits to fit a size, such as 0.5MB."),
    flags.whole("prune_epochs N", "Epochs of retraining after pruning. Default: 3.", 3),
    flags.whole("share_epochs N", "Epochs of tuning the shared values. Default: 1.", 1),
    flags.switch("gaps", "Store only non-zero weights (the default). --nogaps stores all.", True),
    flags.switch("huffman", "Huffman-code the file (the default). --nohuffman does not.", True),
    flags.number("max_drop SHARE", "The largest loss of score. Default: 0.02.", 0.02),
    *flags.TRAINING,
    flags.WEIGHTS,
)


def run(arguments: list[str], values: flags.Values) -> None:
    names, overrides = flags.names_and_overrides(arguments, values)
    if len(names) != 1 or not values.out:
        raise UsageError("compress takes a model and --out, such as `run --out small`.")
    if len(overrides) > len(values.set) and not values.set:
        raise UsageError("Repeat --sparsity or --bits before each LAYER=VALUE.")
    model_argument.is_path(names[0], values.weights)
    start_tensorflow()
    done = cf.compress(
        model_argument.path_or_model(names[0], values.weights),
        values.out,
        sparsity=_by_pattern(values.sparsity),
        bits=_by_pattern(values.bits),
        overrides=overrides,
        **flags.picked(values, "data budget prune_epochs share_epochs gaps huffman"),
        **flags.picked(values, "skip_unreadable exclude max_drop"),
        **flags.devices(values),
    )
    results.print_rows(done["rows"])
    tested = (
        f"Tested on {done['tested_on']}"
        if done["tested_on"]
        else "No score: give --data that it has not learnt"
    )
    print(printable(f"{tested}. Sizes before the last are without Huffman coding."))
    results.print_files(values.out)
    print(
        printable(f"Wrote {Path(values.out, 'model.cnnz')}: {done['bytes']:,} bytes."),
        "It saves storage; once loaded, the model is as large and as fast as before.",
    )


def _by_pattern(given: list[str]) -> dict[str, Any] | None:
    pairs = (text.rpartition("=") for text in given)
    return {name.strip() or "*": parse_model_argument(value) for name, _, value in pairs} or None
