"""Tags, numbers and places as people write them, and the task that data is taken to be for."""

import csv
import io

import numpy as np
import pytest
from PIL import Image
from PIL.TiffImagePlugin import IFDRational
from shapes import draw_scenes, write_voc
from support import write_images

import keras_cnnfam as cf
from keras_cnnfam.data.opening import open_data
from keras_cnnfam.data.readers.guessing import kind_of_table
from keras_cnnfam.data.readers.tables import numbers, places, tags
from keras_cnnfam.data.readers.tables.image_table import ImageTable
from keras_cnnfam.data.reading import Reading
from keras_cnnfam.task_names import TASK_FOR


def task_for(data):
    if str(data).endswith((".csv", ".txt")):
        return TASK_FOR[kind_of_table(ImageTable(data), ())]
    return TASK_FOR[open_data(data, Reading()).kind]


def open_targets(data, kind):
    return open_data(data, Reading([kind]))


def values_of(listing):
    return np.array([entry.target for entry in listing.entries])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write_images(root := tmp_path_factory.mktemp("photos"), *(f"{n}.png" for n in range(40)))
    return root


def table(folder, header, cells, delimiter=","):
    """`cells` is what follows each row's path, as it is typed."""
    lines = [f"path{delimiter}{header}"] * bool(header)
    lines += [f"{n}.png{delimiter}{text}" for n, text in enumerate(cells)]
    (folder / "table.csv").write_text("\n".join(lines), "utf-8")
    return folder / "table.csv"


def tags_in(file, columns=()):
    listed = tags.read_tags(ImageTable(file), columns)
    return [
        {x for x, has in zip(listed.names, row, strict=True) if has} for row in values_of(listed)
    ]


def test_tags_read_alike_however_they_are_written(folder, rng):
    names = np.array(["café", "dog", "night", "x-ray"])
    for _ in range(60):
        truth = np.concatenate([np.eye(4), np.ones((1, 4)), rng.random((15, 4))]) > 0.6
        each, form = [rng.permutation(names[row]).tolist() for row in truth], rng.integers(5)
        header, rows = ["tags"], [[rng.choice([" ", ",", ", ", ";", "|"]).join(x)] for x in each]
        if form == 0:
            separator = rng.choice([" ", ",", ", ", ";", " | "])
            rows = [[separator.join(x)] for x in each]
        elif form == 1:
            rows = [[repr(x)] for x in each]
        elif form == 2:
            rows = each
        elif form == 3:
            words = rng.choice(
                [("0", "1"), ("-1", "1"), ("FALSE", "TRUE"), ("", "x"), ("0.0", "1.0")]
            )
            header, rows = names.tolist(), words[truth.astype(int)].tolist()
        lines = [[f"{n}.png", *row] for n, row in enumerate(rows)]
        if form == 4:
            lines = [[f"{n}.png", tag] for n, x in enumerate(each) for tag in x or [""]]
        text = io.StringIO()
        csv.writer(text, delimiter=rng.choice(list(",;\t"))).writerows([["file", *header], *lines])
        (file := folder / "tags.csv").write_text(
            text.getvalue(), rng.choice(["utf-8-sig", "utf-16"])
        )
        assert tags_in(file) == list(map(set, each)), text.getvalue()
        assert task_for(file) == "multilabel", text.getvalue()


def test_a_tag_may_have_spaces_where_something_else_parts_them(folder):
    file = table(folder, "tags", ['"hot dog;Paris, France"', "dog", '"dog, hot dog"'])
    assert tags_in(file) == [{"hot dog", "Paris, France"}, {"dog"}, {"dog", "hot dog"}]


def test_one_comma_does_not_join_the_tags_that_spaces_part(folder):
    cells = ["cat", "dog", "cow", "cat dog", "cow dog", '"cat, cow"']
    assert tags_in(table(folder, "tags", cells))[3:] == [
        {"cat", "dog"},
        {"cow", "dog"},
        {"cat", "cow"},
    ]


def test_a_typeset_minus_is_read(folder):
    file = table(folder, "a,b", [f"\u2212{n}.25,{n}.5" for n in range(8)])
    assert values_of(numbers.read_numbers(ImageTable(file), ()))[1].tolist() == [-1.25, 1.5]


