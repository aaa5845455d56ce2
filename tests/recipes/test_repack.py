import gzip
import hashlib
import json

import numpy as np
import pytest
from support import contents, framed, payloads, run

import recordsmith as rs


def test_our_data_set_keeps_its_splits_and_schema_through_compression_and_back(tmp_path):
    rs.build(rs.recipes.Classwise("sample"), tmp_path / "a")
    run(
        "build",
        "repack",
        tmp_path / "a",
        "-o",
        tmp_path / "b",
        "--compression",
        "gzip",
        "--shards",
        3,
    )
    run("build", "repack", tmp_path / "b", "-o", tmp_path / "c")
    for split in ("train", "val"):
        (original,) = (tmp_path / "a").glob(f"x_{split}_*")
        shards = sorted((tmp_path / "b").glob(f"{split}-0000?-of-00003.tfrecord"))
        assert b"".join(gzip.decompress(s.read_bytes()) for s in shards) == original.read_bytes()
        assert (
            tmp_path / f"c/{split}-00000-of-00001.tfrecord"
        ).read_bytes() == original.read_bytes()
    data = rs.open(tmp_path / "c", "val")
    assert data[0]["img"].shape == (28, 28, 1)
    assert data.class_names == list("0123456789")


def test_foreign_payloads_are_copied_whatever_they_hold(data, tmp_path):
    for name, expected in json.loads((data / "tfrecords/expected.json").read_text()).items():
        if expected["records"]:
            source = data / "tfrecords" / name
            rs.build(rs.recipes.Repack(source), tmp_path / name)
            copied = payloads(tmp_path / name / "train-00000-of-00001.tfrecord")
            assert hashlib.sha256(b"".join(copied)).hexdigest() == expected["records_sha256"]
            np.testing.assert_equal(rs.open(tmp_path / name)[-1], rs.open(source)[-1])


def test_files_may_be_listed_and_the_output_may_lie_among_them(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.tfrecord").write_bytes(framed(b"\xff" + name.encode()))
    run("build", "repack", tmp_path / "b.tfrecord", tmp_path / "a.tfrecord", "-o", tmp_path / ".x")
    assert list(rs.open(tmp_path / ".x")) == [b"\xffb", b"\xffa"]
    for _ in range(2):
        rs.build(rs.recipes.Repack(tmp_path), tmp_path / "out")
    assert list(rs.open(tmp_path / "out")) == list(rs.recipes.Repack(tmp_path / "?.*").open())
    before = contents(tmp_path)
    with pytest.raises(rs.Error, match="holds its source"):
        rs.build(rs.recipes.Repack(tmp_path / "out"), tmp_path / "out", overwrite=True)
    assert contents(tmp_path) == before


def test_a_missing_shard_is_reported_and_the_rest_rescued(tmp_path):
    rs.build(rs.recipes.Custom({"train": range(6)}, lambda n: {"n": n}), tmp_path / "a", shards=3)
    (tmp_path / "a/train-00001-of-00003.tfrecord").unlink()
    report = rs.build(rs.recipes.Repack(tmp_path / "a"), tmp_path / "b", on_error="skip")
    assert [each.path for each in report.skipped] == ["train-00001-of-00003.tfrecord"]
    assert [record["n"] for record in rs.open(tmp_path / "b")] == [0, 1, 4, 5]


def test_repack_does_not_launder_a_copied_or_missing_shard(tmp_path):
    rs.build(rs.recipes.Custom({"train": range(9)}, lambda n: {"n": n}), tmp_path / "a", shards=3)
    first, second, _ = sorted((tmp_path / "a").glob("train*"))
    second.write_bytes(first.read_bytes())
    with pytest.raises(rs.Error, match="not those that the manifest lists"):
        rs.build(rs.recipes.Repack(tmp_path / "a"), tmp_path / "b")
    second.unlink()
    with pytest.raises(rs.Error, match="the shard is missing"):
        rs.build(rs.recipes.Repack(tmp_path / "a/train*"), tmp_path / "c")
