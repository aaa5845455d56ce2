"""`Custom` with frames, iterables and class names."""

import itertools
import os
import pickle
import tracemalloc

import numpy as np
import pytest
from support import contents, examples

import recordsmith as rs
from recordsmith.recipes import Custom


def number(n):
    return {"n": n}


def numbers(data):
    return [record["n"] for record in data]


def test_a_frame_gives_its_rows_in_order_whatever_its_index():
    pd, pl = map(pytest.importorskip, ["pandas", "polars"])
    columns = {"n": [5, 6, 7], "note": ["a", None, "c"]}
    wanted = [{"n": 5, "note": b"a"}, {"n": 6}, {"n": 7, "note": b"c"}]
    for frame in pd.DataFrame(columns, [9, 0, 0]), pl.DataFrame(columns), pl.LazyFrame(columns):
        assert list(Custom(frame, dict).open()) == wanted
    assert list(Custom({"val": pd.DataFrame(columns).set_index("n")}, dict).open("val")) == wanted


def test_an_iterable_gives_the_same_files_as_a_list(tmp_path):
    rs.build(Custom({"train": range(999), "val": [1]}, number, version=1), tmp_path / "a", shards=3)
    source = {"train": iter(range(999)), "val": {1}}
    rs.build(Custom(source, number, version=1), tmp_path / "b", shards=3)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    assert not (tmp_path / "b/.recordsmith/scratch").exists()


def test_an_iterable_can_be_opened_and_read_at_random():
    data = Custom((n * n for n in range(9)), number).open()
    assert numbers(pickle.loads(pickle.dumps(data))[[8, 2, 2]]) == [64, 4, 4]


def test_items_that_cannot_be_pickled_or_are_used_again_come_through(tmp_path):
    (tmp_path / "a.txt").touch()
    assert numbers(Custom(os.scandir(tmp_path), lambda e: {"n": e.name}).open()) == [b"a.txt"]

    def one_dict(item={}):  # noqa: B006
        for item["n"] in range(3):
            yield item

    assert numbers(Custom(one_dict(), dict).open()) == [0, 1, 2]


def test_an_iterable_dataset_of_pytorch_is_iterated():
    pytest.importorskip("torch")
    stream = rs.torch.Stream(Custom(range(3), number).open())
    assert numbers(Custom(stream, dict).open()) == [0, 1, 2]


def test_an_iterable_is_not_held_in_memory():
    tracemalloc.start()
    data = Custom((bytes(50_000) for _ in range(1000)), number).open()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(data) == 1000 and peak < 10_000_000


def test_an_iterable_resumes_but_two_orders_are_never_mixed(tmp_path):
    def failing(n):
        return {"n": 1 // (n != 998) * n}

    for name, order in ("same", range(1000)), ("other", range(999, -1, -1)):
        options = {"out": tmp_path / name, "shards": 4, "workers": 1}
        with pytest.raises(rs.Error, match="item 998 of train: ZeroDivisionError"):
            rs.build(Custom(iter(range(1000)), failing, version=1), **options)
        report = rs.build(Custom(iter(order), number, version=1), **options)
        assert (report.reused > 0) == (name == "same")
        assert numbers(rs.open(tmp_path / name)) == list(order)
        assert rs.build(Custom(iter(order), number, version=1), **options).reused == 1000


def test_an_exhausted_iterator_is_an_error(tmp_path):
    recipe = Custom({"train": [1], "val": iter(range(5))}, number)
    assert rs.build(recipe, tmp_path, dry_run=True).records == {"train": 1, "val": 5}
    with pytest.raises(rs.Error, match="val gave no items"):
        rs.build(recipe, tmp_path)
    assert not contents(tmp_path)


def test_an_exhausted_arrow_stream_is_an_error():
    recipe = Custom(pytest.importorskip("pyarrow").table({"n": [1]}).to_reader(), dict)
    assert numbers(recipe.open()) == [1]
    with pytest.raises(rs.Error, match="train gave no items"):
        recipe.open()


@pytest.mark.parametrize("stop", [KeyboardInterrupt, OSError])
def test_an_iterator_that_was_left_halfway_is_an_error(tmp_path, stop):
    def fetch(n):
        if n == 3:
            raise stop("lost")
        return n

    items = map(fetch, range(9))
    with pytest.raises((KeyboardInterrupt, rs.Error), match=r"^(item 3 of train: OSError: )?lost"):
        rs.build(Custom(items, number), tmp_path)
    with pytest.raises(rs.Error, match="Make a new iterator"):
        rs.build(Custom(items, number), tmp_path)


def test_only_the_splits_that_are_asked_for_are_read():
    assert numbers(Custom({"train": itertools.count(), "val": [4]}, number).open("val")) == [4]


@pytest.mark.parametrize("source", ["photos", 3, {}, {"train": None}])
def test_a_source_must_hold_items(source):
    with pytest.raises(ValueError, match=r"expected items|needs a sequence"):
        Custom(source, number)


def test_class_names_mark_the_label(tf, tmp_path):
    items = [{"labels": each} for each in ([2, 0], np.array([1], np.uint8), [])]
    rs.build(Custom(items, dict, class_names=np.array(["cat", "dog", "owl"])), tmp_path)
    data = rs.open(tmp_path)
    assert data.class_names == ["cat", "dog", "owl"] and data.schema["labels"].label
    stored = examples(tf, *tmp_path.glob("train*"))
    assert stored == [{"labels": [2, 0]}, {"labels": [1]}, {"labels": []}]
    assert [record["labels"].tolist() for record in data] == [[2, 0], [1], []]


@pytest.mark.parametrize("label", [2, -1, [0, 5], 1.0, "cat", np.zeros((2, 2), int)])
def test_a_label_must_be_one_of_the_classes(tmp_path, label):
    items = [{"label": 1}] * 55 + [{"label": label}] + [{"label": None}] * 44
    with pytest.raises(rs.Error, match="item 55 of train: 'label'"):
        rs.build(Custom(items, dict, class_names=["cat", "dog"]), tmp_path)


def test_class_names_without_a_label_get_a_notice(tmp_path):
    (notice,) = rs.build(Custom([1], number, class_names=["cat"]), tmp_path).notices
    assert "no label" in notice


@pytest.mark.parametrize("names", ["cat", {"cat", "dog"}, ["cat", "cat"], [0, 1]])
def test_class_names_are_distinct_texts_in_order(names):
    with pytest.raises(ValueError, match="class-names"):
        Custom([1], number, class_names=names)