def test_celebas_own_list_is_read(tmp_path):
    write_images(tmp_path / "img_align_celeba", "1.jpg", "2.jpg")
    (file := tmp_path / "list_attr.txt").write_text("2\nBald Young \n1.jpg -1  1\n2.jpg  1  1\n")
    assert tags_in(file) == [{"Young"}, {"Bald", "Young"}]
    assert task_for(file) == "multilabel"


def test_numbers_read_alike_in_any_locale(folder, rng):
    for _ in range(60):
        values = (rng.normal(size=12) * 10.0 ** rng.integers(-1, 7, 12)).round(
            places := rng.integers(1, 5)
        )
        values[0], (point, group) = 0.5, rng.choice([".,", ",.", ", ", ".'", ",\u202f", "._", ",_"])
        symbol = rng.choice(["{}", "{} €", "{}%"])
        marks = {ord("."): point, ord(","): group.strip("_")}
        cells = [symbol.format(f"{value:,.{places}f}".translate(marks)) for value in values]
        file = table(folder, "price", [f'"{cell}"' for cell in cells], rng.choice(list(",;\t")))
        listed = numbers.read_numbers(ImageTable(file), ())
        np.testing.assert_allclose(values_of(listed)[:, 0], values, err_msg=str(cells))


def test_ids_and_text_are_not_targets(folder):
    file = table(folder, "id,Weight (kg),note,patient_id,age", ["7,1.5,a,3,40", "8,2e1,b,4,50"])
    listed = numbers.read_numbers(ImageTable(file), ())
    assert (listed.names, values_of(listed).tolist()) == (
        ["Weight (kg)", "age"],
        [[1.5, 40], [20, 50]],
    )
    assert numbers.read_numbers(ImageTable(file), ["AGE"]).names == ["age"]


@pytest.mark.parametrize(
    ("kind", "header", "cells", "message"),
    [
        ("numbers", "a", ['"1,234"', "5"], "Line 2 .* could be 1234 or 1.234"),
        ("numbers", "a", ["1.5", "2", "n/a"], "Line 4 .* 'n/a' is not a number"),
        ("numbers", "a", ["1.5", "2", "nan"], "'nan' is not a number"),
        ("numbers", "a", ["1.5", "2", "1e99"], "not a number under"),
        ("numbers", "a,b", ["1.5,2", "2,", "3,4"], "Line 3 .* has no b"),
        ("numbers", "a", ["1,5", "2,5"], "more cells than the header"),
        ("numbers", "a,a", ["1,5", "2,5"], "a name each"),
        ("numbers", "a", ["cat", "dog"], "no column of numbers"),
        ("tags", "tags", ["Cat dog", "cat"], "Spell them alike"),
        ("tags", "a,b,c", ["1,0,1"] * 15 + ["1,0,l"], "Line 17 .* 'l' for c"),
        ("tags", "colour,size", ["red,big", "blue,small"], "Give --columns"),
        ("places", "lat,lon", ["151.2,-33.9"], "swapped"),
        ("places", "lat,lon", ["48 E,2 N"], "not degrees"),
        ("places", "lat,lon", [",", "0,0"], "No photo"),
    ],
)
def test_a_doubtful_table_names_its_cause(kind, header, cells, message, folder):
    with pytest.raises(cf.UsageError, match=message):
        open_targets(table(folder, header, cells), kind)


