"""A loop that never names an epoch gets a new one each time, and a resume repeats nothing."""

import sys
import time
from itertools import chain, islice, product
from types import SimpleNamespace

import numpy as np
import pytest
from defaults.cases import PICTURE, photo

import recordsmith as rs

COUNT = 43
IDS = list(range(COUNT))
pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*fork")


@pytest.fixture
def numbers():
    with rs.Writer("numbers.tfrecord") as writer:
        writer.write_batch({"id": IDS})
    return rs.open("numbers.tfrecord")


def ids(batches):
    return [number for batch in batches for number in batch["id"].tolist()]


def streamed(data, batch_size=4, num_workers=0, drop_last=False, persistent=False, **options):
    torch = pytest.importorskip("torch", reason="needs PyTorch")
    return torch.utils.data.DataLoader(
        rs.torch.Stream(data, **{"shuffle": True} | options),
        batch_size,
        num_workers=num_workers,
        drop_last=drop_last,
        persistent_workers=persistent,
    )


READERS = {
    "Loader": lambda data: rs.Loader(data, 4, shuffle=True),
    "Stream": streamed,
    "Stream that drops": lambda data: streamed(data, drop_last=True),
    "Stream with workers": lambda data: streamed(data, num_workers=2),
    "Stream with persistent workers": lambda data: streamed(data, num_workers=2, persistent=True),
}


@pytest.mark.parametrize("reader", READERS)
def test_each_pass_is_the_next_epoch_and_a_peek_moves_nothing(numbers, reader):
    loader, told = READERS[reader](numbers), READERS[reader](numbers)
    epochs = {}
    for epoch in 2, 0, 1:
        getattr(told, "dataset", told).set_epoch(epoch)
        epochs[epoch] = ids(told)
    assert len(set(map(tuple, epochs.values()))) == 3
    assert ids(loader) == epochs[0]
    assert ids(islice(loader, 1)) == epochs[1][:4]
    assert ids(islice(loader, len(loader))) == epochs[1]  # This never asks for the end.
    assert ids(loader) == epochs[2]


@pytest.mark.parametrize("reader", [*READERS, "batches"])
def test_a_limit_on_steps_still_gives_new_epochs(reader):
    data = rs.recipes.Custom(range(200), lambda n: {"id": n}).open()
    loader = READERS[reader](data) if reader in READERS else None

    def take(steps):
        return ids(islice(loader or data.batches(4, shuffle=True), steps))

    peek, *epochs = take(8), take(20), take(20), take(20)
    assert epochs[0][:32] == peek
    assert len(set(map(frozenset, epochs))) == 3


def slow_in_the_second_worker(record):
    if sys.modules["torch"].utils.data.get_worker_info().id:
        time.sleep(0.01)
    return record


def test_persistent_workers_agree_on_the_epoch_after_a_break_near_its_end(numbers):
    loader = streamed(numbers, 4, 2, persistent=True, transform=slow_in_the_second_worker)
    for steps in 7, 8, 9:
        ids(islice(loader, steps))
        assert sorted(ids(loader)) == IDS


def test_a_peek_from_within_the_loop_leaves_the_state_alone(numbers):
    loader, places = rs.Loader(numbers, 4, shuffle=True), []
    for _ in loader:
        next(iter(loader))
        places.append((loader.state_dict()["epoch"], loader.state_dict()["batch"]))
    assert places == [*((0, batch) for batch in range(1, 11)), (1, 0)]
    next(kept := iter(loader))
    ids(islice(loader, 3))
    assert loader.state_dict()["batch"] == 3 and kept


