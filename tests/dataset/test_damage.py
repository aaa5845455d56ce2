"""Files damaged at random: reading gives a clear error, and repack every untouched record."""

import csv
import gzip
import shutil

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support import framed, payloads

import recordsmith as rs

RECORDS = [b"\xff" + np.random.default_rng(n).bytes(n * 37 % 300) for n in range(40)]
WHOLE = framed(*RECORDS)
STARTS = np.cumsum([0] + [len(record) + 16 for record in RECORDS])
PLACES = st.integers(0, len(WHOLE) - 1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("damage")


def rescue(folder, content):
    (folder / "a.tfrecord").write_bytes(content)
    shutil.rmtree(folder / "out", ignore_errors=True)
    recipe = rs.recipes.Repack(folder / "a.tfrecord")
    with pytest.raises(rs.Error, match="--on-error skip"):
        rs.build(recipe, folder / "out")
    report = rs.build(recipe, folder / "out", on_error="skip")
    return payloads(*(folder / "out" / name for name in report.files))


@given(st.dictionaries(PLACES, st.integers(0, 7), min_size=1, max_size=4))
def test_flipped_bits(folder, flips):
    content = bytearray(WHOLE)
    for place, bit in flips.items():
        content[place] ^= 1 << bit
    hit = sorted({int(np.searchsorted(STARTS, place, "right")) - 1 for place in flips})
    assert rescue(folder, content) == [r for n, r in enumerate(RECORDS) if n not in hit]
    read = []
    with pytest.raises(rs.Error, match=f"a.tfrecord: record {hit[0]}, at byte {STARTS[hit[0]]}: "):
        read.extend(rs.open(folder / "a.tfrecord").payloads())
    assert read == RECORDS[: hit[0]]


@given(PLACES, st.integers(1, 2000), st.sampled_from(["zeros", "noise", "removed", "inserted"]))
def test_damaged_ranges(folder, start, length, kind):
    stop = start if kind == "inserted" else min(start + length, len(WHOLE))
    filler = np.random.default_rng(start).bytes(length)
    new = {"zeros": bytes(stop - start), "noise": filler[: stop - start], "inserted": filler}
    content = WHOLE[:start] + new.get(kind, b"") + WHOLE[stop:]
    untouched = [record for record in RECORDS if framed(record) in content]
    assume(content != framed(*untouched))  # whole records gone leave no trace without a manifest
    assert rescue(folder, content) == untouched
    with pytest.raises(rs.Error, match=r"record \d+, at byte \d+: "):
        list(rs.open(folder / "a.tfrecord"))


@given(st.data())
def test_a_damaged_compressed_file_never_gives_a_wrong_record(folder, data):
    content = bytearray(gzip.compress(WHOLE, mtime=0))
    place = data.draw(st.integers(1000, len(content) - 1))
    if data.draw(st.booleans()):
        del content[place:]
    else:
        content[place] ^= 0x10
    rescued = rescue(folder, content)
    assert rescued[:3] == RECORDS[:3]
    assert rescued == [record for record in RECORDS if record in rescued]
    with pytest.raises(rs.Error, match=r"record \d+, at byte \d+: "):
        list(rs.open(folder / "a.tfrecord"))


def test_the_lost_range_is_listed_and_records_inside_a_payload_are_not_rescued(folder):
    content = bytearray(framed(b"\xffa", b"\xff" + framed(b"inner"), b"\xffb"))
    content[18 + 12] ^= 1
    assert rescue(folder, content) == [b"\xffa", b"\xffb"]
    with open(folder / "out/skipped.csv") as file:
        (row,) = csv.DictReader(file)
    assert row == {"path": "a.tfrecord", "reason": "bytes 18 to 56: the CRC of its data is wrong"}
