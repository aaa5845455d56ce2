"""Dealing, held against its definition for random classes, groups and shares."""

from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from recordsmith._arrays import Spans
from recordsmith._catalog.catalog import Pictures
from recordsmith._catalog.deal import FREE, Shares, deal
from recordsmith._catalog.groups import group_leaders
from recordsmith._storage.files import Files

SHARES = st.builds(
    Shares,
    st.lists(st.tuples(st.just("held"), st.sampled_from([0.1, 0.2, 0.25])), max_size=2),
    st.sampled_from([None, 2, 5]),
).filter(lambda shares: shares.names)


def table(labels):
    files = Files(b"", (), Spans.of_strings([b""] * len(labels)), np.zeros((len(labels), 6), int))
    return Pictures(files, np.array(labels))


@given(st.lists(st.integers(5, 60), min_size=1, max_size=6), SHARES, st.integers(0, 9))
def test_each_part_gets_its_share_of_all_pictures_and_of_each_class(sizes, shares, seed):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    parts = deal(table(labels), np.arange(len(labels)), shares, seed, np.full(len(labels), FREE))
    for part, quota in enumerate(shares.quotas):
        assert abs((parts == part).sum() - quota * len(labels)) <= 1
        for label, size in enumerate(sizes):
            assert abs(((parts == part) & (labels == label)).sum() - quota * size) < 2


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 30)), min_size=1), SHARES, st.data())
def test_groups_stay_whole_and_settled_ones_stay_where_they_are(rows, shares, data):
    labels, marks = np.array(rows).T
    leaders = group_leaders(len(rows), [[marks]])
    earlier = st.integers(FREE, len(shares.names) - 1)
    settled = np.array(data.draw(st.lists(earlier, min_size=len(rows), max_size=len(rows))))
    settled = settled[leaders]
    parts = deal(table(labels), leaders, shares, 0, settled)
    assert set(parts) <= set(range(len(shares.names)))
    assert (parts == parts[leaders]).all() and (parts == settled)[settled != FREE].all()


@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12), st.integers(0, 12)), max_size=30))
def test_rows_that_share_a_mark_through_any_chain_are_one_group(rows):
    groups = [{row} for row in range(len(rows))]
    for row, (a, b, other) in enumerate(rows):
        for twin, (c, d, another) in enumerate(rows):
            if ({a, b} & {c, d}) - {0} or other == another != 0:
                united = groups[row] | groups[twin]
                groups = [united if at in united else own for at, own in enumerate(groups)]
    first, second, third = np.array(rows, int).reshape(-1, 3).T
    assert group_leaders(len(rows), [[first, second], [third]]).tolist() == list(map(min, groups))


def test_a_few_classes_of_one_picture_stay_in_train():
    labels = [*range(1, 9), *[0] * 192]
    parts = deal(table(labels), np.arange(200), Shares([("v", 0.2)]), 0, np.full(200, FREE))
    assert not parts[:8].any() and Counter(parts.tolist()) == {0: 160, 1: 40}
