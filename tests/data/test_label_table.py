"""CSV files of paths and labels, as spreadsheets save them."""

import csv
import io

import pytest
from support import write_images

import keras_cnnfam as cf
from keras_cnnfam.data.label_table import list_table

ROWS = [("im/a, b.png", "crème brûlée"), ("im/é;.png", "007"), ("im/[3]*.png", 'a "b", c')]


@pytest.fixture
def table(tmp_path):
    write_images(tmp_path, *(path for path, _ in ROWS), *(f"{n}.png" for n in range(4)))
    return tmp_path / "labels.csv"


@pytest.mark.filterwarnings("ignore:.*Western European")
def test_any_mix_of_ordinary_habits_reads_alike(table, rng):
    for _ in range(150):
        rows = [[path, label] for path, label in ROWS]
        if rng.random() < 0.5:
            rows = [[path.replace("/", "\\"), f" {label} "] for path, label in rows]
        elif rng.random() < 0.5:
            rows = [[str(table.parent / path), label] for path, label in rows]
        if rng.random() < 0.7:
            rows = [["File name", rng.choice(["Label", "class", "dessert"])], *rows]
            if rng.random() < 0.5:
                rows = [[n - 1 if n else "", *row] for n, row in enumerate(rows)]
        if rng.random() < 0.5:
            rows = [row[::-1] for row in rows]
        for _ in range(rng.integers(3)):
            rows.insert(rng.integers(len(rows) + 1), [""] * rng.integers(4))
        rows = [["My photos"]] * rng.integers(2) + rows
        text = io.StringIO()
        ending, quoting = rng.choice(["\n", "\r\n", "\r"]), int(rng.integers(2))
        csv.writer(
            text, delimiter=rng.choice(list(",;\t")), lineterminator=ending, quoting=quoting
        ).writerows(rows)
        encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
        table.write_bytes(text.getvalue().encode(encoding))
        expected = [(table.parent / path, label) for path, label in ROWS]
        assert list_table(table) == {"train": expected}, (text.getvalue(), encoding)


def test_a_split_column_and_a_missing_file(table):
    table.write_text("path,set,label\n0.png,Train,a\n1.png,train,b\n2.png,VAL,b\nlost.png,val,a\n")
    with pytest.raises(cf.UsageError, match=r"lost.png \(No such file"):
        cf.data.load(table)
    with pytest.warns(UserWarning, match=r"Skipping .*lost.png"):
        source = cf.data.load(table, skip_unreadable=True)
    assert (len(source.train), source.test.class_counts().tolist()) == (2, [0, 1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "No column"),
        ("path,label\nlost.png,a", "No column .* names files that exist"),
        ("0.png\n1.png", "no column of labels"),
        ("path,colour,size\n0.png,a,b", "several columns"),
        ("path,label\n0.png,a\n1.png,", "Line 3 .* no label"),
        ("path,label\n0.png,a\n,b", "Line 3 .* no path"),
        ("path,label\n0.png,a,b\n1.png,c", "Line 2 .* more cells"),
        ("0.png,Cat\n1.png,cat", r"'Cat' \(line 1\) and 'cat'"),
        ("0.png,1\n1.png,1.0", "Spell them alike"),
        ("path,label,split\n0.png,a,train\n1.png,b,dev", "Line 3 .* split 'dev'"),
        ('path,label\n0.png,"a\n1.png,b\n2.png,b', "line break"),
    ],
)
def test_ambiguous_tables_name_their_cause(text, message, table):
    table.write_text(text)
    with pytest.raises(cf.UsageError, match=message):
        cf.data.load(table)
