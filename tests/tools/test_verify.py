import gzip
import json
import os
import random
import subprocess
import sys
import tracemalloc
import zlib
from pathlib import Path

import numpy as np
import pytest
from support import limited, needs_posix, payloads, run, words_of
from tools.framed import encoded, example, flip, framed, header, numbered, offsets, write

import recordsmith as rs

RECORDS = [example(id=[n], text=[b"x" * n]) for n in range(40)]
STARTS = offsets(RECORDS)


def places(result):
    return [(Path(each.file).name, each.record, each.offset) for each in result.problems]


def test_a_flipped_bit_is_named_by_file_record_and_offset(tmp_path):
    file = numbered(tmp_path / "out")[1]
    assert "OK: 60 records in 3 files" in run("verify", tmp_path / "out").stdout
    start = offsets(payloads(file))[7]
    flip(file, start + 20)
    assert f"{file}: record 7, at byte {start}:" in run("verify", file.parent, status=1).stdout
    result = json.loads(run("verify", file.parent, "--json", status=1).stdout)
    assert (result["ok"], result["records"]) == (False, 59)
    assert [(p["file"], p["record"], p["offset"]) for p in result["problems"]] == [
        (str(file), 7, start)
    ]


def test_every_damaged_file_and_place_is_listed(tmp_path):
    a, _, c = (write(tmp_path / f"{name}.tfrecord", RECORDS) for name in "abc")
    flip(a, STARTS[3] + 14)
    flip(a, STARTS[30] + 1)
    c.write_bytes(c.read_bytes()[: STARTS[20] + 15])
    assert places(rs.verify(tmp_path)) == [
        ("a.tfrecord", 3, STARTS[3]),
        ("a.tfrecord", None, STARTS[30]),
        ("c.tfrecord", 20, STARTS[20]),
    ]


def test_a_flood_of_problems_is_counted(tmp_path):
    file = write(tmp_path / "a.tfrecord", RECORDS)
    for start in STARTS[:25]:
        flip(file, start + 14)
    problems = rs.verify(file).problems
    assert (len(problems), problems[-1].reason) == (21, "and 5 more problems")


