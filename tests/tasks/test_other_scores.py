"""The figures, losses and cells of the other tasks, against scikit-learn and their definitions."""

import itertools
from collections import Counter

import numpy as np
import pytest
import s2cell
import tensorflow as tf
from sklearn import linear_model, metrics, neighbors
from support import SHARED_DATA

from keras_cnnfam.tasks.embedding import losses, scores
from keras_cnnfam.tasks.embedding.batches import in_groups, turned_by_identity
from keras_cnnfam.tasks.geolocation.cells import Cells
from keras_cnnfam.tasks.geolocation.sphere import kilometres, shares_within
from keras_cnnfam.tasks.multilabel.scores import best_thresholds, score_tags, shares
from keras_cnnfam.tasks.regression.scores import score_values
from keras_cnnfam.tasks.ridge import RidgeSums

COORDINATES = SHARED_DATA / "photo_coordinates/coordinates.csv"


def test_tags_agree_with_scikit_learn(rng):
    for _ in range(20):
        truth = rng.random((40, 3)) < 0.4
        found = np.round(0.1 + 0.5 * rng.random((40, 3)) + 0.3 * truth, 1).astype("float32")
        assert score_tags(1.0 * truth, found) == pytest.approx(
            {
                "mean_ap": metrics.average_precision_score(truth, found),
                "baseline_mean_ap": metrics.average_precision_score(truth, np.zeros_like(found)),
                "loss": metrics.log_loss(truth.ravel(), found.ravel()),
            }
        )
        given = found >= np.float32(best_thresholds(found, truth))
        theirs = metrics.precision_recall_fscore_support(truth, given, average="micro")
        assert [*shares(truth, given).values()] == pytest.approx(theirs[:3])
        for is_true, column, is_given in zip(truth.T, found.T, given.T, strict=True):
            precision, recall, _ = metrics.precision_recall_curve(is_true, column)
            best = np.max(2 * precision * recall / (precision + recall))
            assert shares(is_true, is_given)["f1"] == pytest.approx(best)


def test_numbers_agree_with_scikit_learn(rng):
    wanted = rng.normal(1e4, (1, 1000, 0), (30, 3)).astype("float32")
    found = wanted + rng.normal(0, 2, (30, 3)).astype("float32")
    ours = score_values("abc", np.ones(3), wanted, found)
    peers = (metrics.mean_absolute_error, metrics.root_mean_squared_error, metrics.r2_score)
    for name, peer in zip(("mae", "rmse", "r2"), peers, strict=True):
        theirs = peer(wanted.astype(float), found.astype(float), multioutput="raw_values")
        assert [*ours[name].values()] == pytest.approx(theirs)


@pytest.mark.parametrize("images", [40, 300])
def test_the_solved_head_is_bayesian_ridge(images, rng):
    features = rng.normal(3, 1, (images + 100, 20))
    targets = features @ rng.normal(size=20) + rng.normal(5, 3, images + 100)
    sums = RidgeSums()
    for rows in np.array_split(np.arange(images), 3):
        sums.add(features[rows], targets[rows, None])
    (kernel, bias), peer = sums.solve(), linear_model.BayesianRidge()
    theirs = peer.fit(features[:images], targets[:images]).predict(features[images:])
    assert metrics.r2_score(theirs, features[images:] @ kernel + bias) > 0.995


def test_embeddings_agree_with_scikit_learn(rng, monkeypatch):
    monkeypatch.setattr(scores, "_PAIRS_AT_ONCE", 1000)
    for far in (0.001, 0.01, 0.3):
        labels = rng.permutation(np.arange(90) % 15)
        vectors = scores.unit(rng.normal(size=(15, 6))[labels] + rng.normal(0, 0.6, (90, 6)))
        ours, pairs = scores.score_vectors(labels, vectors, far), np.triu_indices(90, 1)
        nearest = neighbors.NearestNeighbors().fit(vectors).kneighbors(n_neighbors=8)[1]
        for k in scores.RANKS:
            assert ours[f"recall_at_{k}"] == (labels == labels[nearest[:, :k]].T).any(0).mean()
        is_same, cosines = np.equal.outer(labels, labels)[pairs], (vectors @ vectors.T)[pairs]
        false, true, _ = metrics.roc_curve(is_same, cosines, drop_intermediate=False)
        assert ours["val_at_far"] == pytest.approx(true[false <= far].max())
        assert np.mean(cosines[~is_same] > ours["threshold"] + 1e-6) <= far


def test_a_model_that_gives_one_vector_scores_nothing():
    figures = scores.score_vectors(np.arange(40) % 4, scores.unit(np.ones((40, 3))), 0.001)
    assert figures["recall_at_8"] == figures["val_at_far"] == 0


