"""Measure the cost of every combination of some settings and, with --data, train each.

Usage: cnnfam sweep PRESET|MODEL|RECIPE [--grid KEY=A,B,C ...] [--data PATH] [--budget LIMIT]
Example: cnnfam sweep mobilenet --grid alpha=0.25,0.5,1 --grid resolution=128,224 --budget 20ms

PRESET is squeezenet_squeeze_ratio, squeezenet_pct_3x3, squeezenet_bypass, squeezenet_downsampling,
mobilenet_width_resolution, mobilenet_thin_shallow, densenet_growth_compression,
resnext_cardinality or senet_reduction.
"""

import keras_cnnfam as cf
from keras_cnnfam._support.errors import ExperimentFailed, UsageError
from keras_cnnfam._support.quantities import parse_budget
from keras_cnnfam._support.tables import printable
from keras_cnnfam.cli import flags, results
from keras_cnnfam.cli.startup import start_tensorflow

FLAGS = (
    flags.several(
        "grid KEY=A,B", "Try these values of an argument or setting. Give it once a key.", []
    ),
    flags.text("out DIR", "The folder for the results. Default: runs/sweep_NAME."),
    flags.text("data PATH", "Labelled images to train each combination on."),
    flags.text("recipe NAME", "The recipe to train by. Default: 30 epochs of AdamW."),
    flags.text("budget LIMIT", "List what fits 1.5Mparams, 2MB, 300Mmacs or 20ms."),
    flags.text("cost NAME", "What to plot against: params, megabytes, macs or milliseconds."),
    flags.whole("seeds N", "Runs of each combination. Default: 1.", 1),
    flags.SHARE,
    *flags.TRAINING,
)


def run(arguments: list[str], values: flags.Values) -> None:
    names, overrides = flags.names_and_overrides(arguments, values)
    if len(names) != 1:
        raise UsageError("sweep takes a preset, model or recipe. See `cnnfam sweep --help`.")
    if len(overrides) > len(values.set) and (values.grid or not values.set):
        raise UsageError("Put --grid or --set before each KEY=VALUE.")
    overrides |= flags.reading(values)
    grid, share = flags.parse_lists("--grid", values.grid), flags.parse_share(values.share)
    budget = None if values.budget is None else parse_budget(values.budget)
    out = values.out or f"runs/sweep_{names[0]}"
    start_tensorflow(smallest_batch=2 if values.data else 1)
    done = cf.sweep(
        names[0],
        out,
        grid=grid,
        share=share,
        overrides=overrides,
        **flags.picked(values, "data recipe seeds budget cost"),
        **flags.devices(values),
    )
    results.print_rows(done["rows"])
    if budget:
        verdict = "These fit {}, largest first:" if done["fit"] else "None fits {}."
        print(f"\n{printable(verdict.format(values.budget))}")
        if done["fit"]:
            results.print_rows(
                [{k: r.get(k) for k in (*done["keys"], budget.measure)} for r in done["fit"]]
            )
    if best := done.get("best"):
        point = ", ".join(f"{key}={best.get(key)}" for key in done["keys"])
        scores = f"{best['top1']:.2%} on the test set. The held-out images of val_top1 chose it"
        print(printable(f"Best{' that fits' * bool(budget)}: {point}, with top-1 {scores}."))
    results.print_files(out)
    if all(row["status"] == "failed" for row in done["rows"]):
        raise ExperimentFailed(f"Every point failed, the first with: {done['rows'][0]['error']}")
