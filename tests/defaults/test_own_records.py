"""Records that users make themselves, with `Custom` and `Writer`."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from defaults.cases import builds, photo, save, save_photos

import recordsmith as rs


@dataclass
class Item:
    name: str


def build(items, **options):
    recipe = rs.recipes.Custom(items, lambda item: {"item": str(item)}, version="1")
    return rs.build(recipe, "out", quiet=True, **options)


@pytest.mark.parametrize(
    "items",
    [
        lambda n: [1, 2, n],
        lambda n: range(n, n + 3),
        lambda n: (n, 0),
        lambda n: [1, 2] if n == 7 else [2, 1],
        lambda n: iter([f"{n}.jpg"]),
        lambda n: [Path(f"{n}.jpg")],
        lambda n: [{"path": "a.jpg", "labels": [0, n / 2]}],
        lambda n: [Item(str(n))],
        lambda n: [SimpleNamespace(name=n)],
        lambda n: np.full((2, 3), n),
        lambda n: [(np.arange(5000) == 2000 + n, b"a")],
        lambda n: pytest.importorskip("pandas").DataFrame({"n": [n]}),
        lambda n: pytest.importorskip("pandas").Series([n]),
    ],
)
def test_other_items_under_the_same_version_are_refused(items):
    count = build(items(7)).records["train"]
    assert build(items(7)).reused == count
    with pytest.raises(rs.Error, match="--overwrite"):
        build(items(8))
    build(items(8), overwrite=True)


def test_the_same_items_are_known_again_in_another_process():
    code = """import recordsmith as rs
items = [{"tags": {"a", "b", "c", "d"}, "handle": object()}]
recipe = rs.recipes.Custom(items, lambda item: {"n": 1}, version=1)
print(rs.build(recipe, "out", quiet=True).reused)"""
    said = [
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | seed, text=True)
        for seed in ({"PYTHONHASHSEED": "1"}, {"PYTHONHASHSEED": "2"})
    ]
    assert said == ["0\n", "1\n"]


def test_transparency_that_custom_blends_is_counted():
    save("a.png", np.dstack([photo(0), np.tri(64, 96, dtype=np.uint8) * 255]))
    recipe = rs.recipes.Custom([Path("a.png")], lambda p: {"x": p.read_bytes()}, pictures="x")
    (repair,) = rs.build(recipe, "out", quiet=True).repairs.values()
    assert (repair.count, repair.inputs) == (1, ("item 0 of train",))


def test_a_decoded_record_is_refused_by_the_writer():
    save_photos("src", range(2))
    builds("images src -o out")
    with rs.Writer("copy.tfrecord") as writer:
        with pytest.raises(rs.Error, match="'image/encoded' is a decoded picture"):
            writer.write(rs.open("out")[0])
        writer.write(rs.open("out", decode=False)[0])
    assert rs.open("copy.tfrecord")[0]["image/encoded"].shape == (64, 96, 3)


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((4, 4, 3), "u1"), ((28, 28), "u1"), ((9, 9), "u2"), ((28, 28, 1), "f4"), ((3, 9, 9), "f8")],
)
def test_pixels_under_any_key_are_refused(shape, dtype):
    pixels = np.zeros(shape, dtype)
    with rs.Writer("a.tfrecord") as writer:
        with pytest.raises(rs.Error, match="decoded picture"):
            writer.write({"x": pixels})
        for column in pixels[None], [None, pixels]:
            with pytest.raises(rs.Error, match="decoded picture"):
                writer.write_batch({"x": column})
        writer.write({"x": pixels.ravel()})
    assert [len(record["x"]) for record in rs.open("a.tfrecord")] == [pixels.size]


def test_other_arrays_are_flattened():
    arrays = {
        "boxes": np.ones((20, 4)),
        "features": np.ones((30, 64)),
        "points": np.ones((2, 17, 3)),
    }
    with rs.Writer("a.tfrecord") as writer:
        writer.write(arrays)
    with rs.Writer("b.tfrecord") as writer:
        writer.write_batch({"flat": np.ones((50, 784), np.uint8)})
    record = rs.open("a.tfrecord")[0]
    assert [len(record[key]) for key in arrays] == [80, 1920, 102]
    assert len(rs.open("b.tfrecord")) == 50