def test_the_losses_are_their_definitions(rng):
    labels = np.array([0, 1, 0, 2, 1, 0, 3, 2, 0])
    vectors = scores.unit(rng.normal(size=(9, 3)))
    triplets, softmaxes = np.zeros((2, 9))
    for at, (vector, label) in enumerate(zip(vectors, labels, strict=True)):
        distances = np.square(vectors - vector).sum(1)
        others, own = distances[labels != label], (labels == label) & (np.arange(9) != at)
        if own.any():
            chosen = [min(others[others > x], default=others.max()) for x in distances[own]]
            triplets[at] = np.maximum(distances[own] - chosen + 0.2, 0).mean()
            members = [own, *(labels == x for x in set(labels) - {label})]
            cosines = scores.unit(np.array([vectors[x].mean(0) for x in members])) @ vector
            logits = 16 * (cosines - 0.2 * np.eye(4)[0])
            softmaxes[at] = np.log(np.exp(logits).sum()) - logits[0]
    for name, wanted in (("triplet", triplets), ("softmax", softmaxes)):
        with tf.GradientTape() as tape:
            tape.watch(watched := tf.constant(vectors))
            found = losses.LOSSES[name](watched, tf.constant(labels), 0.2)
        np.testing.assert_allclose(found, wanted, atol=1e-4)
        assert np.isfinite(tape.gradient(found, watched)).all()
        assert not np.any(losses.LOSSES[name](watched, tf.zeros(9, "int64"), 0.2))


@pytest.mark.parametrize("parts", [1, 2, 3])
def test_every_part_of_a_batch_holds_whole_groups(parts, rng):
    labels = rng.permutation(np.arange(240) % 30)
    order = in_groups(labels, 4, np.random.RandomState(0), parts)
    assert sorted(order) == list(range(240))
    for batch, part in itertools.product(order.reshape(-1, 24), range(parts)):
        assert not (np.bincount(labels[batch[part::parts]]) % 4).any()


def test_an_identity_is_turned_as_one_and_every_way_in_time(rng):
    images, seen = np.tile(np.arange(4.0).reshape(2, 2, 1), (8, 1, 1, 1)), Counter()
    for _ in range(160):
        labels = np.repeat([0, *rng.integers(1, 500, 3)], 2)
        turned = turned_by_identity(tf.constant(images), tf.constant(labels)).numpy()
        np.testing.assert_array_equal(turned[::2], turned[1::2])
        seen[turned[0].tobytes()] += 1
    assert len(seen) == 8 and min(seen.values()) > 8


def test_distances_agree_with_scikit_learn(rng):
    first, second = rng.uniform((-90, -180), (90, 180), (2, 50, 2))
    theirs = metrics.pairwise.haversine_distances(np.radians(first), np.radians(second))
    np.testing.assert_allclose(kilometres(first, second), 6371 * theirs.diagonal())


def test_cells_hold_their_photos_within_the_limits(rng):
    centres = rng.uniform((-80, -179), (80, 179), (12, 2))
    places = centres[rng.integers(12, size=600)] + rng.normal(0, 0.2, (600, 2))
    cells = Cells.partition(np.concatenate([places, [(48.8584, 2.2945)] * 50]), 30, 4)
    held = cells.holding(places)
    assert min(counts := np.bincount(held[held >= 0])[np.unique(held[held >= 0])]) >= 4
    assert max(counts) <= 30 and (held < 0).any()
    for place, number in zip(places[held >= 0], held[held >= 0], strict=True):
        level = s2cell.token_to_level(token := cells.tokens[number])
        assert s2cell.lat_lon_to_token(*place.tolist(), level) == token
    assert kilometres(places, cells.places[cells.nearest(places)]).max() < 150
    (tower,) = cells.holding(np.array([(48.8584, 2.2945)]))  # which no split can thin out
    assert s2cell.token_to_parent_token(cells.tokens[tower], 10) == "47e66f"


@pytest.mark.slow
@pytest.mark.skipif(not COORDINATES.exists(), reason="needs the coordinates")
@pytest.mark.parametrize(
    ("limits", "counts", "of_centres", "of_means"),
    [
        ((1000, 50), (218, 78_533), (0.2, 10.8, 62.2, 88.0, 97.2), (1.3, 22.2, 74.0, 92.3, 97.7)),
        ((200, 10), (1121, 78_589), (5.9, 36.6, 83.5, 95.0, 97.7), (9.7, 51.2, 89.1, 96.7, 97.9)),
    ],
)
def test_real_positions_give_the_reference_cells(limits, counts, of_centres, of_means):
    """The reference has no floor on a cell's size."""
    places = np.loadtxt(COORDINATES, "float32", delimiter=",", skiprows=1)
    cells, others = Cells.partition(places[:80_000], *limits, finest_km=0), places[80_000:]
    assert (len(cells.tokens), np.sum(cells.holding(places[:80_000]) >= 0)) == counts
    held, centres = cells.holding(others), np.array([*map(s2cell.token_to_lat_lon, cells.tokens)])
    for answers, wanted in ((centres, of_centres), (cells.places, of_means)):
        within = shares_within(np.where(held >= 0, kilometres(others, answers[held]), np.inf))
        assert [100 * share for share in within.values()] == pytest.approx(wanted, abs=0.051)


def test_a_least_penalty_is_in_units_of_an_images_spread(rng):
    features = rng.normal(size=(20, 50))
    targets = features @ rng.normal(size=(50, 2))  # so exact that the evidence wants no penalty
    sums = RidgeSums()
    sums.add(features, targets)
    penalty = 30 * features.var(axis=0).sum()
    wanted = linear_model.Ridge(penalty).fit(features, targets).coef_.T
    np.testing.assert_allclose(sums.solve(True, least_penalty=30)[0], wanted, atol=1e-8)
