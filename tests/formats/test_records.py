"""The check of cards and records: what is refused by name, and what is let through."""

import json

import pytest
from support import ROOT

import keras_cnnfam as cf
from keras_cnnfam.formats.card import Card, View
from keras_cnnfam.formats.familiar import Familiar
from keras_cnnfam.formats.records import checked, read_record

RUN = ROOT / "tests/stored/v1/run"
CARD = Card(
    View(8, width=12),
    ("a", "b"),
    thresholds=(0.5, 0.25),
    places=((1.0, 2.0), (3.0, 4.0)),
    familiar=Familiar("AAAAAA==", 2, 0.5, "f"),
)
STORED = json.loads(json.dumps(CARD.to_json()))


def test_a_card_comes_back_equal_whatever_else_it_holds():
    assert Card.from_json(STORED | {"note": [1], "columns": None}) == CARD


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 4}, "version 4.*Upgrade"),
        ({"format_version": True}, "not from keras_cnnfam.*format_version"),
        ({"class_names": ["a", 1]}, r"class_names\[1\]"),
        ({"class_names": ["a"], "places": []}, "thresholds lack their names"),
        ({"white": True}, "white"),
        ({"view": {"size": 8}}, "crop_fraction"),
        ({"view": STORED["view"] | {"size": 0}}, "size must be a whole number"),
        ({"familiar": STORED["familiar"] | {"width": 3}}, "familiar"),
    ],
)
def test_a_damaged_card_is_refused_by_name(change, message):
    with pytest.raises(cf.UsageError, match=f"^The card of m.keras .*{message}"):
        Card.from_json(STORED | change, "m.keras")


@pytest.mark.parametrize(("names", "task"), [(None, "embedding"), (["a"], None)])
def test_a_first_version_student_without_names_gives_embeddings(names, task):
    view = {"size": 8, "crop_fraction": 1, "keep_aspect": True, "interpolation": "bilinear"}
    old = {"format_version": 1, "view": view, "recipe": "distill", "class_names": names}
    assert Card.from_json(old).task == task


def test_a_recipes_record_may_have_other_keys_but_not_other_types():
    record = read_record(RUN / "recipe.json")
    record["recipe"] |= {"novel": [1], "transfer": {}}
    record["recipe"]["data"]["novel"] = record["data"]["novel"] = "x"
    assert checked(record, "recipe.json", "It", 1) is record
    record["data"]["test"]["images"] = "3"
    with pytest.raises(cf.UsageError, match=r"It is damaged.*data\.test\.images"):
        checked(record, "recipe.json", "It", 1)


def test_a_tasks_own_figures_are_checked_too():
    metrics = read_record(RUN / "metrics.json") | {"within 5 km": 0.5, "by_column": {"a": 1}}
    checked(metrics, "metrics.json", "It", 1)
    with pytest.raises(cf.UsageError, match="within 5 km"):
        checked(metrics | {"within 5 km": "half"}, "metrics.json", "It", 1)
