"""The tools take a `Dataset` as they take a path."""

from collections import Counter

import pytest
from support import make_photos

import recordsmith as rs


@pytest.fixture
def recipe(tmp_path):
    recipe = rs.recipes.Images(make_photos(tmp_path / "photos"), holdout="val=0.25")
    rs.build(recipe, tmp_path / "out")
    return recipe


def test_stored_sliced_and_made_records(recipe, tmp_path):
    stored = rs.open(tmp_path / "out", "val")
    some = Counter(each["image/class/label"] for each in stored[1:5])
    for data, counts in [
        (stored, {0: 2, 1: 2, 2: 2}),
        (stored[1:5], some),
        (recipe.open("val"), {0: 2, 1: 2, 2: 2}),
    ]:
        summary = rs.inspect(data, records=slice(0, 99))
        assert list(summary.splits) == ["val"]
        assert summary.splits["val"].classes == counts
        assert len(summary.splits["val"].shown) == len(data)
        assert ("1: dog" in str(summary)) == (1 in counts)
        assert rs.preview(data).records == {"val": len(data)}
        assert rs.verify(data, deep=True).ok
        assert rs.diff(data, tmp_path / "out/val*").same == (len(data) == 6)


def test_verify_finds_the_faults_of_a_data_set(recipe, tmp_path):
    stored, made = rs.open(tmp_path / "out", "val"), recipe.open("train")
    (shard,) = (tmp_path / "out").glob("val*")
    shard.write_bytes(bytes(shard.stat().st_size))
    for picture in (tmp_path / "photos/cat").iterdir():
        picture.unlink()
    assert shard.name in rs.verify(stored).problems[0].file
    assert "vanished" in rs.verify(made).problems[0].reason


def test_a_wrong_argument_gets_a_short_error(recipe, tmp_path):
    out = tmp_path / "out"
    for call in [
        lambda: rs.open(out, split=0),
        lambda: rs.open(out, split=["train", 0]),
        lambda: rs.open(recipe.open()),
        lambda: recipe.open(0),
        lambda: rs.inspect(out, split=0),
        lambda: rs.inspect(out, records=slice("a", None)),
        lambda: rs.preview(out, split={}),
        lambda: rs.inspect(recipe.open(), split="val"),
        lambda: rs.build(recipe, out, splits=5),
        lambda: rs.build(recipe, out, splits=[0]),
    ]:
        with pytest.raises(rs.Error) as raised:
            call()
        assert len(str(raised.value)) < 100
