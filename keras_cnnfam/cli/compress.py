"""Prune, share and code a model into a small file. It saves storage, not time.

Usage: cnnfam compress NAME|FILE.keras|RUN_FOLDER --out DIR [--data PATH] [--budget SIZE]
Example: cnnfam compress run --out small --sparsity 0.6 --sparsity 'stem*=0' --bits 5
"""

from pathlib import Path
from typing import Any

from absl import flags

import keras_cnnfam as cf
from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.cli import model_argument, results, shared_flags
from keras_cnnfam.cli.startup import start_tensorflow
from keras_cnnfam.cli.terminal import printable
from keras_cnnfam.recipes.overrides import parse_model_argument


def define_flags(values: flags.FlagValues) -> None:
    text, several, number, switch = (
        flags.DEFINE_string,
        flags.DEFINE_multi_string,
        flags.DEFINE_integer,
        flags.DEFINE_bool,
    )
    declared: list[tuple[Any, str, Any, str]] = [
        (text, "out", None, "The folder for model.cnnz and the results."),
        (text, "data", None, "Labelled images to retrain and test on; by default the run's."),
        (
            several,
            "sparsity",
            [],
            "The share to prune, or LAYER=SHARE; may repeat. 0.5 by default.",
        ),
        (several, "bits", [], "2 to 8, or 32 for no sharing; or LAYER=BITS. 5 by default."),
        (text, "budget", None, "A size such as 0.5MB, in place of --sparsity and --bits."),
        (number, "prune_epochs", 3, "Of retraining after pruning; by default 3."),
        (number, "share_epochs", 1, "Of tuning the shared values; by default 1."),
        (switch, "gaps", True, "--nogaps stores the zeros too."),
        (switch, "huffman", True, "--nohuffman stores codes of a fixed width."),
    ]
    for define, name, default, meaning in declared:
        define(name, default, meaning, flag_values=values)
    shared_flags.define_precision(values)
    shared_flags.define_set(values)
    shared_flags.define_skip_unreadable(values)
    model_argument.define_weights_flag(values)


def run(arguments: list[str], values: flags.FlagValues) -> None:
    names, overrides = shared_flags.names_and_overrides(arguments, values)
    if len(names) != 1 or not values.out:
        raise UsageError("compress takes a model and --out, such as `run --out small`.")
    if len(overrides) > len(values.set) and not values.set:
        raise UsageError("Repeat --sparsity or --bits before each LAYER=VALUE.")
    model_argument.is_path(names[0], values.weights)
    start_tensorflow()
    done = cf.compress(
        model_argument.path_or_model(names[0], values.weights),
        values.out,
        data=values.data,
        sparsity=_by_pattern(values.sparsity),
        bits=_by_pattern(values.bits),
        budget=values.budget,
        prune_epochs=values.prune_epochs,
        share_epochs=values.share_epochs,
        gaps=values.gaps,
        huffman=values.huffman,
        skip_unreadable=values.skip_unreadable,
        overrides=overrides,
        precision=values.precision,
    )
    results.print_rows(done["rows"])
    tested = f"Tested on {done['tested_on']}" if done["tested_on"] else "Not tested: give --data"
    print(printable(f"{tested}. Sizes before the last are without Huffman coding."))
    results.print_files(values.out)
    print(
        printable(f"Wrote {Path(values.out, 'model.cnnz')}: {done['bytes']:,} bytes."),
        "It saves storage; once loaded, the model is as large and as fast as before.",
    )


def _by_pattern(given: list[str]) -> dict[str, Any] | None:
    pairs = (text.rpartition("=") for text in given)
    return {name.strip() or "*": parse_model_argument(value) for name, _, value in pairs} or None
