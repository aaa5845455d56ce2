"""Which records a loader gives, and how it goes on from a checkpoint."""

import json
import os
from itertools import islice, product

import numpy as np
import pytest
from dataset.samples import KEY, column, decoded, encoded, ids, noise, opened, plain, write
from support import payloads

import recordsmith as rs

COUNT = 45
TRAINING = {"size": 16, "fit": "random", "flip": True, "shuffle": True}
FORMATS = [{"format": "JPEG"}, {"format": "PNG"}, {"format": "JPEG", "progressive": True}]


@pytest.fixture(scope="module")
def files():
    return [encoded(noise(n), **FORMATS[n % 3]) for n in range(COUNT)]


@pytest.fixture(scope="module")
def pictures(tmp_path_factory, files):
    return opened(tmp_path_factory.mktemp("order"), files)


def resumed(loader, state):
    loader.load_state_dict(json.loads(json.dumps(state)))
    return loader


@pytest.mark.parametrize("options", [{}, TRAINING, {**TRAINING, "mean": 0.5, "std": 0.2}])
def test_batches_depend_neither_on_workers_nor_on_a_resume(pictures, options):
    loader = rs.Loader(pictures, 8, workers=1, **options)
    loader.set_epoch(3)
    states, whole = [loader.state_dict()], []
    for batch in loader:
        whole.append(plain(batch))
        states.append(loader.state_dict())
    assert len(whole) == len(loader) == 6
    following = plain(loader)
    for workers, (taken, state) in product([1, 2, 7], enumerate(states)):
        other = resumed(rs.Loader(pictures, 8, workers=workers, **options), state)
        assert plain(other) == (whole[taken:] or following)


def test_a_batch_that_many_workers_share_is_the_same(tmp_path):
    pictures = opened(tmp_path, [encoded(noise(n, 300, 200), "JPEG") for n in range(8)] * 12)
    options = {**TRAINING, "size": 200, "channels_first": True}
    one, *others = (plain(rs.Loader(pictures, 64, workers=n, **options)) for n in (1, 2, 7))
    assert others == [one, one]


@pytest.mark.parametrize("shuffle", [False, True])
def test_an_epoch_gives_each_picture_once_beside_its_label(pictures, files, shuffle):
    batches = list(rs.Loader(pictures, 7, shuffle=shuffle))
    assert sorted(ids(batches)) == list(range(COUNT))
    assert (ids(batches) != list(range(COUNT))) == shuffle
    assert np.array_equal(column(batches, KEY), [decoded(files[n]) for n in ids(batches)])


def test_seeds_and_epochs_differ_in_order_and_in_crops(pictures):
    orders, crops = set(), set()
    for seed, epoch in product([-1, 0, 1], [0, 1, 2]):
        loader = rs.Loader(pictures, COUNT, seed=seed, **TRAINING)
        loader.set_epoch(epoch)
        (batch,) = loader
        loader.set_epoch(epoch)
        assert plain(loader) == plain([batch])
        orders.add(batch["id"].tobytes())
        crops.add(batch[KEY][batch["id"] == 0].tobytes())
    assert len(orders) == len(crops) == 9


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_resume_does_not_read_what_it_skips(tmp_path, shuffle):
    # Small records would be read together with a few neighbours.
    files = [encoded(noise(n, 120, 100), "BMP") for n in range(COUNT)]
    path = write(tmp_path / "a", {KEY: files})
    pictures = rs.open(path)
    loader = rs.Loader(pictures, 5, size=8, shuffle=shuffle)
    start, whole = loader.state_dict(), list(loader)
    content, records = bytearray(path.read_bytes()), payloads(path)
    for number in ids(whole[:4]):
        content[content.index(records[number]) + 200] ^= 1
    before = path.stat()
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert plain(resumed(loader, {**start, "batch": 4})) == plain(whole[4:])
    with pytest.raises(rs.Error, match="record"):
        list(loader)


def test_a_state_holds_for_one_pass_of_its_own_epoch(pictures):
    loader = rs.Loader(pictures, 10, shuffle=True)
    loader.set_epoch(2)
    whole, following = ids(loader), ids(loader)
    loader.set_epoch(2)
    assert ids(islice(loader, 2)) == whole[:20]
    state = loader.state_dict()
    assert (state["epoch"], state["batch"]) == (2, 2)
    assert ids(loader) == whole

    resumed(loader, state).set_epoch(2)
    assert loader.state_dict() == state
    assert (ids(loader), ids(loader)) == (whole[20:], following)

    resumed(loader, state).set_epoch(3)
    assert len(ids(loader)) == COUNT


