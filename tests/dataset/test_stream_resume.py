"""`torch.Stream.resume`, under a real `DataLoader`."""

import json
from operator import itemgetter

import pytest
from dataset.samples import KEY, encoded, noise, opened, write

import recordsmith as rs

torch = pytest.importorskip("torch", reason="needs PyTorch")

from torch.utils.data import DataLoader  # noqa: E402

from recordsmith.torch import Stream  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*fork")
ID = itemgetter("id")


@pytest.fixture(scope="module")
def numbers(tmp_path_factory):
    return rs.open(write(tmp_path_factory.mktemp("numbers") / "a", {"other": range(60)}))


def at_batch(loader, batch):
    loader.dataset.resume(loader, loader.dataset.state(loader, 0) | {"batch": batch})
    return loader


def batches(loader):
    return [batch.tolist() for batch in loader]


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (2, False), (3, True)])
def test_the_rest_is_that_of_the_whole_epoch(numbers, workers, persistent, drop_last):
    stream = Stream(numbers[:29], ID, shuffle=True)
    options = {"num_workers": workers, "persistent_workers": persistent, "drop_last": drop_last}
    loader = DataLoader(stream, 4, **options)
    stream.set_epoch(2)
    whole, states = [], [stream.state(loader, 0)]
    for batch in loader:
        whole.append(batch.tolist())
        states.append(stream.state(loader, len(whole)))
    following = batches(loader)
    assert following != whole
    for taken, state in enumerate(states):
        stream.resume(loader, json.loads(json.dumps(state)))
        stream.set_epoch(state["epoch"])
        assert batches(loader) == (whole[taken:] or following), taken


def test_a_state_counts_the_batches_before_a_resume(numbers):
    stream = Stream(numbers, ID)
    loader = at_batch(DataLoader(stream, 10), 2)
    next(iter(loader))
    stream.resume(loader, stream.state(loader, 1))
    assert batches(loader)[0] == list(range(30, 40))


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("workers", [0, 2])
def test_skipped_records_are_not_decoded(tmp_path, workers, shuffle):
    def loader(files, name):
        (tmp_path / name).mkdir()
        pictures = opened(tmp_path / name, files)[1:]  # The first tells what the key holds.
        stream = Stream(pictures, shuffle=shuffle, rank=1, world_size=2)
        return DataLoader(stream, 3, num_workers=workers)

    files = [encoded(noise(n), "BMP") for n in range(40)]
    whole = list(loader(files, "sound"))
    for number in torch.cat([batch["id"] for batch in whole[:3]]).tolist():
        files[number] = files[number][:30].ljust(len(files[number]), b"\xff")
    damaged = at_batch(loader(files, "damaged"), 3)
    for found, wanted in zip(damaged, whole[3:], strict=True):
        assert torch.equal(found["id"], wanted["id"]) and torch.equal(found[KEY], wanted[KEY])
    damaged.dataset.set_epoch(0)
    with pytest.raises(rs.Error, match="cannot decode"):
        list(damaged.dataset)


def test_skipped_records_are_not_transformed(numbers):
    seen = []
    stream = Stream(numbers, lambda record: seen.append(record["id"]) or 0)
    assert len(list(at_batch(DataLoader(stream, 10), 5))) == 1
    assert seen == list(range(50, 60))


def test_another_epoch_is_whole(numbers):
    stream = Stream(numbers, ID)
    at_batch(DataLoader(stream, 10), 5)
    stream.set_epoch(2)
    assert list(stream) == list(range(60))


@pytest.mark.parametrize("wrong", [{"epoch": -1}, {"batch": 1.5}, {"batch": 7}], ids=str)
def test_a_bad_place_is_refused(numbers, wrong):
    loader = DataLoader(stream := Stream(numbers), 10)
    with pytest.raises(rs.Error, match="state"):
        stream.resume(loader, stream.state(loader, 0) | wrong)


def test_another_reader_is_refused(numbers):
    with pytest.raises(rs.Error, match="given to resume"):
        list(at_batch(DataLoader(Stream(numbers), 10), 2).dataset)
    with pytest.raises(rs.Error, match="reads this stream"):
        Stream(numbers).state(DataLoader(Stream(numbers)), 0)
