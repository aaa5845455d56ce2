"""What differs between Linux, macOS and Windows. Each test holds on all of them."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest
from sources.folders import folder, images, picture, refusal
from support import COMMAND, KILLED, WINDOWS, contents, needs_posix, payloads, run

import recordsmith as rs
from recordsmith._text import _windows_word

DYING = [sys.executable, Path(__file__).parents[1] / "engine/dying.py"]


def literal(path):
    """The form in which Windows takes any name and any length."""
    return Path(rf"\\?\{path}") if WINDOWS else path


def numbers(start, *splits):
    items = {split: range(start, start + 5) for split in splits or ["train"]}
    return rs.recipes.Custom(items, lambda n: {"n": n})


@pytest.fixture
def ignores_case(tmp_path):
    (tmp_path / "probe").touch()
    return (tmp_path / "PROBE").exists()


def test_names_that_windows_reserves_and_paths_past_its_limit(tmp_path):
    deep = "/".join(["d" * 100] * 3)
    names = ["aux/con.jpg", "aux/nul.jpg", f"dog/{deep}/1.jpg", "dog/prn.jpg"]
    folder(literal(tmp_path / "source"), names)
    assert sorted(images(tmp_path / "source").labels()) == names
    (tmp_path / "source/list.csv").write_text("\n".join(f"{name},x" for name in names))
    assert sorted(images(tmp_path / "source/list.csv").labels()) == names

    out = tmp_path / deep / "out"
    rs.build(rs.recipes.Images({"aux": tmp_path / "source"}, names="{split}.tfrecord"), out)
    assert len(payloads(literal(out) / "aux.tfrecord")) == 4 and rs.verify(out, deep=True).ok
    rs.export(out, out.parent / "pictures")
    exported = contents(literal(out.parent / "pictures")).values()
    assert all(picture(name) in exported for name in names)


@pytest.mark.parametrize("spell", [str, Path.as_posix, lambda path: str(literal(path))])
def test_a_list_of_absolute_paths_gives_names_from_its_folder(tmp_path, spell):
    source = folder(tmp_path / "source", ["cat/1.jpg", "dog/2.jpg"])
    first, second = spell(source / "cat/1.jpg"), spell(source / "dog/2.jpg")
    (source / "list.csv").write_text(f"{first},cat\n{second[0].lower()}{second[1:]},dog\n")
    assert images(source / "list.csv").labels() == {"cat/1.jpg": 0, "dog/2.jpg": 1}


def test_a_list_may_lead_out_of_its_folder(tmp_path):
    outside = folder(tmp_path / "elsewhere", ["1.jpg", "2.jpg"])
    (lists := tmp_path / "lists").mkdir()
    (lists / "list.csv").write_text(f"{outside / '1.jpg'},cat\n../elsewhere/2.jpg,dog\n")
    stored = [record["image/encoded"] for record in images(lists / "list.csv").records()]
    assert sorted(stored) == [picture("1.jpg"), picture("2.jpg")]


@pytest.mark.parametrize("typed", ["letters/A.jpg", "Letters/a.jpg"])
def test_a_name_in_other_capitals_is_not_taken_for_the_file(tmp_path, typed):
    """Unpacking on Windows or a Mac keeps one of A.jpg and a.jpg, which had different labels."""
    source = folder(tmp_path / "source", ["letters/a.jpg", "letters/b.jpg"])
    (source / "list.csv").write_text(f"letters/a.jpg,small\n{typed},big\nletters/b.JPG,big")
    assert typed in refusal(source / "list.csv")
    built = images(source / "list.csv", on_error="skip")
    assert sorted(built.labels()) == ["letters/a.jpg", "letters/b.jpg"]


def test_splits_that_differ_only_in_case_never_share_a_file(tmp_path, ignores_case):
    rs.build(numbers(0, "a"), tmp_path / "out")
    before = contents(tmp_path / "out")
    if ignores_case:
        with pytest.raises(rs.Error, match="differ only in case"):
            rs.build(numbers(0, "a", "A"), tmp_path / "out", overwrite=True)
        assert contents(tmp_path / "out") == before
    else:
        rs.build(numbers(0, "a", "A"), tmp_path / "out", overwrite=True)
        assert [len(rs.open(tmp_path / "out", split=split)) for split in "aA"] == [5, 5]


def test_a_strangers_file_in_other_capitals_stays(tmp_path, ignores_case):
    out = folder(tmp_path / "out", {"TRAIN-00000-of-00001.tfrecord": b"mine"})
    if ignores_case:
        with pytest.raises(rs.Error, match="which it did not write"):
            rs.build(numbers(0), out)
    else:
        rs.build(numbers(0), out)
    assert (out / "TRAIN-00000-of-00001.tfrecord").read_bytes() == b"mine"


def test_a_kill_loses_nothing_when_a_file_only_changes_its_capitals(tmp_path):
    source = folder(tmp_path / "source", ["cat/1.jpg", "dog/2.jpg"])

    def die_at(moment):
        out = tmp_path / str(moment)
        rs.build(rs.recipes.Images(source, names="a.tfrecord"), out)
        command = ["build", "images", source, "--names", "A.tfrecord", "--overwrite", "--quiet"]
        return out, subprocess.run([*DYING, str(moment), *command, "-o", out], capture_output=True)

    calm, counted = die_at(0)
    for moment in range(int(counted.stdout) - 24, int(counted.stdout), 2):
        out, killed = die_at(moment)
        assert killed.returncode == KILLED
        # Any build completes the swap that it finds, even one that is then refused.
        with pytest.raises(rs.Error):
            rs.build(rs.recipes.Images(tmp_path / "absent"), out)
        assert rs.verify(out).ok, moment
    assert sorted(contents(calm)) == ["A.tfrecord", "recordsmith.json"]


def test_a_data_set_can_be_replaced_while_it_is_read(tmp_path):
    def recipe(first):
        return rs.recipes.Custom(range(first, first + 300), lambda n: {"n": n, "": bytes(100_000)})

    rs.build(recipe(0), tmp_path)
    batches = rs.open(tmp_path).batches(10)
    assert next(batches)["n"].tolist() == list(range(10))
    rs.build(recipe(1000), tmp_path, overwrite=True)
    assert [n for batch in batches for n in batch["n"]] == list(range(10, 300))
    assert rs.open(tmp_path)[0]["n"] == 1000 and rs.verify(tmp_path).ok
    assert sorted(contents(tmp_path)) == ["recordsmith.json", "train-00000-of-00001.tfrecord"]


def test_a_file_that_another_program_holds_costs_nothing(tmp_path):
    source = folder(tmp_path / "source", ["cat/1.jpg", "dog/2.jpg"])
    run("build", "images", source, "-o", tmp_path / "out")
    again = ["build", "images", source, "--resize", 4, "--overwrite", "-o"]
    with open(tmp_path / "out/train-00000-of-00001.tfrecord", "rb"):
        said = run(*again, tmp_path / "out", status=int(WINDOWS)).stderr
        assert ("Close the program" in said) == WINDOWS
    for name in "out", "calm":
        run(*again, tmp_path / name)
    assert contents(tmp_path / "out") == contents(tmp_path / "calm")


def test_a_pipe_gets_any_letter_and_a_pattern_is_not_expanded(tmp_path):
    source = folder(tmp_path / "source", ["鳥/1.jpg", "Éland/2.jpg", "Éland/3.jpeg"])
    folder(tmp_path, ["a.jpg", "b.jpg"])
    run("build", "images", source, "--include", "*.jpg", "-o", "out", cwd=tmp_path)
    shown = run("inspect", "out/train*", cwd=tmp_path).stdout
    assert "鳥" in shown and "Éland" in shown and "2 records" in shown


@pytest.mark.parametrize(
    ("text", "word"),
    [
        (r"C:\photos\train.csv", r"C:\photos\train.csv"),
        ("my photos & more", '"my photos & more"'),
        ("a,b", '"a,b"'),
        ("train[:10%]", '"train[:10%]"'),
        ("my photos\\", '"my photos\\\\"'),
        ("$([^/]+)$", '"$([char]36)([^/]+)$"'),
        ("%PATH%", '"$([char]37)PATH$([char]37)"'),
        ('$(calc)`"', '"$([char]36)(calc)$([char]96)$([char]34)"'),
        ("\x1b[2J\u201d", '"$([char]27)[2J$([char]8221)"'),
    ],
)
def test_a_word_for_powershell_and_cmd(text, word):
    assert _windows_word(text) == word


def test_the_shell_runs_a_printed_command(tmp_path):
    out = tmp_path / "it's mine & (more)"
    printed = run("demo", "-o", out).stdout
    (arguments,) = (
        line.split("recordsmith", 1)[1] for line in printed.split("\n") if "0:3" in line
    )
    command = f'"{COMMAND[0]}" -m recordsmith{arguments}'
    assert b"record 2" in subprocess.check_output(command, shell=True)


@needs_posix("fcntl")
@pytest.mark.parametrize("refusal", [None, errno.ENOTSUP, errno.EIO])
def test_a_mac_is_asked_to_empty_the_drives_cache(tmp_path, monkeypatch, refusal):
    full, plain = [], []

    def control(descriptor, command):
        assert command == 51
        full.append(os.fstat(descriptor).st_ino)
        if refusal:
            raise OSError(refusal, os.strerror(refusal))

    monkeypatch.setattr("fcntl.F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr("fcntl.fcntl", control)
    monkeypatch.setattr(os, "fsync", lambda descriptor: plain.append(os.fstat(descriptor).st_ino))
    if refusal == errno.EIO:
        with pytest.raises(rs.Error, match="Input/output error"):
            rs.build(numbers(0), tmp_path)
        return
    rs.build(numbers(0), tmp_path)
    assert {path.stat().st_ino for path in (tmp_path, *tmp_path.glob("[!.]*"))} <= set(full)
    assert sorted(plain) == (sorted(full) if refusal else [])