def test_a_jax_that_cannot_tell_of_its_group_stops_nothing(numbers, monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", SimpleNamespace(distributed=SimpleNamespace()))
    assert ids(rs.Loader(numbers, 4)) == IDS


def test_a_resume_by_a_count_of_batches_names_the_way(numbers):
    stream = streamed(numbers).dataset
    for arguments, keywords in ((1, 2), {}), ((), {"epoch": 1, "batches": 2}):
        with pytest.raises(TypeError, match=r"stream\.state\(loader, batches\)"):
            stream.resume(*arguments, **keywords, batch_size=4)


def test_crops_and_flips_change_without_a_shuffle():
    items = [{PICTURE: np.asarray(photo(number))} for number in range(4)]
    data = rs.recipes.Custom(items, dict, pictures=[PICTURE]).open()
    loader = rs.Loader(data, 4, size=16, fit="random", flip=True)
    assert len({batch[PICTURE].tobytes() for _ in range(3) for batch in loader}) == 3


def test_batches_without_a_seed_have_a_new_order_even_if_opened_anew(numbers):
    peek = ids(islice(numbers.batches(4, shuffle=True), 1))
    sources = numbers, numbers, numbers[:], rs.open("numbers.tfrecord")
    orders = [ids(each.batches(4, shuffle=True)) for each in sources]
    assert orders[0][:4] == peek
    assert len(set(map(tuple, orders))) == 4 and all(sorted(each) == IDS for each in orders)
    assert len({tuple(ids(numbers.batches(4, shuffle=True, seed=0))) for _ in range(2)}) == 1


@pytest.mark.parametrize("other", [{}, {"batch_size": 5}, {"rank": 2, "world_size": 3}], ids=str)
def test_a_state_from_the_end_of_an_epoch_is_the_next_epoch_anywhere(numbers, other):
    first = rs.Loader(numbers, 4, shuffle=True, rank=0, world_size=2)
    start, in_the_loop = first.state_dict(), [first.state_dict() for _ in first][-1]
    for state in in_the_loop, first.state_dict(), start | {"batch": len(first)}:
        resumed, told = (
            rs.Loader(numbers, **{"batch_size": 4, "shuffle": True} | other) for _ in range(2)
        )
        resumed.load_state_dict(state)
        told.set_epoch(1)
        assert ids(resumed) == ids(told) != []


def test_a_peek_after_a_resume_keeps_the_place(numbers):
    loader = rs.Loader(numbers, 4)
    loader.load_state_dict(loader.state_dict() | {"batch": 3})
    next(iter(loader))
    assert ids(loader) == IDS[12:]


@pytest.mark.parametrize(("ranks", "size"), list(product([2, 3, 8], [1, 3, 5, 7])))
def test_evaluation_counts_each_record_once(numbers, ranks, size):
    for read in rs.Loader, streamed:
        shares = [
            read(numbers, size, shuffle=False, rank=n, world_size=ranks) for n in range(ranks)
        ]
        assert ids(chain(*shares)) == IDS


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize(("size", "left_out"), [(1, 1), (2, 0), (3, 1), (4, 0), (11, 0), (21, 1)])
def test_ranks_that_train_get_as_many_batches(numbers, size, left_out, drop_last):
    shares = [streamed(numbers, size, 0, drop_last, rank=n, world_size=2) for n in range(2)]
    first, second = map(list, shares)
    assert len(first) == len(second) == len(shares[0]) == len(shares[1])
    seen = ids(first + second)
    assert len(set(seen)) == len(seen) == (21 // size * size * 2 if drop_last else COUNT - left_out)


def test_a_stream_within_another_data_set_is_safe_for_any_batches(numbers):
    torch = pytest.importorskip("torch", reason="needs PyTorch")
    for rank in 0, 1:
        stream = rs.torch.Stream(numbers, shuffle=True, rank=rank, world_size=2)
        loader = torch.utils.data.DataLoader(
            torch.utils.data.ChainDataset([stream]), 8, num_workers=2
        )
        assert [len(batch["id"]) for batch in loader] == [8, 8, 5]


def test_workers_give_as_many_batches_as_their_loader_says(numbers):
    loader = streamed(numbers, 6, num_workers=3)
    batches = list(loader)
    assert [len(batch["id"]) for batch in batches] == [6] * 7 + [1] and len(loader) == 8
    assert sorted(ids(batches)) == IDS


@pytest.mark.parametrize(
    "change",
    [{"num_workers": 1}, {"world_size": 1}, {"world_size": 3}, {"batch_size": 5}, {"seed": 1}],
    ids=str,
)
def test_a_stream_refuses_the_middle_of_an_epoch_that_was_shared_out_otherwise(numbers, change):
    options = {"num_workers": 2, "rank": 0, "world_size": 2}
    before, after, told = (streamed(numbers, **options | each) for each in ({}, change, change))
    with pytest.raises(rs.Error, match=f"{next(iter(change))} is"):
        after.dataset.resume(after, before.dataset.state(before, 2))
    after.dataset.resume(after, before.dataset.state(before, len(before)))
    told.dataset.set_epoch(1)
    assert ids(after) == ids(told)
