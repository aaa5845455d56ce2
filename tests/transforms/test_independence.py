"""Draws are independent between steps, views, records and epochs, and noise has its spread."""

import itertools

import numpy as np
import pytest
from dataset.samples import encoded
from support import assert_uniform
from transforms.pictures import PICTURE, records_of

import recordsmith as rs
from recordsmith import transforms as T

COUNT = 2000
CORNERS = np.arange(4, dtype=np.uint8).reshape(2, 2)


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    return records_of(tmp_path_factory.mktemp("corners"), [encoded(CORNERS)] * COUNT, 1)


def first_pixels(loader):
    """Each picture's upper left pixel tells which corner has come there."""
    return np.array(next(iter(loader))[PICTURE])[..., 0, 0, 0].astype(int)


def test_two_steps_in_two_views_and_two_epochs(records):
    flips = [T.RandomHorizontalFlip(), T.RandomVerticalFlip()]
    loader = rs.Loader(records, COUNT, views=[flips, flips])
    corners = [*first_pixels(loader), *first_pixels(loader)]
    corners += [*first_pixels(rs.Loader(records, COUNT, views=[flips], seed=1))]
    corners += [np.roll(corners[0], 1), np.roll(corners[0], 3)]
    for one, other in itertools.combinations(corners, 2):
        assert_uniform(4 * one + other, 16)


def test_views_share_the_draws_of_the_steps_before_them(records):
    one, other = first_pixels(rs.Loader(records, COUNT, transform=T.RandomCrop(1), views=[[], []]))
    assert np.array_equal(one, other)
    assert_uniform(one, 4)


def test_one_step_that_is_listed_twice_draws_twice(records):
    flip = T.RandomHorizontalFlip()
    assert_uniform(first_pixels(rs.Loader(records, COUNT, transform=[flip, flip])), 2)


def test_a_condition_is_independent_of_its_steps_and_holds_for_all(records):
    inner = [T.RandomVerticalFlip(1), T.RandomApply([T.RandomHorizontalFlip(0.5)], p=0.5)]
    corners = first_pixels(rs.Loader(records, COUNT, transform=T.RandomApply(inner, p=0.8)))
    shares = np.bincount(corners, minlength=4) / COUNT
    assert shares[1] == 0
    assert shares == pytest.approx([0.2, 0, 0.6, 0.2], abs=0.04)


def test_quarter_turns_are_turns_and_each_as_likely(records):
    batch = next(iter(rs.Loader(records, COUNT, transform=T.RandomQuarterTurn())))
    turns = [np.rot90(CORNERS, count).tolist() for count in range(4)]
    assert_uniform(list(map(turns.index, batch[PICTURE][..., 0].tolist())), 4)


def test_erasing_makes_uniform_levels_or_normal_floats_anew_for_each_picture(records):
    steps = [T.Resize(65), T.RandomErasing(1, (0.97, 0.97), (1, 1), "random")]
    levels, floats = (
        next(iter(rs.Loader(records, 16, transform=steps, **options)))[PICTURE][:, 1:-1, 1:-1]
        for options in ({}, {"mean": 0.5, "std": 0.2})
    )
    assert_uniform(levels, 256)
    assert (floats.mean(), floats.std()) == pytest.approx((0, 1), abs=0.02)
    assert (abs(floats) > 2).mean() == pytest.approx(0.0455, abs=0.005)
    assert abs(np.corrcoef(floats.reshape(16, -1)) - np.eye(16)).max() < 0.08
