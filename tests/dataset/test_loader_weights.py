"""Epochs that are drawn by weights."""

from collections import Counter

import numpy as np
import pytest
from dataset.samples import KEY, column, encoded, ids, noise, opened, plain, write

import recordsmith as rs

LABEL, OBJECTS = "image/class/label", "image/object/class/label"


def stored(folder, key, values, **options):
    return rs.open(write(folder / "a", {key: values}, **options))


def assert_drawn_in_proportion(loader, weights, epochs):
    counts = np.bincount([n for _ in range(epochs) for n in ids(loader)], minlength=len(weights))
    chances = np.array(weights) / sum(weights)
    assert counts.sum() == epochs * len(weights)
    expected = counts.sum() * chances
    assert (abs(counts - expected) <= 4.5 * np.sqrt(expected * (1 - chances))).all()


@pytest.mark.parametrize("scale", [1e-300, 1, 1e300])
def test_records_come_in_proportion(tmp_path, scale):
    data, weights = stored(tmp_path, "other", range(50)), [0, 1, 2, 7, 0] * 10
    assert_drawn_in_proportion(rs.Loader(data, 50, weights=np.array(weights) * scale), weights, 80)


def test_draws_are_independent_and_follow_from_the_seed_and_the_epoch(tmp_path):
    data, ones = stored(tmp_path, "other", range(4000)), [1] * 4000
    loader = rs.Loader(data, 1000, weights=ones)
    first, second = ids(loader), ids(loader)
    assert len(set(first)) / 4000 == pytest.approx(1 - 1 / np.e, abs=0.02)
    assert ids(rs.Loader(data, 300, weights=np.ones(4000, bool), shuffle=True)) == first
    ranks = (rs.Loader(data, 300, weights=ones, rank=n, world_size=3) for n in range(3))
    assert Counter(n for each in ranks for n in ids(each)) == Counter(first)
    assert set(second) != set(first) != set(ids(rs.Loader(data, 1000, weights=ones, seed=1)))


def test_repeats_are_spread_over_an_epoch_of_many_windows(tmp_path, monkeypatch):
    monkeypatch.setattr("recordsmith._dataset.stored._WINDOW_BYTES", 200_000)
    data, weights = stored(tmp_path, "other", range(20_000)), np.ones(20_000)
    weights[7] = 1000
    places = np.flatnonzero(np.array(ids(rs.Loader(data, 2000, weights=weights))) == 7)
    tenths = np.bincount(places // 2000, minlength=10)
    assert 55 < tenths.min() <= tenths.max() < 140


def test_a_record_that_is_drawn_again_gets_another_crop(tmp_path):
    data = opened(tmp_path, [encoded(noise(n, 120, 100)) for n in range(12)])
    options = {"size": 8, "fit": "random", "weights": [0] * 11 + [1]}
    batches = list(rs.Loader(data, 5, workers=1, **options))
    assert ids(batches) == [11] * 12
    assert len({picture.tobytes() for picture in column(batches, KEY)}) == 12
    assert plain(rs.Loader(data, 5, workers=3, **options)) == plain(batches)


def test_an_error_names_the_stored_record(tmp_path):
    files = [encoded(noise(n)) for n in range(20)]
    files[17] = files[17][:100]
    with pytest.raises(rs.Error, match=r"pictures\.tfrecord.*record 17|record 17.*pictures\."):
        list(rs.Loader(opened(tmp_path, files)[10:], 4, size=8, weights=np.arange(10) == 7))


def test_other_weights_are_refused_in_mid_epoch(tmp_path):
    data = stored(tmp_path, "other", range(6))
    loader = rs.Loader(data, 2, weights=range(6))
    start, _, state = loader.state_dict(), next(iter(loader)), loader.state_dict()
    for weights in None, [0, 1, 2, 3, 5, 4]:
        other = rs.Loader(data, 2, shuffle=True, weights=weights)
        other.load_state_dict(start)
        with pytest.raises(rs.Error, match="the weights differ"):
            other.load_state_dict(state)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 2], "needs 3 numbers, one a record, not 2"),
        ([[1], [2], [3]], r"not the shape \(3, 1\)"),
        ([1, -1, 1], r"weights\[1\] is -1"),
        ([1, 1, np.nan], r"weights\[2\] is nan"),
        ([np.inf, 1, 1], r"weights\[0\] is inf"),
        ([0, 0, 0], "all weights are 0"),
        *((bad, "a number for each") for bad in ("even", 1, {0: 1}, ["1"] * 3, [1, [2], None])),
    ],
)
def test_bad_weights_are_refused(tmp_path, weights, message):
    with pytest.raises(rs.Error, match=message):
        rs.Loader(stored(tmp_path, "other", range(3)), 2, weights=weights)


@pytest.mark.parametrize(
    ("key", "labels", "weights"),
    [
        (LABEL, [5, 5, 5, 5, 900, 0, 0], [1, 1, 1, 1, 4, 2, 2]),
        (LABEL, [[0], [0], [0], [0, 1], [1, 2]], [1, 1, 1, 3, 6]),
        (OBJECTS, [[1, 1, 1, 1], [1], [1], [1, 2], None, None], [1, 1, 1, 5, 2, 2]),
    ],
)
def test_balanced_gives_each_class_an_equal_part(tmp_path, key, labels, weights):
    data = stored(tmp_path, key, labels * 4)
    assert_drawn_in_proportion(rs.Loader(data, 50, weights="balanced"), weights * 4, 100)


@pytest.mark.parametrize(
    ("key", "labels", "message"),
    [
        ("other", [0, 1, 2], "the records have none"),
        (LABEL, [0, None, 1], "record 1.* has no 'image/class/label'"),
        (LABEL, [0, 1, -1], "record 2.* has a negative"),
        (LABEL, [[0, 1], [1, 0], [1, 0]], r"such as \[0, 1\]"),
    ],
)
def test_balanced_refuses_what_has_no_clear_classes(tmp_path, key, labels, message):
    with pytest.raises(rs.Error, match=message):
        rs.Loader(stored(tmp_path, key, labels), 2, weights="balanced")
