"""CSV files of paths and labels, as spreadsheets save them."""

import csv
import io

import pytest
from support import write_images

import keras_cnnfam as cf
from keras_cnnfam.data.readers.tables.classes import read_classes
from keras_cnnfam.data.readers.tables.image_table import ImageTable

ROWS = [("im/a, b.png", "crème brûlée"), ("im/é;.png", "007"), ("im/[3]*.png", 'a "b", c')]


def list_table(file):
    by_role = {}
    for entry in read_classes(ImageTable(file), ()).entries:
        by_role.setdefault(entry.role, []).append((entry.path, entry.target))
    return by_role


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
        ("", "is empty"),
        ("path,label\n", "a header, but no rows"),
        ("path,label\nlost.png,a", "No column .* names files that exist"),
        ("0.png\n1.png", "no column of labels"),
        ("path,colour,size\n0.png,a,b", "several columns"),
        ("path,label\n0.png,a\n1.png,", "Line 3 .* no label"),
        ("path,label\n0.png,a\n,b", "Line 3 .* no path"),
        ("path,label\n0.png,a,b\n1.png,c", "Line 2 .* more cells"),
        ("0.png,Cat\n1.png,cat", r"'Cat' \(line 1\) and 'cat'"),
        ("0.png,1\n1.png,1.0", "Spell them alike"),
        ("0.png,cat.\n1.png,cat", "Spell them alike"),
        ("0.png,\uff43\uff41\uff54\n1.png,cat", "Spell them alike"),
        ("path,label,split\n0.png,a,train\n1.png,b,dev", "Line 3 .* split 'dev'"),
        ('path,label\n0.png,"a\n1.png,b\n2.png,b', "line break"),
    ],
)
def test_ambiguous_tables_name_their_cause(text, message, table):
    table.write_text(text)
    with pytest.raises(cf.UsageError, match=message):
        cf.data.load(table)


@pytest.mark.parametrize(
    "text",
    [
        "path,label,is_valid\n0.png,a,False\n1.png,b,False\n2.png,a,True",
        "path,is_train,label\n0.png,1,a\n1.png,1,b\n2.png,0,a",
        "label,path,Usage\na,0.png,Training\nb,1.png,Training\na,2.png,PrivateTest",
        "id,label,dataset\n0,a,train\n1,b,train\n2,a,test",
        "0.png a train\n1.png b train\n2.png a test",
        "image,a,b,set\n0.png,1,0,train\n1.png,0,1,train\n2.png,1,0,test",
    ],
)
def test_other_ways_to_say_the_same(text, table):
    table.write_text(text)
    train, test = ([(x.name, label) for x, label in each] for each in list_table(table).values())
    assert (train, test) == ([("0.png", "a"), ("1.png", "b")], [("2.png", "a")])
    assert next(iter(list_table(table))) == "train"


def test_ids_are_found_in_a_folder_beside_the_table(tmp_path):
    write_images(tmp_path, "train/0.jpg", "train/7.png", "train/x9.png", "test/1.png")
    (table := tmp_path / "train.csv").write_text("label,id\n0,7\n1,x9\n1,0")
    assert [x.name for x, _ in list_table(table)["train"]] == ["7.png", "x9.png", "0.jpg"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label,dataset\n0.png,a,train\n1.png,b,\n2.png,a,test", "Line 3 .* split ''"),
        ("id,label\nlost,rare\n0,a\n1,b", r"lost \(No such file"),
        ("lost,a\n0,a\n1,b", r"lost \(No such file"),
    ],
)
def test_no_row_is_misplaced_or_dropped_in_silence(text, message, table):
    table.write_text(text)
    with pytest.raises(cf.UsageError, match=message):
        cf.data.load(table)


def test_a_list_may_have_spaces_in_its_labels(table):
    table.write_text("0.png golden retriever\n1.png pug")
    assert [label for _, label in list_table(table)["train"]] == ["golden retriever", "pug"]


def test_unused_columns_and_tags_are_pointed_out(table):
    table.write_text("path,label,fold,by\n0.png,a;b,1,x\n1.png,a,2,y\n2.png,b,1,z")
    with pytest.warns(UserWarning, match="not used: fold, by"), pytest.warns(match="like tags"):
        list_table(table)
