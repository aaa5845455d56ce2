import gc
import gzip
import zlib

import numpy as np
import pytest
from support import framed

import recordsmith as rs


@pytest.mark.parametrize(
    ("compression", "inflate"),
    [("none", bytes), ("gzip", gzip.decompress), ("zlib", zlib.decompress)],
)
def test_payloads_are_framed_as_specified_in_one_stream(tmp_path, compression, inflate):
    records = [b"", b"abc", *(np.random.default_rng(n).bytes(700_000) for n in range(4))]
    with rs.Writer(tmp_path / "a", compression=compression) as writer:
        for record in records:
            writer.write(record)
    assert inflate((tmp_path / "a").read_bytes()) == framed(*records)


def test_the_file_appears_only_on_a_clean_close(tmp_path):
    path = tmp_path / "train.tfrecord"
    path.write_bytes(b"earlier")
    with pytest.raises(ZeroDivisionError), rs.Writer(path) as writer:
        writer.write(bytes(3_000_000))
        assert list(tmp_path.glob("train*")) == [path]
        raise ZeroDivisionError
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == b"earlier"
    with pytest.raises(rs.Error, match="abandoned"):
        writer.close()


def test_a_writer_that_is_never_closed_says_so(tmp_path):
    with pytest.warns(UserWarning, match="never closed"):
        rs.Writer(tmp_path / "a").write({"a": 1})
        gc.collect()
    assert not list(tmp_path.iterdir())


def test_misuse_gets_a_clear_error(tmp_path):
    with pytest.raises(rs.Error, match="none, gzip or zlib"):
        rs.Writer(tmp_path / "a", compression="zstd")
    with rs.Writer(tmp_path / "a") as writer:
        with pytest.raises(rs.Error, match="lengths are"):
            writer.write_batch({"a": [1, 2], "b": [1]})
        with pytest.raises(rs.Error, match="'name': expected a value for each record"):
            writer.write_batch({"name": "text"})
        with pytest.raises(rs.Error, match="key must be a str"):
            writer.write({1: 1})
        with pytest.raises(rs.Error, match="dict or bytes"):
            writer.write("text")
    with pytest.raises(rs.Error, match="was closed"):
        writer.write({"a": 1})
    with pytest.raises(rs.Error, match="is a folder"):
        rs.Writer(tmp_path)
