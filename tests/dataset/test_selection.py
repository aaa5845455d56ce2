"""Joined splits, percentages, lists of rows, `decode=False`, the schema and the repr."""

import pickle

import numpy as np
import pytest
from tools.framed import example, flip, write

import recordsmith as rs

IDS = {"fold0": range(50), "fold1": range(100, 130), "val": range(200, 207), "none": range(0)}
FOLD0, FOLD1, VAL, _ = map(list, IDS.values())
FORMS = [
    ("fold0+fold1", FOLD0 + FOLD1),
    (["val", "none", "fold0"], VAL + FOLD0),
    ("val + val", VAL + VAL),
    ("fold0[:10%]+val", FOLD0[:5] + VAL),
    (
        ("fold1[-10%:]+none[:50%]", "fold0[3:50%]", "fold1[:2]"),
        FOLD1[27:] + FOLD0[3:25] + FOLD1[:2],
    ),
]


def to_record(n):
    return {"id": n, "label": n % 2, "pixels": np.full((4, 4), n, np.uint8)}


RECIPE = rs.recipes.Custom(IDS, to_record, class_names=["even", "odd"])


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return rs.build(RECIPE, tmp_path_factory.mktemp("stored"), shards=3, quiet=True).out


def ids(records):
    return [int(record["id"]) for record in records]


def batched(data, **options):
    return [n for batch in data.batches(8, **options) for n in batch["id"].tolist()]


@pytest.mark.parametrize(("split", "wanted"), FORMS)
@pytest.mark.parametrize("made", [False, True])
def test_parts_follow_each_other_in_every_way_of_reading(stored, made, split, wanted):
    data = pickle.loads(pickle.dumps(RECIPE.open(split) if made else rs.open(stored, split)))
    assert ids(data) == batched(data) == ids(data[n] for n in range(len(data))) == wanted
    assert (ids(data[4:-2]), ids(data[::-3])) == (wanted[4:-2], wanted[::-3])
    assert ids(data[2:][[-1, 0]]) == [wanted[-1], wanted[2]]
    shuffled = batched(data, shuffle=True)
    assert shuffled != wanted and sorted(shuffled) == sorted(wanted)
    assert data.class_names == ["even", "odd"]


@pytest.mark.parametrize(("split", "wanted"), FORMS)
def test_tensorflow_loads_the_same_parts(tf, stored, split, wanted):
    dataset = rs.tensorflow.load(stored, split)
    assert (ids(dataset), len(dataset)) == (wanted, len(wanted))


def test_splits_of_foreign_files_join_too(tf, tmp_path):
    for name, numbers in ("train", range(10)), ("val", range(20, 24)), ("test", [99]):
        write(tmp_path / f"{name}.tfrecord", [example(id=[n]) for n in numbers])
    for reader in rs.open, rs.tensorflow.load:
        assert ids(reader(tmp_path, "val+train")) == [*range(20, 24), *range(10)]
        assert ids(reader(tmp_path, "train[80%:]+val[:1]")) == [8, 9, 20]


def test_percentages_round_as_in_tensorflow_datasets_and_tile_the_split():
    tfds = pytest.importorskip("tensorflow_datasets")
    for count in 1, 7, 10, 50, 101:
        recipe = rs.recipes.Custom(range(count), to_record)
        infos = {"train": tfds.core.SplitInfo("train", [count], 0)}
        for percent in 0, 1, 5, 15, 25, 33, 50, 75, 99, 100:
            head, tail = (ids(recipe.open(f"[{s}]")) for s in (f":{percent}%", f"{percent}%:"))
            instruction = tfds.core.ReadInstruction.from_spec(f"train[:{percent}%]")
            assert head == list(range(count))[: instruction.to_absolute(infos)[0].to]
            assert head + tail == list(range(count))
    assert ids(rs.recipes.Custom(range(3), to_record).open("train[:-10%]")) == [0, 1, 2]


@pytest.mark.parametrize("split", ["val+", "+", [], [3], "val[:101%]", "val[1.5:]", "val[%:]", 3])
def test_a_malformed_split_is_wrong_usage(stored, split):
    with pytest.raises(ValueError, match=r"expected a split such as|between -100 and 100"):
        rs.open(stored, split)


def test_an_unknown_part_is_named(stored):
    for attempt in lambda: rs.open(stored, "val+fold9"), lambda: RECIPE.open(["val", "fold9"]):
        with pytest.raises(rs.Error, match=r"no split '?fold9"):
            attempt()


def test_a_key_that_one_split_lacks_is_optional(tmp_path):
    recipe = rs.recipes.Custom({"train": [{"id": 1, "label": 0}], "test": [{"id": 2}]}, dict)
    rs.build(recipe, tmp_path, quiet=True)
    for data in recipe.open("train+test"), rs.open(tmp_path, "train[:1]+test"):
        assert data.schema["label"].optional
        assert next(data.batches(2))["label"] == [0, None]


