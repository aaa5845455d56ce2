"""Masks and lists of objects, as each reader gives them."""

import re

import numpy as np
import pytest
from dataset.painted import (
    BOX,
    LABEL,
    MASK,
    PICTURE,
    TEXT,
    Painted,
    foreign,
    masks_of,
    record,
    save_as_coco,
)
from dataset.samples import plain

import recordsmith as rs

FORMS = [{}, {"size": (64, 48)}, {"prefix": "my/"}]


@pytest.fixture(params=FORMS, ids=str)
def recipe(request, tmp_path):
    recipe = Painted(**request.param)
    rs.build(recipe, tmp_path)
    return recipe


def assert_painted(masks, recipe):
    assert plain(masks) == plain([masks_of(number, recipe.size) for number in range(12)])


def test_records_and_batches_have_an_array_of_masks_even_without_objects(recipe, tmp_path):
    key = recipe.prefix + MASK
    for data in rs.open(tmp_path), recipe.open():
        assert_painted([each[key] for each in data], recipe)
        assert_painted([data[number][key] for number in range(12)], recipe)
        for size in 1, 5:
            assert_painted([own for batch in data.batches(size) for own in batch[key]], recipe)


def test_lists_of_one_object_or_none_stay_lists():
    none, one = Painted().open()[:2]
    assert [each[TEXT] for each in (none, one)] == [[], [b"red"]]
    assert [each[LABEL].tolist() for each in (none, one)] == [[], [1]]
    assert [each[BOX[0]].dtype for each in (none, one)] == [np.float32] * 2


def test_undecoded_masks_are_lists_of_files():
    data, files = Painted().open(decode=False), [record(number)[MASK] for number in range(12)]
    assert [each[MASK] for each in data] == files
    assert [own for batch in data.batches(1) for own in batch[MASK]] == files


def test_masks_of_another_writer_stay_bytes(tmp_path):
    (only,) = foreign(tmp_path, [record(1)])
    assert (only[MASK], only[LABEL]) == (record(1)[MASK][0], 1)


@pytest.mark.parametrize(
    ("second", "reason"), [(b"no picture", ""), (record(1)[MASK][0], "the masks differ in size")]
)
def test_a_bad_mask_is_named(second, reason, monkeypatch, tmp_path):
    bad = record(2) | {MASK: [record(2)[MASK][0], second]}
    monkeypatch.setattr("dataset.painted.record", lambda n, _: bad if n == 2 else record(n))
    rs.build(Painted(), tmp_path)
    for read in iter, lambda data: data.batches(4):
        with pytest.raises(rs.Error, match=f"painted.tfrecord: record 2: .*{MASK}': {reason}"):
            list(read(rs.open(tmp_path)))


def test_tensorflow_gives_the_same_masks(tf, recipe, tmp_path):
    from recordsmith.tensorflow import load

    key, loaded = recipe.prefix + MASK, load(tmp_path)
    assert loaded.element_spec[key].shape.as_list() == [None, *(recipe.size or (None, None))[::-1]]
    assert_painted([each[key] for each in loaded.as_numpy_iterator()], recipe)
    (batch,) = loaded.take(4).padded_batch(4)
    height, width = masks_of(3, recipe.size).shape[1:]
    assert np.array_equal(batch[key][3, :, :height, :width], masks_of(3, recipe.size))
    assert next(iter(loaded.ragged_batch(4)))[key].row_lengths().numpy().tolist() == [0, 1, 2, 3]
    undecoded = load(tmp_path, decode=False).as_numpy_iterator()
    assert [each[key].tolist() for each in undecoded] == [
        record(number, recipe.size)[MASK] for number in range(12)
    ]


def test_pytorch_gets_the_same_masks(tmp_path):
    pytest.importorskip("torch", reason="needs PyTorch")
    from recordsmith.torch import Dataset, Stream

    rs.build(Painted(), tmp_path)
    for adapter in Dataset, Stream:
        assert_painted(list(adapter(rs.open(tmp_path), lambda each: each[MASK])), Painted())


def test_repack_keeps_masks_and_roles(recipe, tmp_path, tmp_path_factory):
    out = tmp_path_factory.mktemp("repacked")
    rs.build(rs.recipes.Repack(tmp_path), out, shards=3, compression="gzip")
    assert_painted([each[recipe.prefix + MASK] for each in rs.open(out)], recipe)
    assert rs.open(out).schema[recipe.prefix + PICTURE].role == (PICTURE if recipe.prefix else None)


def test_repack_unites_the_classes_of_objects_and_writes_their_label_map(tmp_path):
    for name, classes in ("a", ["cat", "dog", "owl"]), ("b", ["owl", "fox", "cat"]):
        source = save_as_coco(tmp_path / f"{name}-source", 4, classes)
        rs.build(rs.recipes.Detection(source, masks=True), tmp_path / name)
    rs.build(rs.recipes.Repack([tmp_path / "a", tmp_path / "b"]), tmp_path / "out")
    data = rs.open(tmp_path / "out")
    items = re.findall(r'id: (\d)\s+name: "(\w+)"', (tmp_path / "out/label_map.pbtxt").read_text())
    assert items == [("1", "cat"), ("2", "dog"), ("3", "owl"), ("4", "fox")]
    assert len(data) == 8
    before = [each for name in "ab" for each in rs.open(tmp_path / name, decode=False)]
    for each, old in zip(data, before, strict=True):
        assert [items[label - 1][1].encode() for label in each[LABEL]] == each[TEXT]
        assert plain(each[MASK]) == plain(masks_of(int(old["image/source_id"])))
