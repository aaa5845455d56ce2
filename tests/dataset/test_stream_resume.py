"""`torch.Stream.resume`, under a real `DataLoader`."""

from itertools import product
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


def batches(loader):
    return [batch.tolist() for batch in loader]


# Shares of 12 and 13 records, or of 11 and 12, make unequal numbers of batches.
@pytest.mark.parametrize(("drop_last", "longer"), [(False, 1), (True, -1)])
@pytest.mark.parametrize(("workers", "persistent"), [(0, False), *product([2, 3], [False, True])])
def test_the_rest_is_that_of_the_whole_epoch(numbers, workers, persistent, drop_last, longer):
    stream = Stream(numbers[: 12 * max(workers, 1) + longer], ID, shuffle=True)
    options = {"batch_size": 4, "drop_last": drop_last}
    loader = DataLoader(stream, num_workers=workers, persistent_workers=persistent, **options)
    stream.set_epoch(2)
    whole = batches(loader)
    for taken in range(len(whole) + 2):
        stream.set_epoch(0)
        stream.resume(2, taken, **options)
        stream.set_epoch(2)
        assert batches(loader) == whole[taken:], taken
    assert batches(loader) == whole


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
    damaged = loader(files, "damaged")
    damaged.dataset.resume(0, 3, batch_size=3)
    for found, wanted in zip(damaged, whole[3:], strict=True):
        assert torch.equal(found["id"], wanted["id"]) and torch.equal(found[KEY], wanted[KEY])
    with pytest.raises(rs.Error, match="cannot decode"):
        list(damaged.dataset)


def test_skipped_records_are_not_transformed(numbers):
    seen = []
    stream = Stream(numbers, lambda record: seen.append(record["id"]) or 0)
    stream.resume(0, 5, batch_size=10)
    assert len(list(DataLoader(stream, 10))) == 1
    assert seen == list(range(50, 60))


def test_another_epoch_is_whole(numbers):
    stream = Stream(numbers, ID)
    stream.resume(1, 5, batch_size=10)
    stream.set_epoch(2)
    assert list(stream) == list(range(60))


@pytest.mark.parametrize("wrong", [{"epoch": -1}, {"batches": 1.5}, {"batch_size": 0}], ids=str)
def test_a_bad_place_is_refused(numbers, wrong):
    with pytest.raises(rs.Error, match=f"{next(iter(wrong))} must be"):
        Stream(numbers).resume(**{"epoch": 0, "batches": 1, "batch_size": 1, **wrong})
