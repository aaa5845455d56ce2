"""Reading our compressed files at random, from the flushes that the build noted."""

import gzip
import zlib

import numpy as np
import pytest
from support import payloads

import recordsmith as rs
from recordsmith._storage import LocalPath

COUNT = 4000


def record(number):
    return {"number": number, "noise": np.random.default_rng(number).bytes(10_000)}


@pytest.fixture
def bytes_read(monkeypatch):
    counts, read = [], LocalPath.read

    def counting(self, ranges):
        counts.append(len(data := read(self, ranges)))
        return data

    monkeypatch.setattr(LocalPath, "read", counting)
    return counts


def built(out, compression="gzip", make=record):
    """Return the payloads, as the standard library inflates them."""
    recipe = rs.recipes.Custom({"train": range(COUNT)}, make)
    (name,) = rs.build(recipe, out, compression=compression).files
    inflate = gzip.decompress if compression == "gzip" else zlib.decompress
    (out.parent / "plain").write_bytes(inflate((out / name).read_bytes()))
    return payloads(out.parent / "plain")


@pytest.mark.parametrize("compression", ["gzip", "zlib"])
def test_a_record_costs_one_chunk_wherever_it_lies(compression, bytes_read, tmp_path):
    """Of the 40 MB, a chunk has 2.1, and the first megabyte is read for the records' size."""
    expected = built(tmp_path / "out", compression)
    for row in 0, 1234, COUNT - 1:
        bytes_read.clear()
        assert list(rs.open(tmp_path / "out")[[row]].payloads()) == [expected[row]]
        assert sum(bytes_read) < 3_700_000
    bytes_read.clear()
    assert list(rs.open(tmp_path / "out")[COUNT - 300 :].payloads()) == expected[-300:]
    assert sum(bytes_read) < 9_000_000


def test_damaged_offsets_cost_only_a_scan(tmp_path):
    expected, rows = built(tmp_path / "out"), [3999, 7, 2100]
    (path,) = (tmp_path / "out/.recordsmith/offsets").iterdir()
    stored = path.read_bytes()
    flipped = [
        stored[:at] + bytes([stored[at] ^ 1]) + stored[at + 1 :]
        for at in (0, 8 * 2101, len(stored) - 40, len(stored) - 16, len(stored) - 9)
    ]
    for damaged in b"", stored[:5], stored[:-16], stored[:100] + stored[108:], *flipped:
        path.write_bytes(damaged)
        assert list(rs.open(tmp_path / "out")[rows].payloads()) == [expected[row] for row in rows]
