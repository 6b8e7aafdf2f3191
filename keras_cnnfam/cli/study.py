"""Repeat one of the papers' analyses, and draw its plot.

Usage: cnnfam study degradation --data PATH [--depths 20,56]
       cnnfam study shortcuts|orderings --data PATH [--depths 110]
       cnnfam study responses MODEL... [--data PATH]
       cnnfam study excitations MODEL [--data PATH]
       cnnfam study reuse DENSENET
Example: cnnfam study degradation --data cifar10.npz --set epochs=10
"""

import keras_cnnfam as cf
from keras_cnnfam._support.errors import UsageError, require_choice
from keras_cnnfam.cli import flags, model_argument, results
from keras_cnnfam.cli.startup import start_tensorflow

_TRAINING = {"data", "depths", "recipe", *(flag.name for flag in flags.TRAINING)}
_FLAGS_OF = {
    "degradation": _TRAINING,
    **{kind: _TRAINING | {"seeds", "share"} for kind in ("shortcuts", "orderings")},
    **{
        kind: {"data", "weights", "skip_unreadable", "exclude"}
        for kind in ("responses", "excitations")
    },
    "reuse": {"weights"},
}

FLAGS = (
    flags.text("out DIR", "The folder for the results. Default: runs/study_KIND."),
    flags.text("data PATH", "The images. Default, for a trained model: its run's data."),
    flags.text(
        "recipe NAME",
        "The recipe to train by. Default: resnet20_cifar10_short.",
        "resnet20_cifar10_short",
    ),
    flags.listed("depths A,B", "Default: 20,56 for degradation, and else 110.", []),
    flags.whole("seeds N", "For shortcuts and orderings: runs of each. Default: 1.", 1),
    flags.SHARE,
    *flags.TRAINING,
    flags.WEIGHTS,
)


def run(arguments: list[str], values: flags.Values) -> None:
    names, overrides = flags.names_and_overrides(arguments, values)
    kind, *models = names or [""]
    require_choice("The study", kind, _FLAGS_OF)
    if (
        unused := {name for name in values if values[name].present}
        - _FLAGS_OF[kind]
        - {"out", "module"}
    ):
        raise UsageError(f"study {kind} takes no --{min(unused)}.")
    out = values.out or f"runs/study_{kind}"
    if "recipe" in _FLAGS_OF[kind]:
        if models or not values.data:
            raise UsageError(f"study {kind} takes --data, and no model.")
        _train(kind, out, overrides, values)
    else:
        _inspect(kind, out, models, values)
    results.print_files(out)


def _train(kind: str, out: str, overrides: dict[str, str], values: flags.Values) -> None:
    if not all(depth.isdecimal() for depth in values.depths):
        raise UsageError(f"--depths takes whole numbers, as 20,56; got {values.depths}.")
    depths, share = list(map(int, values.depths)), flags.parse_share(values.share)
    if kind != "degradation" and len(depths) > 1:
        raise UsageError(f"study {kind} takes one depth.")
    overrides |= flags.reading(values)
    options = {"recipe": values.recipe, "overrides": overrides, **flags.devices(values)}
    start_tensorflow()
    if kind == "degradation":
        done = cf.studies.degradation(values.data, out, depths=depths or (20, 56), **options)
    else:
        options |= {"depth": (depths or [110])[0], "seeds": values.seeds, "share": share}
        done = cf.studies.ablations(kind, values.data, out, **options)
    results.print_rows(done["rows"])
    for twin, verdict in done.get("verdicts", {}).items():
        print(f"The {twin} networks show: {verdict}")


def _inspect(kind: str, out: str, names: list[str], values: flags.Values) -> None:
    if not names or (kind != "responses" and len(names) > 1):
        wanted = {"reuse": "a DenseNet", "excitations": "one model", "responses": "models"}
        raise UsageError(f"study {kind} takes {wanted[kind]}.")
    for name in names:
        model_argument.is_path(name, values.weights)
    start_tensorflow()
    models = {name: model_argument.path_or_model(name, values.weights) for name in names}
    if kind == "reuse":
        cf.studies.feature_reuse(models[names[0]], out)
        return
    data, skips, exclude = model_argument.data_for(names[0], values)
    if kind == "excitations":
        done = cf.studies.excitations(
            models[names[0]], data, out, skip_unreadable=skips, exclude=exclude
        )
        results.print_rows(done["rows"], shares=["class_share"])
        return
    rows = cf.studies.responses(models, data, out, skip_unreadable=skips, exclude=exclude)["rows"]
    spreads = {name: [row["std"] for row in rows if row["model"] == name] for name in names}
    results.print_rows(
        [{"model": n, "layers": len(s), "mean_std": sum(s) / len(s)} for n, s in spreads.items()]
    )