def test_only_the_newest_pass_is_counted(pictures):
    loader = rs.Loader(pictures, 10)
    old, new = iter(loader), iter(loader)
    next(new), list(old)
    assert loader.state_dict()["batch"] == 1


@pytest.mark.parametrize(
    "change", [{"seed": 1}, {"shuffle": False}, {"drop_remainder": 1}], ids=str
)
def test_the_state_of_another_loader_is_refused(pictures, change):
    options = {"batch_size": 4, "shuffle": True, "rank": 1, "world_size": 4}
    loader, other = rs.Loader(pictures, **options), rs.Loader(pictures, **options | change)
    other.load_state_dict(loader.state_dict())  # Nothing has been taken yet.
    next(iter(loader))
    with pytest.raises(rs.Error, match=f"another loader: {next(iter(change))} is"):
        other.load_state_dict(loader.state_dict())
    with pytest.raises(rs.Error, match="records is 45 there and 44 here"):
        rs.Loader(pictures[1:], **options).load_state_dict(loader.state_dict())


def test_what_is_no_state_is_refused(pictures):
    loader = rs.Loader(pictures, 10)
    changes = {"batch": 6}, {"batch": -1}, {"epoch": -1}, {"batch": "1"}, {"world_size": 0}
    for state in None, {}, [], 3, *(loader.state_dict() | change for change in changes):
        with pytest.raises(rs.Error, match="state"):
            loader.load_state_dict(state)


@pytest.mark.parametrize("drop_remainder", [False, True])
@pytest.mark.parametrize("shuffle", [False, True])
def test_ranks_get_as_many_batches_and_together_each_record_once(tmp_path, shuffle, drop_remainder):
    numbers = rs.open(write(tmp_path / "a", {"other": range(25)}))
    for count, size, world in product([4, 5, 8, 9, 12, 13, 17, 25], [1, 2, 3, 4, 30], [1, 2, 3, 4]):
        options = {"world_size": world, "shuffle": shuffle, "drop_remainder": drop_remainder}
        loaders = [rs.Loader(numbers[:count], size, rank=n, **options) for n in range(world)]
        shares = [list(loader) for loader in loaders]
        assert list(map(len, shares)) == list(map(len, loaders))
        if size > 1 or shuffle or drop_remainder:
            assert len(set(map(len, shares))) == 1
        lengths = {len(batch["id"]) for share in shares for batch in share}
        assert lengths <= ({size} if drop_remainder else set(range(1, size + 1)))
        given = [number for share in shares for number in ids(share)]
        left_out = count % (size * world) if drop_remainder or (size == 1 and shuffle) else 0
        assert len(given) == len(set(given)) == count - left_out


@pytest.mark.parametrize("drop_remainder", [False, True])
@pytest.mark.parametrize("count", [25, 26, 31])
def test_the_first_ranks_state_resumes_every_rank(pictures, count, drop_remainder):
    options = {**TRAINING, "world_size": 3, "drop_remainder": drop_remainder}
    loaders = [rs.Loader(pictures[:count], 4, rank=rank, **options) for rank in range(3)]
    states = [loaders[0].state_dict() for _ in loaders[0]]
    for loader in loaders:
        loader.set_epoch(0)
        whole, following = plain(loader), plain(loader)
        for taken, state in enumerate(states, 1):
            assert plain(resumed(loader, state)) == (whole[taken:] or following)


def test_a_state_is_refused_by_a_compressed_copy_whose_shuffle_differs(tmp_path):
    columns = {KEY: [encoded(noise(n)) for n in range(200)]}
    first, second = (
        rs.Loader(rs.open(write(tmp_path / name, columns, compression=name)), 8, shuffle=True)
        for name in ("none", "gzip")
    )
    assert next(iter(first))["id"].tolist() != next(iter(second))["id"].tolist()
    with pytest.raises(rs.Error, match="shuffle_window"):
        second.load_state_dict(first.state_dict())