@needs_posix("bash")
@pytest.mark.parametrize("name", ["it's $(touch x) a.tfrecord", "-a.tfrecord", "a\x1b[2J\n.tfr"])
def test_the_printed_command_rescues_the_rest(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    flip(write(tmp_path / name, RECORDS), STARTS[5] + 14)
    printed = str(rs.verify(name))
    assert all(line.isprintable() for line in printed.split("\n"))
    shell = f'recordsmith() {{ "{sys.executable}" -m recordsmith "$@"; }};'
    subprocess.run(["bash", "-c", shell + printed.split("\n")[-1]], check=True)
    assert payloads(*tmp_path.glob("*-rescued/train*")) == RECORDS[:5] + RECORDS[6:]
    assert len(os.listdir()) == 2


def test_the_printed_command_keeps_the_splits_of_foreign_files_apart(tmp_path):
    (source := tmp_path / "theirs").mkdir()
    flip(write(source / "train.tfrecord", RECORDS), STARTS[5] + 14)
    write(source / "test.tfrecord", RECORDS[:3])
    run(*words_of(str(rs.verify(source)).split("\n")[-1])[1:], cwd=tmp_path)
    assert payloads(*tmp_path.glob("*-rescued/train*")) == RECORDS[:5] + RECORDS[6:]
    assert payloads(*tmp_path.glob("*-rescued/test*")) == RECORDS[:3]


@pytest.mark.parametrize("compression", ["none", "gzip", "zlib"])
def test_random_damage_always_gives_a_problem(tmp_path, compression):
    files = numbered(tmp_path, compression=compression)
    chance = random.Random(compression)
    for _ in range(150):
        file = chance.choice(files)
        whole = file.read_bytes()
        at, size = chance.randrange(len(whole)), chance.randint(1, 80)
        before, after = whole[:at], whole[at + size :]
        damaged = chance.choice(
            [
                before + bytes([whole[at] ^ 1 << chance.randrange(8)]) + whole[at + 1 :],
                before,
                before + after,
                before + chance.randbytes(size) + after,
                before + bytes(size + 8) + after,
                before + whole[at // 2 :][:size] + whole[at:],
                whole + chance.randbytes(size),
            ]
        )
        file.write_bytes(damaged)
        result = rs.verify(tmp_path, deep=chance.random() < 0.3)
        assert (result.ok, {each.file for each in result.problems}) == (False, {str(file)})
        file.write_bytes(whole)
    assert rs.verify(tmp_path).ok


def test_any_flipped_byte_of_a_foreign_file_is_placed_in_its_record(tmp_path):
    file = write(tmp_path / "a", RECORDS[:6])
    for at in range(STARTS[6]):
        flip(file, at, at % 8)
        record = max(n for n in range(6) if STARTS[n] <= at)
        assert places(rs.verify(file)) == [("a", record, STARTS[record])]
        flip(file, at, at % 8)


def test_the_manifest_finds_a_cut_between_records(tmp_path):
    file = numbered(tmp_path)[2]
    end = offsets(payloads(file))[12]
    os.truncate(file, end)
    assert places(rs.verify(tmp_path)) == [(file.name, 12, end)]


def test_the_manifest_finds_missing_swapped_and_rewritten_shards(tmp_path):
    files = numbered(tmp_path, count=80, shards=4)
    first, second = files[0].read_bytes(), files[1].read_bytes()
    files[0].write_bytes(second)
    files[1].write_bytes(first)
    files[2].unlink()
    write(files[3], payloads(files[3])[::-1])
    problems = rs.verify(tmp_path).problems
    assert [each.file for each in problems] == list(map(str, files))
    for problem, word in zip(
        problems, [files[1].name, files[0].name, "missing", "hash"], strict=True
    ):
        assert word in problem.reason


def test_each_of_several_data_sets_is_held_against_its_own_manifest(tmp_path):
    numbered(tmp_path / "a")
    file = numbered(tmp_path / "b")[0]
    write(file, payloads(file)[::-1])
    result = rs.verify([tmp_path / "a", tmp_path / "b", write(tmp_path / "c", RECORDS)])
    assert (result.files, result.hashed, result.records) == (7, 6, 160)
    assert [each.file for each in result.problems] == [str(file)]


def test_a_gap_in_the_numbering_needs_no_manifest(tmp_path):
    for shard in (0, 1, 3):
        write(tmp_path / f"train-{shard:05}-of-00004", RECORDS)
    for path in (tmp_path, tmp_path / "train*"):
        assert places(rs.verify(path)) == [("train-00002-of-00004", None, None)]
        with pytest.raises(rs.Error, match="train-00002-of-00004"):
            rs.inspect(path)


def test_index_arrays_are_hashed(tmp_path):
    rs.build(rs.recipes.MultiMNISTIndex("sample", per_digit=9), tmp_path, quiet=True)
    result = rs.verify(tmp_path, deep=True)
    assert (result.ok, result.records) == (True, 1200)
    flip(tmp_path / "MultiMNIST_index_test.npf", 1000)
    result = rs.verify(tmp_path)
    assert (places(result), result.rescue) == ([("MultiMNIST_index_test.npf", None, None)], ())


@pytest.mark.parametrize(("compress", "name"), [(gzip.compress, "GZIP"), (zlib.compress, "ZLIB")])
def test_the_compression_type_is_named_whatever_the_file_is_called(tmp_path, compress, name):
    (file := tmp_path / "plain.tfrecord").write_bytes(compress(framed(RECORDS)))
    result = rs.verify(file)
    assert (result.ok, result.records, result.compression_type) == (True, 40, (name,))
    assert f'compression_type="{name}"' in str(result)
    assert f'compression_type="{name}"' in str(rs.inspect(file))


def test_a_plain_file_may_start_like_gzip(tmp_path):
    file = write(tmp_path / "a.gz", [bytes(0x088B1F), b"more"])
    assert file.read_bytes().startswith(b"\x1f\x8b\x08")
    result = rs.verify(file)
    assert (result.ok, result.records, result.compression_type) == (True, 2, ("",))
    assert rs.inspect(file).splits["train"].compression == "none"


def test_joined_zlib_streams_are_a_problem(tmp_path):
    (file := tmp_path / "a").write_bytes(zlib.compress(framed(RECORDS)) * 2)
    result = rs.verify(file)
    assert "2 zlib streams" in result.problems[0].reason
    assert (result.ok, result.records, len(result.rescue)) == (False, 80, 1)


@pytest.mark.parametrize(("compress", "name"), [(gzip.compress, "GZIP"), (zlib.compress, "ZLIB")])
def test_joined_streams_pass_only_if_tensorflow_reads_them_all(tf, tmp_path, compress, name):
    (file := tmp_path / "a").write_bytes(compress(framed(RECORDS)) * 2)
    read = len(list(tf.data.TFRecordDataset(str(file), name)))
    assert rs.verify(file).ok == (read == 80)


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"),
        (b"<!DOCTYPE html><html>Not found</html>", "HTML page"),
    ],
)
def test_another_kind_of_file_is_called_what_it_is(tmp_path, content, kind):
    file = numbered(tmp_path / "ours")[0]
    for path in (file, tmp_path / "foreign.tfrecord"):
        path.write_bytes(content)
        (problem,) = rs.verify(path).problems
        assert kind in problem.reason
    with pytest.raises(rs.Error, match=kind):
        rs.inspect(tmp_path / "foreign.tfrecord")


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_a_length_that_lies_allocates_nothing(tmp_path, compress):
    (file := tmp_path / "a").write_bytes(compress(framed(RECORDS) + header(2**31 - 1) + b"abc"))
    verify, inspect = rs.verify, rs.inspect
    tracemalloc.start()
    try:
        assert places(verify(file)) == [("a", 40, STARTS[40])]
        with pytest.raises(rs.Error, match=f"record 40, at byte {STARTS[40]}"):
            inspect(file)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_5000_shards_need_few_descriptors(tmp_path):
    for shard in range(5000):
        write(tmp_path / f"train-{shard:05}-of-05000", RECORDS[:2])

    limit = limited("RLIMIT_NOFILE", 256)
    for command in ("verify", "inspect"):
        assert "10,000 records in 5,000 files" in run(command, tmp_path, **limit).stdout


