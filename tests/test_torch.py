import pickle
from itertools import chain
from operator import itemgetter

import numpy as np
import pytest
from PIL import Image

import recordsmith as rs

torch = pytest.importorskip("torch", reason="needs PyTorch")

from torch.utils.data import DataLoader  # noqa: E402

from recordsmith.torch import Dataset, Stream  # noqa: E402

COUNT = 201
IDS = list(range(COUNT))
ID = itemgetter("id")


def write_shards(folder, compression="none"):
    for name, ids in {"a": IDS[:3], "b": IDS[3:160], "c": IDS[160:]}.items():
        with rs.Writer(folder / f"{name}.tfrecord", compression=compression) as writer:
            writer.write_batch({"id": ids})
    return folder


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    return write_shards(tmp_path_factory.mktemp("shards"))


def ids(loader):
    return torch.cat(list(loader)).tolist()


def test_a_dataset_is_indexed_like_its_records(shards):
    dataset = Dataset(rs.open(shards)[10:], ID)
    assert (len(dataset), dataset[0], dataset[-1], dataset[np.int64(5)]) == (191, 10, 200, 15)
    assert dataset.__getitems__([190, 0, 0]) == [200, 10, 10]
    assert sorted(ids(DataLoader(dataset, 16, shuffle=True))) == IDS[10:]


def test_a_dataset_ends_where_its_records_do(shards):
    dataset = Dataset(rs.open(shards), ID)
    assert dataset[-1] == dataset[COUNT - 1]
    for index in (COUNT, -COUNT - 1):
        with pytest.raises(IndexError, match=f"no record {index}: there are 201"):
            dataset[index]


def test_the_order_is_the_stored_one_or_follows_from_seed_and_epoch(shards):
    def order(epoch, **options):
        dataset = Stream(rs.open(shards), ID, **options)
        dataset.set_epoch(epoch)
        return ids(DataLoader(pickle.loads(pickle.dumps(dataset)), 64))

    assert order(3) == IDS
    orders = [order(epoch, shuffle=True, seed=seed) for epoch in (0, 1) for seed in (0, 1)]
    assert all(sorted(each) == IDS for each in orders)
    assert len(set(map(tuple, [IDS, *orders]))) == 5
    assert order(1, shuffle=True, seed=1) == orders[-1]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [Dataset, Stream])
def test_records_collate_by_default(kind, tmp_path):
    for name, shade in {"a": 10, "b": 20}.items():
        (tmp_path / name).mkdir()
        Image.new("RGB", (6, 4), (shade,) * 3).save(tmp_path / name / "0.png")
        Image.new("RGB", (6, 4), (shade,) * 3).save(tmp_path / name / "1.jpg")
    data = pickle.loads(pickle.dumps(kind(rs.recipes.Images(tmp_path).open())))
    (batch,) = DataLoader(data, 4)
    assert batch["image/encoded"].dtype == torch.uint8
    assert batch["image/encoded"].shape == (4, 4, 6, 3)
    assert batch["image/encoded"][:, 0, 0, 0].equal((10 + 10 * batch["image/class/label"]).byte())
    assert sorted(batch["image/class/text"]) == [b"a", b"a", b"b", b"b"]


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_persistent_workers_give_each_record_once_and_follow_the_epoch(context, tmp_path):
    data = rs.open(write_shards(tmp_path, "gzip"))
    dataset = pickle.loads(pickle.dumps(Stream(data, ID, shuffle=True)))
    loader = DataLoader(
        dataset, 16, num_workers=2, multiprocessing_context=context, persistent_workers=True
    )
    orders = [ids(loader), ids(loader)]
    dataset.set_epoch(0)
    orders.append(ids(loader))
    assert len(list(loader)) == len(loader)
    assert sorted(orders[0]) == sorted(orders[1]) == IDS
    assert orders[1] != orders[0] == orders[2]


@pytest.mark.parametrize(("kind", "context"), [(Dataset, "fork"), (Stream, "spawn")])
def test_workers_make_the_records_that_a_build_writes(kind, context, tmp_path):
    recipe = rs.recipes.MultiMNIST("sample", per_digit=2)
    rs.build(recipe, tmp_path, splits=["test"])
    (written,) = rs.open(tmp_path).batches(400)
    loader = DataLoader(
        kind(recipe.open("test")), 200, num_workers=2, multiprocessing_context=context
    )
    batches = list(loader)
    for key in ("image", "label"):
        np.testing.assert_array_equal(torch.cat([batch[key] for batch in batches]), written[key])


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("ranks", [1, 2, 7, COUNT])
def test_ranks_share_the_records_out(shards, ranks, shuffle):
    data = rs.open(shards)
    for even in (True, False):
        streams = [
            Stream(data, ID, shuffle=shuffle, even=even, rank=rank, world_size=ranks)
            for rank in range(ranks)
        ]
        shares = [list(stream) for stream in streams]
        assert list(map(len, shares)) == list(map(len, streams))
        seen = sorted(chain(*shares))
        if even:
            assert {len(share) for share in shares} == {COUNT // ranks}
            assert len(set(seen)) == len(seen)
        else:
            assert seen == IDS


def test_more_workers_than_records(shards):
    assert ids(DataLoader(Stream(rs.open(shards)[5:6], ID, shuffle=True), 4, num_workers=2)) == [5]


def test_a_transform_cannot_end_an_epoch_early(shards):
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(Stream(rs.open(shards), lambda _: next(iter(()))))


def test_mistakes_are_named(shards):
    with pytest.raises(rs.Error, match=r"got a str\. For files, pass recordsmith\.open"):
        Dataset(str(shards))
    for options in ({"rank": 0}, {"world_size": 2}, {"rank": 2, "world_size": 2}):
        with pytest.raises(rs.Error, match="Give both"):
            Stream(rs.open(shards), **options)
    with pytest.raises(rs.Error, match="4 ranks cannot share 3 records evenly"):
        iter(Stream(rs.open(shards)[:3], shuffle=True, rank=0, world_size=4))


def test_a_loader_uses_the_getitem_of_a_subclass(shards):
    class Negated(Dataset):
        def __getitem__(self, index):
            return -super().__getitem__(index)

    dataset = Negated(rs.open(shards), ID)
    assert ids(DataLoader(dataset, 16)) == [-number for number in IDS]
    assert dataset[7] == -7


def test_an_index_of_a_dataset_is_always_the_same_record(shards):
    with pytest.raises(TypeError, match="shuffle=True to its DataLoader"):
        Dataset(rs.open(shards), ID, shuffle=True)
    sampler = torch.utils.data.SubsetRandomSampler(range(160))
    loader = DataLoader(Dataset(rs.open(shards), ID), 16, sampler=sampler)
    for epoch in range(2):
        loader.dataset.set_epoch(epoch)
        assert sorted(ids(loader)) == IDS[:160]