@pytest.mark.parametrize(
    ("header", "cells", "task"),
    [
        ("label", ["golden retriever", "labrador retriever", "pug"], "classification"),
        ("label", ["cheese", "cake", "cheese cake"], "classification"),
        ("label", ['"Paris, France"', '"Lyon, France"', '"Rome, Italy"'], "classification"),
        (
            "label",
            ["red car", "red van", "blue car", "blue van", "tan car", "tan van"],
            "classification",
        ),
        ("tags", ["cat", "dog"], "classification"),
        ("class", ["1.1", "1.10", "1.1", "1.10"], "classification"),
        ("label,weight", ["cat,1.5", "dog,2.5"], "classification"),
        ("label", range(40), "classification"),
        ("a,b", ["0,1", "1,0"], "classification"),
        ("ill", "0101", "classification"),
        ("labels", ["cat", "dog", "cat dog", "cow", "cow dog"], "multilabel"),
        ("", ["cat;dog", "cat", "dog"], "multilabel"),
        ("", ["cat,dog", "cat", "dog"], "multilabel"),
        ("label_1,label_2", ["cat,dog", "cat,"], "multilabel"),
        ("id,a,b", ["5,0,1", "6,1,1"], "multilabel"),
        ("weight", ["1.5", "2.25", "3"], "regression"),
        ("target", ['"1,5"', '"2,25"', "3"], "regression"),
        ("weight,Remarks", ["1.5,", "2.5,blurred"], "regression"),
        ("a,b,seen by", ["1,1,", "0,1,me"], "multilabel"),
        ("weight,count", ["1.5,2", "2.5,3"], "regression"),
        ("Latitude,Longitude,city", ["1.5,2,a", "2.5,3,b"], "geolocation"),
        ("age", range(40), None),
        ("red,white", ["3,4", "5,6"], None),
        ("kind,weight", ["cat,1.5", "dog,2.5"], None),
    ],
)
def test_the_task_of_a_table(header, cells, task, folder):
    if task is None:
        with pytest.raises(cf.UsageError, match="Give --task regression"):
            task_for(table(folder, header, cells))
    else:
        assert task_for(table(folder, header, cells)) == task


def test_repeated_whole_numbers_stay_classes_with_a_hint(folder):
    with pytest.warns(UserWarning, match="read as 4 classes.*--task regression"):
        assert task_for(table(folder, "count", [n % 4 for n in range(40)])) == "classification"


def test_the_task_of_arrays(rng):
    images = np.zeros((6, 4, 4), "uint8")
    kinds = {"classification": np.eye(6), "multilabel": np.tri(6), "regression": rng.random(6)}
    for task, labels in kinds.items():
        assert task_for((images, labels)) == task
    located = cf.data.from_arrays({"image": images, "lon": rng.random(6), "lat": np.full(6, 9)})
    assert task_for(located) == "geolocation"
    assert (open_targets(located, "places").sets["train"].targets["target"][:, 0] == 9).all()


@pytest.mark.parametrize(
    "cell", ["-33.865", "-3.3865E+01", "33,865 S", "S 33.865°", "33°51'54\"S", "\u221233° 51.9'"]
)
def test_degrees_as_people_write_them(cell):
    assert places.as_degrees(cell, "NS") == pytest.approx(-33.865)


def test_positions_come_from_exif_and_photos_without_are_named(tmp_path):
    unused, nothing = IFDRational(0, 0), (0.0, 0.0, 0.0)
    positions = {
        "sydney": {1: "S", 2: (33.0, 51.0, 54.0), 3: "E", 4: (151.0, 12.5, unused)},
        "lima": {1: "S", 2: (12.0, 3.0, 0.0), 3: "W", 4: (77.0, 3.0, 0.0)},
        "no_fix": {1: "N", 2: nothing, 3: "E", 4: nothing},
        "no_side": {2: (12.0, 3.0, 0.0), 4: (77.0, 3.0, 0.0)},
        "none": {},
    }
    for shade, (name, gps) in enumerate(positions.items()):
        (exif := Image.Exif())[0x8825] = gps
        Image.new("L", (4, 4), 40 * shade).save(tmp_path / f"{name}.jpg", exif=exif)
    with pytest.raises(cf.UsageError, match="has no class folders"):
        task_for(tmp_path)  # Positions are never read unasked.
    with pytest.warns(UserWarning, match="3 photo.*no_fix.jpg.*no_side.jpg.*none.jpg"):
        found = open_targets(tmp_path, "places").sets["train"].targets["target"]
    np.testing.assert_allclose(found, [(-12.05, -77.05), (-33.865, 151.20833)], atol=1e-4)


def test_boxes_give_tags_and_counts(tmp_path):
    write_voc(tmp_path, scenes := draw_scenes(8))
    counts = [
        [sum(x[0] == name for x in each) for name in ("blue", "red")] for _, each in scenes.values()
    ]
    for kind, wanted in (("numbers", counts), ("tags", np.minimum(counts, 1))):
        opened = open_targets(tmp_path, kind)
        assert (opened.names, opened.sets["train"].kind) == (("blue", "red"), kind)
        np.testing.assert_array_equal(opened.sets["train"].targets["target"], wanted)
