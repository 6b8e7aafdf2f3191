"""The user's groups: from a column under any heading, or from a pattern in the path."""

import pytest
from support import paths_of, write_images

import keras_cnnfam as cf
from keras_cnnfam.data.opening import open_data
from keras_cnnfam.data.reading import Reading

ROWS = range(60)


def opened(tmp_path, group=None, **columns):
    write_images(tmp_path, *(f"{n}.png" for n in ROWS))
    columns = {"path": lambda n: f"{n}.png", "label": lambda n: "ab"[n // 3 % 2], **columns}
    lines = [",".join(str(cell(n)) for cell in columns.values()) for n in ROWS]
    (tmp_path / "t.csv").write_text("\n".join([",".join(columns), *lines]))
    return open_data(tmp_path / "t.csv", Reading(["classes"], group=group))


@pytest.mark.filterwarnings("ignore:Columns of")
@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"who": lambda n: f"s{n // 3}"}, "who"),
        ({"Tier": lambda n: n // 3}, "Tier"),
        ({"age": lambda n: 20 + n % 10, "cow_id": lambda n: n // 3}, "cow_id"),
        ({"lesion_id": lambda n: n // 2, "person_id": lambda n: n // 6}, "person_id"),
        ({"width": lambda n: 100 + n % 10}, None),  # It repeats, but says nothing of the label.
        ({"site": lambda n: "xyz"[n % 3]}, None),
        ({"image_id": lambda n: n}, None),
        ({"label": lambda n: f"c{n % 10}", "class_id": lambda n: n % 10}, None),
    ],
)
def test_a_column_of_ids_gives_the_groups_whatever_its_heading(columns, expected, tmp_path):
    assert opened(tmp_path, **columns).group == expected


def test_the_user_may_name_the_column_or_none(tmp_path):
    columns = {"site": lambda n: ("7", "007", "7.0", "8")[n % 4], "who": lambda n: f"s{n // 3}"}
    with pytest.warns(UserWarning, match="not used: who"):
        assert len(set(opened(tmp_path, "Site", **columns).sets["train"].groups)) == 2
    with pytest.warns(UserWarning, match="not used: site, who"):
        assert opened(tmp_path, "none", **columns).sets["train"].groups is None
    with pytest.raises(cf.UsageError, match="sight is no column, and matches no path"):
        opened(tmp_path, "sight")


@pytest.mark.parametrize("pattern", [r"^p(\d+)_", r"/p(\d+)_", r"p\d+(?=_)"])
def test_a_pattern_finds_groups_in_paths(pattern, tmp_path):
    write_images(tmp_path, *(f"{'ab'[n % 2]}/p{n // 4}_{n}.png" for n in range(80)))
    source = cf.data.load(tmp_path, group=pattern)
    train, test = ({x.name.split("_")[0] for x in paths_of(y)} for y in (source.train, source.test))
    assert test and not train & test


def test_groups_are_refused_for_arrays(small_npz):
    with pytest.raises(cf.UsageError, match="is for image files"):
        cf.data.load(small_npz, group="(x)")
