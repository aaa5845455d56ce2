"""The kernel that reads records by number, and its hand-over to the general code."""

import os
import pickle
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recordsmith as rs
from recordsmith._dataset.file import RecordFile
from recordsmith._tfrecord.decode import decode

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has only the general code")

COUNT = 600


def filling(number, size):
    return np.random.default_rng(number).bytes(size + number * 37 % size)


def built(out, size, shards, count=COUNT):
    recipe = rs.recipes.Custom({"train": range(count)}, lambda n: {"own": filling(n, size)})
    return [out / name for name in rs.build(recipe, out, shards=shards).files]


def taken(data, rows):
    return decode(data._records.take(np.array(rows)))["own"].strings.tolist()


@pytest.fixture(scope="module", autouse=True)
def no_read_is_slow():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("recordsmith._storage.pace._QUICK_SECONDS", 100)
        yield


def by_the_kernel(data, rows):
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(RecordFile, "take")
        return taken(data, rows)


@pytest.fixture(
    scope="module", params=[(1500, 1), (17_000, 1), (17_000, 7), (17_000, 100), (30, 1)], ids=str
)
def folder(request, tmp_path_factory):
    """Runs have a few records, one, or hundreds. The last two kinds have no stored offsets."""
    built(out := tmp_path_factory.mktemp("taking") / "out", *request.param)
    shutil.copytree(out, out.parent / "foreign", ignore=shutil.ignore_patterns(".*", "*.json"))
    return out, request.param[0]


STRETCHES = st.lists(st.tuples(st.integers(0, COUNT - 1), st.integers(1, 40)), min_size=1)


@pytest.mark.parametrize("listed", [True, False])
def test_any_rows_come_in_their_order_also_twice(folder, listed):
    out, size = folder
    data = rs.open(out if listed else out.parent / "foreign/*")
    if size < 100:
        taken(data, [0])  # This scans the file.

    @settings(max_examples=25, deadline=None, database=None)
    @given(STRETCHES)
    def check(stretches):
        rows = [row % COUNT for first, count in stretches for row in range(first, first + count)]
        assert by_the_kernel(data, rows) == [filling(row, size) for row in rows]

    check()
    for rows in range(COUNT), [COUNT - 1, 0, 300]:
        assert by_the_kernel(pickle.loads(pickle.dumps(data)), rows) == [
            filling(row, size) for row in rows
        ]


def test_threads_read_at_once(folder):
    out, size = folder
    data, requests = rs.open(out), np.random.default_rng(0).integers(0, COUNT, (24, 32)).tolist()
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda rows: taken(data, rows), requests))
    assert found == [[filling(row, size) for row in rows] for rows in requests]


def test_joined_parts_are_read_in_one_request(folder):
    out, size = folder
    data = rs.open(out, "train[500:]+train[:10]")
    taken(data, [0])
    assert by_the_kernel(data, [109, 0, 100, 99]) == [filling(n, size) for n in (9, 500, 0, 599)]


def test_the_neighbours_of_small_records_are_not_kept(tmp_path):
    built(tmp_path, 1500, 1)
    payloads = rs.open(tmp_path)._records.take(np.arange(0, COUNT, 10))
    assert len(payloads.buffer) < 1.2 * payloads.lengths.sum()


@pytest.mark.parametrize("change", ["touched", "no offsets", "shifted offsets"])
def test_the_kernel_takes_over_again_after_a_harmless_change(tmp_path, change):
    files, rows = built(tmp_path, 17_000, 3, count=210), [209, 3, 104]
    data, expected = rs.open(tmp_path), [filling(row, 17_000) for row in rows]
    assert by_the_kernel(data, rows) == expected
    for file, offsets in zip(files, (tmp_path / ".recordsmith/offsets").iterdir(), strict=True):
        if change == "touched":
            os.utime(file, (1e9, 1e9))
        elif change == "no offsets":
            offsets.unlink()
        else:
            stored = offsets.read_bytes()
            offsets.write_bytes(stored[:8] + stored[16:] + stored[8:16])
    assert taken(data, rows) == expected
    assert by_the_kernel(data, rows) == expected


def test_the_headers_of_a_small_file_must_agree_with_the_manifest(tmp_path):
    (file,) = built(tmp_path, 17_000, 1, count=3)
    with rs.Writer(other := tmp_path / "other") as writer:
        for size in 100, 200, 300:
            writer.write({"own": bytes(size)})
    file.write_bytes(other.read_bytes().ljust(file.stat().st_size, b"\0"))
    with pytest.raises(rs.Error, match=f"{file.name}: record 3"):
        taken(rs.open(tmp_path, "train"), [1])


@pytest.mark.parametrize("at", [0, 9, 500, -1])
def test_damage_is_named_wherever_it_lies_in_a_frame(tmp_path, at):
    file = built(tmp_path, 17_000, 3, count=3)[1]
    content = bytearray(file.read_bytes())
    content[at] ^= 1
    file.write_bytes(content)
    data = rs.open(tmp_path)
    assert by_the_kernel(data, [2, 0]) == [filling(2, 17_000), filling(0, 17_000)]
    with pytest.raises(rs.Error, match=f"{file.name}: record 0"):
        taken(data, [2, 1, 0])