LARGE = {
    "small records": lambda chance: chance.randbytes(chance.randrange(2000)),
    "large records": lambda chance: chance.randbytes(chance.randrange(5 << 20)),
    "records inside records": lambda chance: framed(RECORDS * chance.randrange(9)),
}


@pytest.mark.parametrize("kind", LARGE)
def test_a_large_file_is_counted_hashed_and_checked_at_every_seam(tmp_path, kind):
    chance, records, size = random.Random(1), [], 0
    while size < 18 << 20:
        records.append(LARGE[kind](chance))
        size += len(records[-1]) + 16
    starts = offsets(records)
    rs.build(rs.recipes.Repack(write(tmp_path / "a", records)), tmp_path / "out", quiet=True)
    (file,) = (tmp_path / "out").glob("train*")
    for path in (tmp_path / "a", file):
        result = rs.verify(path)
        assert (result.ok, result.records) == (True, len(records))
    for at in (0, (2 << 20) - 1, 2 << 20, (5 << 20) + 77, size - 1):
        record = int(np.searchsorted(starts, at, "right")) - 1
        flip(tmp_path / "a", at)
        assert places(rs.verify(tmp_path / "a"))[0] == ("a", record, starts[record])
        flip(tmp_path / "a", at)
    os.truncate(tmp_path / "a", size - 1)
    assert places(rs.verify(tmp_path / "a"))[0] == ("a", len(records) - 1, starts[-2])
    write(file, [records[1], records[0], *records[2:]])
    assert "hash" in rs.verify(file).problems[0].reason


def test_deep_finds_what_is_wrong_behind_right_crcs(tmp_path):
    jpeg = encoded(np.random.default_rng(0).integers(0, 256, (32, 32, 3)), "jpeg")
    records = [example(photo=[jpeg], label=[1])] * 9
    records[2], records[5] = example(photo=[jpeg[:-200]], label=[1]), b"\x0a\x7fno Example"
    file, starts = write(tmp_path / "a", records), offsets(records)
    assert rs.verify(file).ok
    result = rs.verify(file, deep=True)
    assert places(result) == [("a", 2, starts[2]), ("a", 5, starts[5])]
    assert "'photo'" in result.problems[0].reason


def test_deep_holds_arrays_against_the_schema(tmp_path):
    recipe = rs.recipes.Custom({"train": range(4)}, lambda n: {"x": np.zeros(3, np.float32)})
    rs.build(recipe, tmp_path, quiet=True)
    assert rs.verify(tmp_path, deep=True).ok
    (file,) = tmp_path.glob("train*")
    write(file, [*payloads(file)[:3], example(x=[bytes(11)])])
    assert [each.record for each in rs.verify(tmp_path, deep=True).problems] == [3, None]


def test_records_that_are_no_examples_are_counted_and_verified(tmp_path):
    file = write(tmp_path / "a", [b"\xff plain bytes"] * 5)
    result = rs.verify(file, deep=True)
    assert (result.ok, result.records) == (True, 5)
    assert "no Examples" in str(result)


def test_a_path_that_does_not_exist_is_an_error(tmp_path):
    assert "no such file" in run("verify", tmp_path / "absent", status=1).stderr


@pytest.mark.parametrize(("format", "ok"), [("jpeg", False), (None, False), ("raw", True)])
def test_raw_pixels_under_the_key_of_picture_files_fail_a_deep_check(tmp_path, format, ok):
    with rs.Writer(tmp_path / "a.tfrecord") as writer:
        for shade in range(2):
            writer.write({"image/encoded": bytes([shade + 9]) * 48, "image/format": format})
    result = rs.verify(tmp_path / "a.tfrecord", deep=True)
    assert [problem.record for problem in result.problems] == ([] if ok else [0, 1])
