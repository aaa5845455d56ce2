import gzip
import random

from support import contents, run, words_of
from tools.framed import flip, framed, numbered, offsets, write


def test_each_uncompressed_file_gets_its_offsets_and_sizes(tmp_path):
    chance = random.Random(0)
    records = [chance.randbytes(chance.randrange(3000)) for _ in range(2000)]
    write(tmp_path / "in/a.tfrecord", records)
    write(tmp_path / "in/b.tfrecord", [b"", b"abc"])
    (tmp_path / "in/c.tfrecord").write_bytes(gzip.compress(framed([b"abc"])))
    assert "c.tfrecord" in run("dali-index", tmp_path / "in", "-o", tmp_path / "idx").stdout
    lines = [
        f"{at} {len(each) + 16}\n" for at, each in zip(offsets(records), records, strict=False)
    ]
    assert contents(tmp_path / "idx") == {
        "a.tfrecord.idx": "".join(lines).encode(),
        "b.tfrecord.idx": b"0 16\n16 19\n",
    }


def test_a_damaged_file_gets_no_index(tmp_path):
    flip(write(tmp_path / "a", [bytes(1 << 20)] * 3), 3 << 20)
    assert "record 2" in run("dali-index", tmp_path / "a", "-o", tmp_path / "idx", status=1).stderr
    assert contents(tmp_path / "idx") == {}


def test_compressed_files_get_a_command_that_unpacks_them(tmp_path):
    numbered(tmp_path / "SOURCE", compression="gzip")
    message = run("dali-index", "SOURCE", "-o", "idx", status=1, cwd=tmp_path).stderr
    assert not list(tmp_path.rglob("*.idx"))
    run(*words_of(message.rpartition("recordsmith ")[2]), cwd=tmp_path)
    assert "compressed" not in run("dali-index", "OUT", "-o", "idx", cwd=tmp_path).stdout
    assert contents(tmp_path / "idx")


def test_what_cannot_work_is_refused(tmp_path):
    numbered(tmp_path / "a")
    numbered(tmp_path / "b")
    assert "share" in run("dali-index", "a", "b", "-o", "idx", status=1, cwd=tmp_path).stderr
    assert "train*" in run("dali-index", "a", "-o", "a", status=2, cwd=tmp_path).stderr
    assert not list(tmp_path.rglob("*.idx"))
