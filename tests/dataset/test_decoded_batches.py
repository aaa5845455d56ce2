"""Decoded batches hold what reading record by record gives."""

from collections import Counter

import numpy as np
import pytest
from dataset.samples import KEY, decoded, encoded, ids, noise, opened, plain, write
from support import framed, make_photos, payloads

import recordsmith as rs


def records_of(batches):
    """Take batches apart again."""
    return [
        {
            key: plain(value.item() if isinstance(value, np.generic) else value)
            for key, value in zip(batch, row, strict=True)
            if value is not None
        }
        for batch in batches
        for row in zip(*batch.values(), strict=True)
    ]


def digest(record):
    return hash(repr(sorted(record.items())))


def assert_batches_hold_the_records(data):
    wanted = plain(data)
    for size in 1, 7, 256, len(wanted), 10**9:
        assert records_of(data.batches(size)) == wanted
        kept = len(wanted) // size * size
        assert records_of(data.batches(size, drop_remainder=True)) == wanted[:kept]
    order = records_of(data.batches(7, shuffle=True, seed=1))
    assert order != wanted
    assert Counter(map(digest, order)) == Counter(map(digest, wanted))
    assert records_of(data.batches(100, shuffle=True, seed=1)) == order


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    """The payloads of some MultiMNIST records."""
    return list(rs.recipes.MultiMNIST("sample", per_digit=3).open("test").payloads())


@pytest.mark.parametrize("resize", [None, "24x16"])
def test_photographs(tmp_path, resize):
    recipe = rs.recipes.Images(make_photos(tmp_path / "photos"), resize=resize)
    rs.build(recipe, tmp_path / "out", shards=3)
    for data in rs.open(tmp_path / "out"), recipe.open():
        assert_batches_hold_the_records(data)
        assert isinstance(next(data.batches(5))[KEY], np.ndarray if resize else list)


def test_irregular_records(tmp_path):
    formats = ["JPEG", "PNG", "WEBP", "GIF"]
    files = [encoded(noise(n, 9 + n), formats[n % 4]) for n in range(20)]
    columns = {KEY: files, "some": [[1] * n or None for n in range(20)]}
    data = rs.open(write(tmp_path / "a", columns))
    assert_batches_hold_the_records(data)
    assert plain(next(data.batches(20))[KEY]) == plain(map(decoded, files))


@pytest.mark.parametrize("layout", ["png", "capsules"])
def test_small_records(tmp_path, layout):
    recipe = rs.recipes.MultiMNIST("sample", per_digit=2, layout=layout)
    rs.build(recipe, tmp_path, splits=["test"], shards=3)
    for data in rs.open(tmp_path), recipe.open("test"), recipe.open("test")[::-3]:
        assert_batches_hold_the_records(data)
    assert plain(recipe.open("test").batches(64)) == plain(rs.open(tmp_path).batches(64))


ODD = {
    "another size": {"image": encoded(noise(0)[..., 0]), "label": [1, 2]},
    "another format": {"image": encoded(noise(0, 36, 36), "BMP"), "label": [1, 2]},
    "no picture": {"label": [1, 2]},
    "three labels": {"image": encoded(noise(0, 36, 36)), "label": [1, 2, 3]},
    "another key": {"image": encoded(noise(0, 36, 36)), "label": [1, 2], "note": [5, 6]},
}


def with_odd_record(folder, digits, record):
    """It is record 3500, well after those from which the schema is inferred."""
    with rs.Writer(folder / "odd") as writer:
        writer.write(record)
    many = digits * 6
    (folder / "a").write_bytes(framed(*many[:3500], *payloads(folder / "odd"), *many[3500:]))
    data = rs.open(folder / "a")
    assert data.schema["image"].fixed
    return data


@pytest.mark.parametrize("odd", ODD)
def test_an_odd_small_record_affects_only_its_own_batch(tmp_path, digits, odd):
    data = with_odd_record(tmp_path, digits, ODD[odd])
    batches = list(data.batches(100))
    assert records_of(batches) == plain(data)
    del batches[35]
    assert {(*batch,) for batch in batches} == {("image", "label")}
    assert {type(column) for batch in batches for column in batch.values()} == {np.ndarray}


def test_a_bad_small_picture_raises_after_the_batches_before_it(tmp_path, digits):
    data = with_odd_record(tmp_path, digits, {"image": b"none", "label": [1, 2]})
    found = []
    with pytest.raises(rs.Error, match="record 3500: cannot decode 'image'"):
        found.extend(data.batches(64))
    assert records_of(found) == plain(data[: 3500 // 64 * 64])


@pytest.mark.parametrize("count", [400, 4000], ids=["small file", "large file"])
@pytest.mark.parametrize("damage", ["payload", "length", "cut"])
def test_damage_raises_after_the_batches_before_it(tmp_path, digits, count, damage):
    records = (digits * 7)[:count]
    content, at = bytearray(framed(*records)), len(framed(*records[:-20]))
    if damage == "cut":
        del content[at + 50 :]
    else:
        content[at + (50 if damage == "payload" else 1)] ^= 1
    (tmp_path / "a").write_bytes(content)
    found = []
    with pytest.raises(rs.Error, match=f"record {count - 20}"):
        found.extend(rs.open(tmp_path / "a").batches(25))
    assert len(found) == count // 25 - 1


def test_a_shuffle_is_the_same_decoded_or_not(tmp_path):
    data = opened(tmp_path, [encoded(noise(n)) for n in range(50)])
    seeded = {"shuffle": True, "seed": 0}
    assert ids(data.batches(8, **seeded)) == ids(data.batches(8, decode=False, **seeded))


def test_a_schema_that_widens_does_so_for_any_number_of_workers():
    def record(number):
        wide = np.zeros(60_000, "u1")
        return {"wide": wide, "a": None if number == 70 else 1, "b": None if number == 400 else 1}

    recipe = rs.recipes.Custom({"train": range(500)}, record)
    one, seven = (plain(rs.Loader(recipe.open(), 4, workers=n)) for n in (1, 7))
    assert one == seven
