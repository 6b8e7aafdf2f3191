"""What a release promised: its public surface, and short runs of each kind.

`python tests/release.py FOLDER`, with that release importable, records both. The tests hold the
present code to the record. Only public names are used here, so that any release can run it.
"""

import contextlib
import hashlib
import importlib
import inspect
import io
import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
from support import ROOT, unfilled_weights

import keras_cnnfam as cf
from keras_cnnfam.cli.main import main

RELEASES = ("0.1.0", "0.2.0")
PUBLIC = ("", ".applications", ".layers", ".data", ".data.ops", ".studies", ".training")
QUIET = {"precision": "float32", "verbose": False}
TINY = {"model_args.depth": 10, "model_args.growth_rate": 2, "data.image_size": 14}
TINY |= {"batch_size": 16, "epochs": 3}
MODEL = "densenet_bc_40_12"


def surface_of(version):
    return json.loads((ROOT / "tests/stored" / version / "surface.json").read_text())


def released_layers():
    """By variant, the digest of its layers in the release that recorded it."""
    layers = {}
    for version in RELEASES:
        layers |= surface_of(version)["layers"]
    return layers


def arguments_of(function):
    """Each argument as [name, kind, default]."""
    return [
        [
            each.name,
            each.kind.name,
            "(required)" if each.default is each.empty else repr(each.default),
        ]
        for each in inspect.signature(function).parameters.values()
    ]


def public_names(modules=PUBLIC):
    found = {}
    for suffix in modules:
        module = importlib.import_module(f"keras_cnnfam{suffix}")
        for name in module.__all__:
            value, path = getattr(module, name), f"{suffix}.{name}"
            is_error = inspect.isclass(value) and issubclass(value, Exception)
            found[path] = arguments_of(value) if callable(value) and not is_error else []
            if inspect.ismodule(value) and suffix == ".applications":
                found |= {f"{path}.{inner}": [] for inner in value.__all__}
    return found


def flags():
    def helped(*command):
        with contextlib.redirect_stdout(io.StringIO()) as text:
            main([*command, "--help"])
        return text.getvalue()

    commands = re.findall(r"^  (\w+)", helped(), re.M)
    return {each: sorted(re.findall(r"^  --(\w+)", helped(each), re.M)) for each in commands}


def digest(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def layers_of(model):
    """A digest of a model's layers: their names, kinds and weights' shapes, in order."""
    layers = model.layers[1:]
    return digest([(x.name, type(x).__name__, [tuple(w.shape) for w in x.weights]) for x in layers])


def recipe_run(stored, out):
    settings = TINY | {"model": MODEL, "model_args.dropout": 0.1, "accumulation": 2}
    settings |= {"data.mixup": 0.3, "data.cutout": 3, "data.class_weights": True}
    recipe = cf.get_recipe("quickstart", settings | {"optimizer.lr": 0.02})
    return cf.train(recipe, out, data=stored / "data.npz", **QUIET)


def finetune_run(stored, out):
    # The weights' path is part of the recipe, so it must not depend on the checkout's place.
    with contextlib.chdir(stored):
        options = {"model": MODEL, "weights": "teacher.keras", "overrides": TINY | {"keep": "last"}}
        return cf.finetune(stored / "data.npz", out, **options, **QUIET)


def distill_run(stored, out, **options):
    settings = TINY | {"data.image_size": 12, "data.padding": 1}
    options = options or {"label_weight": 0.3}
    return cf.distill(
        stored / "teacher.keras",
        MODEL,
        stored / "data.npz",
        out,
        overrides=settings,
        **options,
        **QUIET,
    )


def embedding_run(stored, out):
    return distill_run(stored, out, objective="embeddings")


def compress_run(stored, out):
    options = {"bits": 3, "prune_epochs": 1, "overrides": {"batch_size": 16}}
    return cf.compress(stored / "teacher.keras", out, data=stored / "data.npz", **options, **QUIET)


def sweep_run(stored, out):
    settings = TINY | {"epochs": 1}
    options = {"grid": {"optimizer.lr": [0.01]}, "overrides": settings}
    return cf.sweep(MODEL, out, data=stored / "data.npz", **options, **QUIET)


RUNS = {
    "recipe": recipe_run,
    "finetune": finetune_run,
    "distill": distill_run,
    "embedding": embedding_run,
}


def record_surface(stored, modules=PUBLIC, models=None):
    """`models` are those whose layers to record. By default all are."""
    with unfilled_weights():
        layers = {name: layers_of(cf.create_model(name)) for name in models or cf.list_models()}
    surface = {
        "names": public_names(modules),
        "flags": flags(),
        "weights": cf.list_weights(),
        "recipes": {name: digest(cf.get_recipe(name).settings()) for name in cf.list_recipes()},
        "recipe_keys": sorted(k for k in cf.get_recipe("quickstart").settings()),
        "layers": layers,
    }
    lines = (
        f'"{part}": ' + json.dumps(content).replace(']], ".', ']],\n".')
        for part, content in surface.items()
    )
    (stored / "surface.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def record(stored):
    record_surface(stored)
    whole = cf.data.load("quickstart").train
    labels = whole.labels[:400]
    rows = np.flatnonzero(labels < 3)[:90]
    images, labels = whole.pixels.array[rows, ::2, ::2], labels[rows]
    arrays = {
        "x_train": images[:70],
        "y_train": labels[:70],
        "class_names": ["top", "trouser", "pullover"],
    }
    np.savez_compressed(stored / "data.npz", **arrays, x_test=images[70:], y_test=labels[70:])

    for name, run in RUNS.items():
        run(stored, stored / name)
        shutil.rmtree(stored / name / "saved_model")
        (stored / name / "curves.png").unlink()
        if name == "recipe":
            shutil.copy(stored / name / "model.keras", stored / "teacher.keras")
        # What is left of the checkpoints is what a kill in the last epoch would leave.
        max((stored / name / "checkpoints").iterdir()).unlink()
    compress_run(stored, stored / "compressed")
    sweep_run(stored, stored / "sweep")
    cf.evaluate(stored / "teacher.keras", stored / "data.npz", out=stored / "evaluation")
    for pattern in ("compressed/prune", "compressed/share", "sweep/points/*/*/checkpoints"):
        for folder in stored.glob(pattern):
            shutil.rmtree(folder)
    for picture in list(stored.rglob("*.png")):
        picture.unlink()
    (stored / "evaluation/report.html").unlink()

    # Files that name classes of ours: nested blocks, a model class, an optimiser, a schedule.
    shape = {"input_shape": (14, 14, 1), "classes": 3, "depth": 10, "growth_rate": 2}
    model = cf.create_model(MODEL, memory_efficient=True, **shape)
    schedule = cf.training.WarmUp(cf.training.StepDecay(0.1, [5]), 2)
    model.compile(cf.training.SGD(schedule), "sparse_categorical_crossentropy")
    model.fit(images, labels, verbose=0)
    model.save(stored / "compiled.keras")
    np.save(stored / "compiled_outputs.npy", model(images[70:]))


if __name__ == "__main__":
    record(Path(sys.argv[1]).absolute())
