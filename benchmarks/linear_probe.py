"""`finetune` beside scikit-learn's linear models on the same frozen features, by cross-validation.

python benchmarks/linear_probe.py VOC --task multilabel --folds 5
python benchmarks/linear_probe.py BCCD --task regression --columns RBC,Platelets

All of the data's images are pooled. The linear models choose their penalty within each fold's
training images, and are tried on two framings.
"""

import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags
from sklearn import linear_model, metrics, model_selection

import keras_cnnfam as cf
from keras_cnnfam._support.tables import format_table
from keras_cnnfam.data.opening import Reading, open_data
from keras_cnnfam.zoo.starting import BEST_FEATURES

TASK = flags.DEFINE_enum("task", "multilabel", ["multilabel", "regression"], "What to learn.")
COLUMNS = flags.DEFINE_list("columns", [], "Which of the data's targets; by default all.")
FOLDS = flags.DEFINE_integer("folds", 3, "Parts, each of which is tested on once.")
MODEL = flags.DEFINE_string("model", BEST_FEATURES, "The pretrained weights of both.")
SET = flags.DEFINE_multi_string("set", [], "Change a recipe value.")

_VIEWS = {"centre at 224": cf.data.View(224, 0.95), "whole at 256": cf.data.View.whole(256, 256)}


def frozen_features(photos: list[str], view: Any) -> np.ndarray:
    body = cf.create_model(MODEL.value, include_top=False, pooling="avg")
    split = cf.data.from_arrays({"image": photos}, {"image": photos[:1]}).train
    return body.predict(cf.data.evaluation_batches(split, view, 16), verbose=0)


def logistic(x: np.ndarray, y: np.ndarray, others: np.ndarray) -> np.ndarray:
    """One penalty for all tags, since most have too few images to choose their own."""

    def answers(c: float, known: Any, asked: np.ndarray) -> np.ndarray:
        each = [
            linear_model.LogisticRegression(C=c).fit(x[known], tag).predict_proba(asked)[:, 1]
            if tag.any()
            else np.zeros(len(asked))
            for tag in y[known].T
        ]
        return np.transpose(each)

    def merit(c: float) -> float:
        folds = model_selection.KFold(3).split(x)
        return float(np.mean([score(y[b], answers(c, a, x[b])) for a, b in folds]))

    return answers(max((0.01, 0.1, 1.0, 10.0), key=merit), slice(None), others)


def ridge(x: np.ndarray, y: np.ndarray, others: np.ndarray) -> np.ndarray:
    model = linear_model.RidgeCV(np.geomspace(1e-2, 1e5, 29), alpha_per_target=True)
    return model.fit(x, y).predict(others)


def score(truth: np.ndarray, answers: np.ndarray) -> Any:
    if TASK.value == "regression":
        return metrics.mean_absolute_error(truth, answers, multioutput="raw_values")
    is_present = truth.any(0)
    return 100 * metrics.average_precision_score(truth[:, is_present], answers[:, is_present])


def ours(photos: list[str], names: Any, targets: np.ndarray, is_tested: np.ndarray) -> np.ndarray:
    with tempfile.TemporaryDirectory() as scratch:
        rows = zip(photos, np.where(is_tested, "test", "train"), *targets.T, strict=True)
        lines = (",".join(map(str, row)) for row in [("path", "split", *names), *rows])
        (table := Path(scratch, "fold.csv")).write_text("\n".join(lines))
        overrides = dict(each.split("=") for each in SET.value)
        cf.finetune(
            table,
            run := Path(scratch, "run"),
            task=TASK.value,
            model=MODEL.value,
            overrides=overrides,
        )
        tested = [photos[at] for at in np.flatnonzero(is_tested)]
        key = "probabilities" if TASK.value == "multilabel" else "outputs"
        return np.array([row[key] for row in cf.predict(run, tested, task="outputs")])


def main(arguments: list[str]) -> None:
    warnings.simplefilter("ignore")
    kind: Any = "tags" if TASK.value == "multilabel" else "numbers"
    opened = open_data(arguments[1], Reading([kind], COLUMNS.value))
    names = opened.names
    splits: Any = opened.sets.values()
    photos = [str(split.path_at(at)) for split in splits for at in range(len(split))]
    targets = np.concatenate([split.targets["target"][split.rows] for split in splits])
    features = {name: frozen_features(photos, view) for name, view in _VIEWS.items()}
    linear, scores = logistic if kind == "tags" else ridge, dict[str, list[Any]]()
    for known, tested in model_selection.KFold(FOLDS.value, shuffle=True, random_state=0).split(
        photos
    ):
        answers = {
            f"linear, {k}": linear(x[known], targets[known], x[tested]) for k, x in features.items()
        }
        answers["finetune"] = ours(photos, names, targets, np.isin(range(len(photos)), tested))
        for name, each in answers.items():
            scores.setdefault(name, []).append(np.atleast_1d(score(targets[tested], each)))
    rows = []
    for name, folds in scores.items():
        means, errors = np.mean(folds, 0), np.std(folds, 0, ddof=1) / np.sqrt(len(folds))
        rows.append([name, *map("{:.3g} ± {:.2g}".format, means, errors)])
    headers = ["", *(["Mean AP"] if kind == "tags" else (f"MAE of {name}" for name in names))]
    print(format_table(headers, rows, range(1, len(headers))))


if __name__ == "__main__":
    app.run(main)