@pytest.mark.parametrize(
    ("rows", "wanted"),
    [
        ([1, 2], [201, 202]),
        ([-1, 0, 0], [206, 200, 200]),
        (np.array([5, 3], np.uint8), [205, 203]),
        (np.arange(7) % 3 == 0, [200, 203, 206]),
        ([False] * 6 + [True], [206]),
        ([], []),
    ],
)
def test_a_list_or_mask_gives_a_data_set_of_those_rows(stored, rows, wanted):
    for whole in rs.open(stored, "val"), RECIPE.open("val"):
        data = pickle.loads(pickle.dumps(whole[rows]))
        assert ids(data) == batched(data) == wanted
        assert sorted(batched(data, shuffle=True)) == sorted(wanted)
        assert ids(data[::-1]) == wanted[::-1]


def test_a_view_keeps_its_rows_when_the_array_changes(stored):
    view = rs.open(stored, "val")[rows := np.array([1, 2])]
    rows[:] = 0
    assert ids(view) == [201, 202]


def test_wrong_rows_are_refused_at_once(stored):
    data = rs.open(stored, "val")
    for rows in [0, 7], [-8], np.array([2**64 - 1], np.uint64):
        with pytest.raises(IndexError, match="there are 7"):
            data[rows]
    for rows in [0.5], [[1]], [1, [2]], (1, 2), "id", [True, False]:
        with pytest.raises(ValueError, match=r"expected a record's number|needs 7 values"):
            data[rows]


def test_undecoded_bytes_stay_bytes_everywhere(stored):
    for data in rs.open(stored, "val", decode=False), RECIPE.open("val", decode=False):
        (batch,) = data[1:2].batches(1)
        found = [data[1], list(data)[1], data[1:][0], pickle.loads(pickle.dumps(data[[1]]))[0]]
        assert [each["pixels"] for each in found] + batch["pixels"] == [bytes([201]) * 16] * 5


def test_the_schema_describes_each_key(stored, tmp_path):
    data = rs.open(stored, "val")
    pixels, label = data.schema["pixels"], data.schema["label"]
    assert (pixels.kind, pixels.shape, pixels.encoding, pixels.dtype) == (
        "bytes",
        (4, 4),
        "raw",
        "uint8",
    )
    assert (label.kind, label.label, label.optional, label.sequence) == (
        "int64",
        True,
        False,
        False,
    )
    data.schema.clear()
    assert sorted(data.schema) == ["id", "label", "pixels"]
    assert rs.open(write(tmp_path / "a", [b"no Example"])).schema == {}


def test_the_repr_has_split_and_length_but_neither_scans_nor_raises(stored, tmp_path):
    assert "split fold0+val, 12 records" in repr(rs.open(stored, "fold0[:10%]+val"))
    assert "split val, 7 records" in repr(RECIPE.open("val"))
    small = write(tmp_path / "small", [example(id=[1])] * 3)
    assert "3 records" in repr(rs.open(small))
    large = rs.open(write(tmp_path / "large", [example(pad=[bytes(9999)])] * 999))
    assert "not yet counted" in repr(large)
    assert len(large) == 999 and "999 records" in repr(large)
    flip(small, -1)
    assert "split train" in repr(rs.open(small))
    gone = rs.open(small)
    small.unlink()
    assert "split train" in repr(gone)


@pytest.mark.parametrize("made", [False, True])
@pytest.mark.parametrize("split", ["fold1+val", "fold1[:50%]+val"])
def test_the_tools_take_joined_and_picked_records(stored, made, split):
    whole = RECIPE.open(split, decode=False) if made else rs.open(stored, split, decode=False)
    for data in whole, whole[[-1, 3, 4]]:
        assert rs.inspect(data).splits["fold1+val"].records == len(data)
        assert rs.preview(data, count=3).records == {"fold1+val": 3}
        result = rs.verify(data, deep=True)
        assert (result.ok, result.files) == (True, 0 if made else 6)
        assert rs.diff(data, rs.recipes.Custom(ids(data), to_record).open()).same
        assert rs.diff(data, data[::-1]).record == 0
    assert rs.inspect(stored, split=split).splits[split].records == len(whole)


def test_torch_takes_joined_and_picked_records(stored):
    pytest.importorskip("torch")
    data = rs.open(stored, "val+fold1[:10%]", decode=False)[[9, 0, 8, 1]]
    for made in rs.torch.Dataset(data), rs.torch.Stream(data, shuffle=True):
        assert sorted(ids(made)) == [101, 102, 200, 201]
    ranks = [rs.torch.Stream(data, rank=rank, world_size=2) for rank in (0, 1)]
    assert list(map(ids, ranks)) == [[102, 200], [101, 201]]
    assert rs.torch.Dataset(data)[1]["pixels"] == bytes([200]) * 16
