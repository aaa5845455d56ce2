"""A loader goes on in mid-epoch with other ranks and another batch size."""

import json
import random
from itertools import islice, product

import pytest
from dataset.samples import KEY, encoded, ids, noise, opened, write

import recordsmith as rs


@pytest.fixture(scope="module")
def numbers(tmp_path_factory):
    return rs.open(write(tmp_path_factory.mktemp("ranks") / "a", {"other": range(90)}))


def group(data, world, size, state=None, /, **options):
    loaders = [rs.Loader(data, size, rank=n, world_size=world, **options) for n in range(world)]
    for loader in loaders if state else ():
        loader.load_state_dict(json.loads(json.dumps(state)))
    return loaders


def run(loaders, steps=None):
    """Give all ranks' batches of so many steps, and the state on which they agree."""
    shares = [list(islice(loader, steps)) for loader in loaders]
    state, *others = (loader.state_dict() for loader in loaders)
    assert all(other == state for other in others) and len(set(map(len, shares))) == 1
    assert {type(value) for value in state.values()} == {int}
    return [batch for share in shares for batch in share], state


@pytest.mark.parametrize(("shuffle", "drop"), list(product([False, True], repeat=2)))
def test_each_record_comes_once_through_several_changes(numbers, shuffle, drop):
    rng, options = random.Random(0), {"shuffle": shuffle, "drop_remainder": drop}
    for _ in range(25):
        count, state, given = rng.randint(60, 90), None, []
        for steps in rng.randint(0, 2), rng.randint(0, 1), 1, rng.randint(0, 1), None:
            world, size = rng.randint(1, 3), rng.randint(2, 3)
            left = count - len(given)
            batches, state = run(group(numbers[:count], world, size, state, **options), steps)
            given += ids(batches)
        assert len(given) == len(set(given)) == count - drop * (left % (world * size))
        assert (state["epoch"], state["batch"]) == (1, 0)


@pytest.mark.parametrize(
    "options", [{}, {"drop_remainder": True}, {"weights": [1, 9] * 20 + [0] * 7}]
)
def test_the_same_global_batch_gives_the_same_crops_in_as_many_steps(tmp_path, options):
    data = opened(tmp_path, [encoded(noise(n)) for n in range(47)])
    options = {"size": 8, "fit": "random", "flip": True, "shuffle": True} | options
    whole, _ = run(loaders := group(data, 3, 2, **options))
    state, given, steps = None, [], 0
    for world, size, most in (3, 2, 2), (2, 3, 1), (6, 1, 2), (1, 6, None):
        batches, state = run(group(data, world, size, state, **options), most)
        given, steps = given + batches, steps + len(batches) // world
        assert (state["epoch"], state["batch"]) == divmod(steps, len(loaders[0]))
    assert state["epoch"] == 1
    crops = [sorted(one.tobytes() for b in each for one in b[KEY]) for each in (given, whole)]
    assert crops[0] == crops[1] and sorted(ids(given)) == sorted(ids(whole))


def test_records_that_are_made_as_they_are_read_resume_too():
    data = rs.recipes.Custom(range(50), lambda n: {"id": n}).open()
    for shuffle in False, True:
        before, state = run(group(data, 4, 3, shuffle=shuffle), 2)
        after, _ = run(group(data, 3, 4, state, shuffle=shuffle))
        assert sorted(ids(before + after)) == list(range(50))


def test_peeks_lengths_and_epochs_after_a_change(numbers):
    _, state = run(group(numbers, 2, 5), 3)
    left = [*range(15, 45), *range(60, 90)]
    (loader,) = group(numbers, 1, 4, state)
    loader.set_epoch(0)
    assert len(loader) == 23 and ids(islice(loader, 2)) == left[:8]
    later = loader.state_dict()
    assert (ids(loader), ids(loader)) == (left, list(range(90)))
    loader.set_epoch(0)
    assert ids(loader) == list(range(90))
    for change, expected in [
        ({}, left[8:]),
        ({"batch": 4}, left[4:]),
        ({"batch": 1}, [*range(5, 45), *range(50, 90)]),
        ({"batch": 18}, range(90)),
        ({"epoch": 1, "batch": 5}, range(20, 90)),
    ]:
        loader.load_state_dict(later | change)
        assert ids(loader) == list(expected)
    for change in {"batch": 19}, {"leg_0_stop": -1}, {"leg_0_batch_size": 45}, {"leg_0_stop": ""}:
        with pytest.raises(rs.Error, match="state"):
            loader.load_state_dict(later | change)


def test_a_state_with_no_weights_and_no_legs_loads(numbers):
    state = {"epoch": 2, "batch": 8, "records": 90, "world_size": 2, "batch_size": 5, "seed": 0}
    state |= {"shuffle": 0, "shuffle_window": 0, "drop_remainder": 0}
    assert ids(*group(numbers, 1, 4, state)) == [*range(40, 45), *range(85, 90)]


@pytest.mark.parametrize("shuffle", [False, True])
def test_fewer_records_than_ranks_sit_out_only_in_training(numbers, shuffle):
    before, state = run(group(numbers, 1, 44, shuffle=shuffle), 2)
    loaders = group(numbers, 3, 4, state, shuffle=shuffle)
    after = [number for loader in loaders for number in ids(loader)]
    assert sorted(after) == ([] if shuffle else sorted(set(range(90)) - set(ids(before))))
    assert sorted(ids(run(loaders)[0])) == list(range(90))
