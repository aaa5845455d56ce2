"""Record files as other programs, and accidents, leave them."""

import gzip
import hashlib
import json
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from support import framed, limited, masked_crc, symlink, values

import recordsmith as rs


def as_list(value):
    return (
        value.tolist()
        if isinstance(value, np.ndarray)
        else value
        if type(value) is list
        else [value]
    )


def test_other_programs_files_give_their_counts_and_payloads(data):
    folder = data / "tfrecords"
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        records = rs.open(folder / name)
        assert len(records) == expected["records"], name
        assert (
            hashlib.sha256(b"".join(records.payloads())).hexdigest() == expected["records_sha256"]
        )
        assert all(isinstance(r, bytes) == (expected["kind"] == "other") for r in records), name


def test_other_programs_files_give_the_values_that_tensorflow_parses(data, tf):
    folder = data / "tfrecords"
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        compression = expected["compression"].upper().replace("NONE", "")
        stored = tf.data.TFRecordDataset(str(folder / name), compression).as_numpy_iterator()
        for record, payload in zip(rs.open(folder / name), stored, strict=True):
            if expected["kind"] == "other":
                assert record == payload
                continue
            message = tf.train.SequenceExample.FromString(payload)
            for key, steps in message.feature_lists.feature_list.items():
                assert list(map(as_list, record.pop(key))) == list(map(values, steps.feature))
            wanted = {key: values(feature) for key, feature in message.context.feature.items()}
            np.testing.assert_equal({key: as_list(v) for key, v in record.items()}, wanted)


@pytest.mark.parametrize("length", [0x8B1F, 0x088B1F, 0x9C78])
def test_a_plain_file_that_starts_like_a_compressed_one_is_plain(tmp_path, length):
    (tmp_path / "a.gz").write_bytes(framed(b"\xff" * length))
    assert list(rs.open(tmp_path / "a.gz")) == [b"\xff" * length]


@pytest.mark.parametrize("compress", [gzip.compress, zlib.compress])
def test_joined_compressed_files_are_read_to_the_end(tmp_path, compress):
    (tmp_path / "a").write_bytes(compress(framed(b"\xff1")) + compress(framed(b"\xff2")))
    assert list(rs.open(tmp_path / "a")) == [b"\xff1", b"\xff2"]


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "Git LFS pointer"),
        (b"<!DOCTYPE html><html>Sign in</html>", "HTML page"),
        (b"PK\x03\x04" + bytes(40), "zip archive"),
        (gzip.compress(b"id,label\n1,cat\n2,dog\n", mtime=0), "text"),
    ],
)
def test_another_kind_of_file_is_called_what_it_is(tmp_path, content, kind):
    (tmp_path / "a.tfrecord").write_bytes(content)
    with pytest.raises(rs.Error, match=f"not a TFRecord file: it is .*{kind}"):
        rs.open(tmp_path / "a.tfrecord")


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("claim", [2**31 - 1, 2**63])
def test_a_false_length_is_refused_without_allocating_it(tmp_path, compress, claim):
    length = struct.pack("<Q", claim)
    (tmp_path / "a").write_bytes(
        compress(framed(b"x") + length + masked_crc(length) + bytes(3 << 20))
    )
    result = python("len(rs.open('a'))", tmp_path, "RLIMIT_AS", 1 << 30)
    assert "a: record 1, at byte 17" in result.stderr
    assert "claims" in result.stderr


def test_thousands_of_shards_need_few_descriptors(tmp_path):
    code = """
rs.build(rs.recipes.Custom({"train": range(5000)}, lambda n: {"n": n}), "out", shards=5000)
for data in rs.open("out"), rs.open("out/train*"):
    assert sorted(n for b in data.batches(999, shuffle=True) for n in b["n"]) == list(range(5000))
    assert [record["n"] for record in data] == list(range(5000))
"""
    result = python(code, tmp_path, "RLIMIT_NOFILE", 256)
    assert result.returncode == 0, result.stderr


def python(code, folder, limit, most):
    start = "import os; os.environ['OPENBLAS_NUM_THREADS'] = '1'; import recordsmith as rs\n"
    command = [sys.executable, "-c", start + code]
    return subprocess.run(
        command, cwd=folder, capture_output=True, text=True, **limited(limit, most)
    )


def test_a_folder_without_a_manifest_has_splits_by_name_and_refuses_only_the_one_with_a_gap(
    tmp_path,
):
    for name in ["train-00000-of-00003", "train-00002-of-00003", "x_val_c0.tfrecords"]:
        (tmp_path / name).write_bytes(framed(b"\xff" + name.encode()))
    (tmp_path / "README.txt").write_text("These are my records.")
    with pytest.raises(rs.Error, match="train-00001-of-00003: the shard is missing"):
        rs.open(tmp_path, "train")
    assert list(rs.open(tmp_path, "val")) == [b"\xffx_val_c0.tfrecords"]


def test_the_manifest_finds_a_missing_shard_and_a_cut_between_records(tmp_path):
    rs.build(rs.recipes.Custom({"train": [1] * 6}, lambda n: {"n": n}), tmp_path, shards=2)
    shard = tmp_path / "train-00001-of-00002.tfrecord"
    shard.write_bytes(shard.read_bytes()[: shard.stat().st_size // 3])
    with pytest.raises(rs.Error, match=r"00001-of-00002\.tfrecord does not hold the 3 records"):
        rs.open(tmp_path)
    shard.unlink()
    with pytest.raises(rs.Error, match=r"00001-of-00002\.tfrecord: .* missing"):
        rs.open(tmp_path)


def test_nothing_to_read_is_a_clear_error(tmp_path):
    with pytest.raises(rs.Error, match="no such file or folder"):
        rs.open(tmp_path / "nothing*")
    with pytest.raises(rs.Error, match="no record files"):
        rs.open(tmp_path)


@pytest.mark.parametrize("pattern", ["", "**", "**/*", "*"])
def test_every_file_under_a_folder_is_read_once(tmp_path, pattern):
    (tmp_path / "y/m/d/h/s").mkdir(parents=True)
    (tmp_path / "a.tfrecord").write_bytes(framed(b"\xffa"))
    (tmp_path / "y/m/d/h/s/b.tfrecord").write_bytes(framed(b"\xffb"))
    symlink(tmp_path / "latest", "y")
    assert list(rs.open(tmp_path / pattern)) == [b"\xffa", b"\xffb"]
