import itertools

import numpy as np
import pytest
from support import assert_uniform

from recordsmith._random import draw, permute


def test_draws_are_splitmix64():
    # The first outputs for the seed 1234567, as its reference implementation gives them.
    outputs = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    assert draw(1234567, np.arange(3), 2**62).tolist() == [each >> 2 for each in outputs]


@pytest.mark.parametrize("size", [1, 2, 3, 10, 255, 256, 1000, 65_537])
def test_a_permutation_has_every_number_once(size):
    assert sorted(permute(5, np.arange(size), size)) == list(range(size))


def test_all_orders_of_a_small_range_are_equally_likely():
    orders = permute(1, np.tile(np.arange(5), 60_000), 5, np.arange(300_000) // 5).reshape(-1, 5)
    numbers = {order: n for n, order in enumerate(itertools.permutations(range(5)))}
    assert_uniform([numbers[tuple(order)] for order in orders.tolist()], 120)


def test_neighbours_land_independently():
    first, second = (permute(2, np.full(200_000, at), 1000, np.arange(200_000)) for at in (0, 1))
    assert_uniform((second - first) % 1000 - 1, 999)
