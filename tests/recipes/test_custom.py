import io

import numpy as np
import pytest
from PIL import Image
from support import contents, examples

import recordsmith as rs

ARRAYS = {
    "half": np.array([[1.5, np.nan]], np.float16),
    "big-endian": np.arange(6, dtype=">u4").reshape(2, 3).T,
    "mask": np.array([True, False]),
    "scalar": np.array(2**64 - 1, np.uint64),
    "complex": np.array([1j]),
    "empty": np.zeros((0, 3)),
}


def build(items, out, **options):
    return rs.build(rs.recipes.Custom({"train": items}, dict, **options), out)


def test_arrays_come_back_exactly(tmp_path):
    build([ARRAYS] * 3, tmp_path)
    (batch,) = rs.open(tmp_path).batches(3)
    for key, array in ARRAYS.items():
        wanted = array.astype(array.dtype.newbyteorder("<"))
        np.testing.assert_array_equal(rs.open(tmp_path)[1][key], wanted, strict=True)
        np.testing.assert_array_equal(batch[key], np.stack([wanted] * 3), strict=True)


def test_arrays_are_stored_as_raw_little_endian_bytes(tf, tmp_path):
    build([{"a": np.array([1, 258], ">u2"), "n": 3, "t": "é"}], tmp_path)
    assert examples(tf, *tmp_path.glob("train*")) == [
        {"a": [b"\1\0\2\1"], "n": [3], "t": [b"\xc3\xa9"]}
    ]


def test_one_axis_may_vary_and_keys_may_be_absent(tmp_path):
    items = [{"a": np.ones((2, 5, 3), "f4"), "note": None} for _ in range(100)]
    items[55] = {"a": np.ones((2, 1, 3), "f4"), "note": "odd"}
    build(items, tmp_path)
    for data in rs.open(tmp_path), rs.recipes.Custom({"train": items}, dict).open():
        (batch,) = data[54:56].batches(2)
        assert [array.shape for array in batch["a"]] == [(2, 5, 3), (2, 1, 3)]
        assert batch["note"] == [None, b"odd"]


@pytest.mark.parametrize("odd", [np.ones((3, 2)), np.ones((2, 3), "i8"), 7])
def test_an_array_that_could_not_come_back_is_refused(tmp_path, odd):
    items = [{"a": np.ones((2, 3))}] * 55 + [{"a": odd}] + [{"a": np.ones((2, 3))}] * 44
    with pytest.raises(rs.Error, match=r"'a' is a float64 array of shape \(2, 3\) in one record"):
        build(items, tmp_path)
    assert not contents(tmp_path)


def test_earlier_work_is_kept_only_under_the_same_version(tmp_path):
    build([{"n": 1}], tmp_path / "a")
    with pytest.raises(rs.Error, match="version="):
        build([{"n": 2}], tmp_path / "a")
    build([{"n": 1}], tmp_path / "b", version="1")
    assert build([{"n": 1}], tmp_path / "b", version="1").reused == 1
    with pytest.raises(rs.Error, match="version is 1 there and 2 here"):
        build([{"n": 2}], tmp_path / "b", version="2")


def test_a_list_that_is_always_empty_comes_back(tmp_path):
    build([{"n": 1, "tags": []}] * 3, tmp_path)
    assert list(rs.open(tmp_path)) == [{"n": 1, "tags": []}] * 3
    assert next(rs.open(tmp_path).batches(3))["tags"] == [[]] * 3


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "png")
    return file.getvalue()


def test_declared_pictures_may_have_any_size_and_come_back_decoded(tmp_path):
    random = np.random.default_rng(0)
    pixels = [random.integers(0, 256, (4 + n, 9 - n, 3), np.uint8) for n in range(3)]
    items = [{"file": png(each), "array": each, "grey": each[..., 0]} for each in pixels]
    build(items, tmp_path, pictures=["file", "array", "grey"])
    for record, wanted in zip(rs.open(tmp_path), pixels, strict=True):
        for key, channels in {"file": 3, "array": 3, "grey": 1}.items():
            np.testing.assert_array_equal(record[key], wanted[..., :channels], strict=True)
    assert next(rs.open(tmp_path).batches(1, decode=False))["file"] == [items[0]["file"]]


def test_undeclared_bytes_stay_bytes(tmp_path):
    items = [{"image/encoded": png(np.zeros((2, 2), np.uint8))}]
    build(items, tmp_path)
    assert list(rs.open(tmp_path)) == items


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (b"<html></html>", "an HTML page"),
        (png(np.zeros((9, 9), np.uint8))[:-20], "ends early"),
        (np.zeros((2, 2, 3)), "float64"),
        (np.zeros((3, 8, 8), np.uint8), "bands last"),
        ("cat.jpg", "a picture file's bytes"),
    ],
)
def test_a_declared_picture_must_be_one(tmp_path, value, reason):
    with pytest.raises(rs.Error, match=f"item 0 of train: 'p': .*{reason}"):
        build([{"p": value}], tmp_path, pictures="p")
