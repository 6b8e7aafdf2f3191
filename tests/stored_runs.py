"""Small runs, a search and exports of every format, and the calls that make them.

`python tests/stored_runs.py FOLDER`, with a release importable, writes them as that release does.
The records name FOLDER, so choose a neutral one. Only public names are used here.
"""

import contextlib
import json
import sys
from pathlib import Path

import keras
import release
from shapes import draw_scenes, write_coco
from stopping import stopped_after
from support import calibrate, pixels
from targets import learnt_body, write_shades

import keras_cnnfam as cf

QUIET = {"precision": "float32", "verbose": False}
SMALL_NETWORK = {"depth": 10, "growth_rate": 2}
TASKS = ("classification", "detection", "embedding", "geolocation", "multilabel", "regression")
SEARCH_SPACE = {"kernel": [3, 5, 7], "width": [8, 16, 32, 64]}
# By file: the run that it is an export of, and its format.
EXPORTS = {
    "classification.tflite": ("classification", "litert"),
    "classification_int8.tflite": ("classification", "litert"),
    "classification.onnx": ("classification", "onnx"),
    "detection.onnx": ("detection", "onnx"),
    "regression.onnx": ("regression", "onnx"),
}
# By run: the steps that it trains before it is stopped. A head that is solved takes no steps.
STOPPED_AFTER = {
    "head_first": 9,
    "groups": 9,
    "descent_on_the_head": 9,
    "descent_on_the_body": 9,
    "detection": 7,
}


def data_of(stored, task):
    if task == "detection":
        return stored / "data/scenes"
    return stored / f"data/shades/{task}.csv"


def photos_of(stored, task):
    if task == "detection":
        return [stored / f"data/scenes/test/s1_{number}.png" for number in range(2)]
    return [stored / f"data/shades/{number}.png" for number in (0, 20, 40)]


def finished_run(stored, task, out):
    if task == "detection":
        overrides = {"model_args.backbone": "resnet8", "model_args.pyramid": 16}
        overrides["optimizer.lr"] = 0.005
        options = {"model": "ssd", "weights": None, "image_size": 48, "overrides": overrides}
        return cf.finetune(data_of(stored, task), out, epochs=20, **options, **QUIET)
    return cf.finetune(
        data_of(stored, task), out, task=task, model=learnt_body(), epochs=2, **QUIET
    )


def unfinished_run(stored, name, out, first_overrides=None):
    """Begin or resume a run. `first_overrides` are those that only its beginning is given."""
    if name == "detection":
        model = cf.load(stored / "data/detector.keras")
        return cf.finetune(data_of(stored, name), out, model=model, epochs=3, precision="float32")
    data = data_of(stored, "groups" if name == "groups" else "classification")
    overrides = {"batch_size": 16, **(first_overrides or {})}
    if name in ("groups", "descent_on_the_head"):
        options = {"model": learnt_body()}
    else:
        options = {"model": release.MODEL, "weights": "data/start.keras", "image_size": 16}
        overrides |= {f"model_args.{key}": value for key, value in SMALL_NETWORK.items()}
    # The weights' path is part of the recipe, so it must not depend on the folder's place.
    with contextlib.chdir(stored):
        return cf.finetune(data, out, epochs=4, overrides=overrides, precision="float32", **options)


def closeness_to_100(choices):
    return -abs(choices["kernel"] * choices["width"] - 100)


def answers_of(stored, model, task, is_scored=True):
    """What `predict` and `evaluate` give, as JSON would hold it."""
    rows = list(cf.predict(model, photos_of(stored, task)))
    for row in rows:
        row["path"] = Path(row["path"]).name
    figures = cf.evaluate(model, data_of(stored, task)) if is_scored else {}
    numbers = {key: value for key, value in figures.items() if isinstance(value, int | float)}
    return json.loads(json.dumps({"predict": rows, "evaluate": numbers}, default=list))


def write_inputs(stored):
    tables = write_shades(stored / "data/shades", 126)
    heading, *rows = tables["classification"].read_text().splitlines()
    grouped = [f"{row};patient {number // 3}\n" for number, row in enumerate(rows)]
    data_of(stored, "groups").write_text(f"{heading};group\n{''.join(grouped)}")
    write_coco(stored / "data/scenes/train", draw_scenes(24, sides=(36, 48)))
    write_coco(stored / "data/scenes/test", draw_scenes(6, seed=1, sides=(36, 48)))

    keras.utils.set_random_seed(0)
    network = cf.create_model(release.MODEL, classes=3, **SMALL_NETWORK)
    cf.save(calibrate(network, pixels(8, 32, 32, 3)), stored / "data/start.keras")
    shape = {"input_shape": (32, 32, 3), "pyramid": 8, "finest_level": 2, "anchor_sizes": [12, 20]}
    cf.save(cf.applications.SSD(network, 2, **shape), stored / "data/detector.keras")


def write_unfinished_runs(stored):
    first_overrides = {
        "descent_on_the_head": {"transfer.head_fraction": 0.5},
        "descent_on_the_body": {"transfer.head_fraction": 0.25},
    }
    for name, steps in STOPPED_AFTER.items():
        with stopped_after(steps), contextlib.suppress(KeyboardInterrupt):
            unfinished_run(stored, name, stored / "unfinished" / name, first_overrides.get(name))


def record_surface(stored):
    """The layers of the other variants are in the record of release 0.1.0."""
    models = ["inception_v2", "resnet9", *cf.list_models("detection")]
    release.record_surface(stored, (*release.PUBLIC, ".tasks"), models)


def record(stored):
    record_surface(stored)
    write_inputs(stored)
    write_unfinished_runs(stored)
    answers = {}
    for task in TASKS:
        run = stored / "finished" / task
        finished_run(stored, task, run)
        for model in (run, run / "saved_model"):
            answers[model.relative_to(stored).as_posix()] = answers_of(stored, model, task)
    for name, (task, kind) in EXPORTS.items():
        options = {}
        if "int8" in name:
            options = {"int8": True, "data": data_of(stored, task), "max_drop": 0.2}
        cf.export(stored / "finished" / task, stored / "exports" / name, kind, **options)
        answers[f"exports/{name}"] = answers_of(stored, stored / "exports" / name, task)
    found = cf.search(SEARCH_SPACE, closeness_to_100, trials=4, out=stored / "search")
    answers["search"] = [[trial.choices, trial.score] for trial in found.trials]
    lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in answers.items()]
    (stored / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    record(Path(sys.argv[1]).absolute())
