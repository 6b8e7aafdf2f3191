"""Large photos in tiles, against a stand-in detector that misses small objects."""

import numpy as np
import pytest

from keras_cnnfam.tasks.detection import tiles

INPUT, LEAST_SEEN = 100, 6  # pixels


def detector_of(objects, least_seen=LEAST_SEEN):
    """It finds what a window shows of each object, if that is large enough once shrunk."""
    asked = []

    def look(windows):
        asked.extend(windows)
        rows = []
        for window in windows:
            corner, sides = window[:2], window[2:] - window[:2]
            shown = np.clip(objects - np.tile(corner, 2), 0, np.tile(sides, 2))
            sizes = (shown[:, 2:] - shown[:, :2]) * INPUT / sides
            boxes = shown[sizes.min(1) >= least_seen].tolist()
            rows.append(
                {"labels": ["a"] * len(boxes), "scores": [0.9] * len(boxes), "boxes": boxes}
            )
        return rows

    return look, asked


def found_in(objects, sides, zoom):
    look, asked = detector_of(objects)
    (whole,) = look(np.array([[0, 0, sides[1], sides[0]]]))
    return tiles.look_closer(whole, sides, zoom, 1.0, 0.5, look)["boxes"], len(asked) - 1


@pytest.mark.parametrize("seed", range(20))
def test_each_small_object_is_found_once_and_whole(seed):
    rng = np.random.default_rng(seed)
    sides = tuple(rng.integers(700, 1200, 2).tolist())
    cells = np.array([(x, y) for x in range(0, 650, 50) for y in range(0, 650, 50)])
    corners = rng.permutation(cells)[:40] + rng.integers(0, 10, (40, 2))
    objects = np.hstack([corners, corners + rng.integers(24, 38, (40, 2))])
    boxes, _ = found_in(objects, sides, zoom=4)
    assert sorted(boxes) == sorted(objects.tolist())


@pytest.mark.parametrize("seed", range(20))
def test_objects_wider_than_the_overlap_are_found_across_seams(seed):
    """Only the closest tiles, of 250 pixels, show them, and those overlap by 62."""
    rng = np.random.default_rng(seed)
    cells = np.array([(x, y) for x in range(100, 900, 200) for y in range(100, 900, 200)])
    corners = rng.permutation(cells)[:12] + rng.integers(0, 70, (12, 2))
    objects = np.hstack([corners, corners + rng.integers(90, 120, (12, 2))])
    look, asked = detector_of(objects, least_seen=25)
    nothing = {"labels": [], "scores": [], "boxes": []}
    found = tiles.look_closer(nothing, (1000, 1000), 4, 1.0, 0.5, look)
    assert sorted(found["boxes"]) == sorted(objects.tolist())
    assert np.min(asked) >= 0 and np.max(asked) <= 1000


def test_a_large_object_survives_among_small_ones():
    objects = np.array([[100, 100, 700, 700], *([x, 800, x + 30, 830] for x in range(0, 900, 90))])
    assert sorted(found_in(objects, (1000, 1000), zoom=4)[0]) == sorted(objects.tolist())


def test_a_photo_that_is_only_sharper_keeps_its_answer_after_one_look():
    objects = np.array([[100, 100, 400, 400], [600, 500, 900, 950]])
    assert found_in(objects, (1000, 1000), zoom=16)[0] == objects.tolist()
    assert found_in(objects, (1000, 1000), zoom=16)[1] <= 9


@pytest.mark.parametrize(("wide_score", "count"), [(0.85, 1), (0.55, 4)])
def test_pieces_replace_a_box_only_if_they_are_clearly_surer(wide_score, count):
    pieces = np.array([[x, y, x + 40, y + 40] for x in (110, 200) for y in (110, 200)])
    whole = {"labels": ["a"], "scores": [wide_score], "boxes": [[100, 100, 260, 260]]}
    found = tiles.look_closer(whole, (1000, 1000), 4, 1.0, 0.5, detector_of(pieces)[0])
    assert len(found["boxes"]) == count


def test_tiles_overrule_what_the_whole_view_took_a_shrunken_object_for():
    objects = np.array([[x, y, x + 30, y + 30] for x in range(20, 900, 150) for y in (50, 500)])
    whole = {"labels": ["speck"], "scores": [0.95], "boxes": [objects[3].tolist()]}
    found = tiles.look_closer(whole, (1000, 1000), 4, 1.0, 0.5, detector_of(objects)[0])
    assert found["labels"] == ["a"] * len(objects)
