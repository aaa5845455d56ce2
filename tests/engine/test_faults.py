"""Each fault gives one clear error, and costs nothing that was there."""

import ctypes
import errno
import json
import os
import shutil
import stat
import threading
import time
from types import SimpleNamespace

import pytest
from support import WINDOWS, contents, limited, make_photos, needs_posix, run

import recordsmith as rs
from recordsmith._engine.threads import ThreadedRun

DIGITS = ["build", "multimnist", "sample", "--per-digit", 50, "--split", "train"]


@pytest.fixture
def out(tmp_path):
    """Holds an earlier data set, which must be as it was when the test ends."""
    rs.build(rs.recipes.Classwise("sample"), tmp_path / "out", splits="train")
    before = contents(tmp_path / "out")
    yield tmp_path / "out"
    assert contents(tmp_path / "out") == before


@needs_posix("limit on a file's size")
def test_a_disk_that_fills_and_is_then_freed(out, tmp_path):
    limit = limited("RLIMIT_FSIZE", 10 << 20)
    for folder in out, tmp_path / "new":
        error = run(*DIGITS, "-o", folder, "--overwrite", "--quiet", status=1, **limit).stderr
        assert error.startswith("error: cannot write") and error.count("\n") == 1
    assert "Kept" in run(*DIGITS, "-o", tmp_path / "new").stdout
    run(*DIGITS, "-o", tmp_path / "calm")
    assert contents(tmp_path / "new") == contents(tmp_path / "calm")


def test_a_build_that_cannot_fit_stops_at_once(out, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=5_000_000))
    with pytest.raises(rs.Error, match=r"needs about 18\.\d MB, but .* only 5\.0 MB free"):
        rs.build(rs.recipes.Nosaic("sample"), out, overwrite=True)
    assert not (out / ".recordsmith/staging").exists()


@needs_posix("mode bits for folders")
def test_a_read_only_folder_refuses_a_build_but_not_a_reader(out):
    def obey_permissions():
        if os.geteuid() == 0:
            assert ctypes.CDLL(None).prctl(24, 1) == 0  # PR_CAPBSET_DROP, CAP_DAC_OVERRIDE

    for path in [out, *out.rglob("*")]:
        path.chmod(path.stat().st_mode & ~0o222)
    error = run(*DIGITS, "-o", out, "--overwrite", preexec_fn=obey_permissions, status=1).stderr
    assert error == f"error: cannot write to {out}: Permission denied\n"
    run("verify", out, preexec_fn=obey_permissions)


@pytest.mark.parametrize("change", [os.unlink, lambda path: path.write_bytes(b"shorter")])
def test_a_source_file_that_vanishes_or_changes_midway(out, tmp_path, monkeypatch, change):
    photos, run_on_threads = make_photos(tmp_path / "photos"), ThreadedRun.run

    def change_then_run(*arguments):
        change(photos / "dog/001.jpg")
        return run_on_threads(*arguments)

    monkeypatch.setattr(ThreadedRun, "run", change_then_run)
    with pytest.raises(rs.Error, match=r"dog/001\.jpg"):
        rs.build(rs.recipes.Images(photos), out, overwrite=True, on_error="skip")


def test_an_exception_in_a_custom_function_names_the_item(out):
    recipe = rs.recipes.Custom({"train": range(9000)}, lambda n: {"n": 1 // (n - 7001)})
    threads = threading.active_count()
    with pytest.raises(rs.Error, match="item 7001 of train: ZeroDivisionError") as raised:
        rs.build(recipe, out, overwrite=True, workers=4)
    assert isinstance(raised.value.__cause__, ZeroDivisionError)
    assert threading.active_count() == threads


def test_a_second_build_into_the_folder_is_refused(tmp_path):
    errors = []

    def to_record(number):
        errors.append(run(*DIGITS, "-o", tmp_path, "--overwrite", status=1).stderr)
        return {"n": number}

    rs.build(rs.recipes.Custom({"train": [5]}, to_record), tmp_path)
    assert set(errors) == {
        f"error: another build is writing to {tmp_path}; wait for it, or stop it\n"
    }
    assert list(rs.open(tmp_path)) == [{"n": 5}]


@pytest.mark.parametrize("recipe", ["images", "multimnist", "repack"])
def test_a_missing_source(out, tmp_path, recipe):
    for folder in out, tmp_path / "new/deep":
        error = run("build", recipe, tmp_path / "absent", "-o", folder, "--overwrite", status=1)
        assert "absent" in error.stderr
    assert not (tmp_path / "new").exists()


def test_a_bad_image(out, tmp_path):
    (make_photos(tmp_path / "photos") / "cat/logo.jpg").write_text("<!DOCTYPE html><html></html>")
    error = run("build", "images", tmp_path / "photos", "-o", out, "--overwrite", status=1).stderr
    assert "cat/logo.jpg  an HTML page" in error


def test_nothing_after_a_failed_sync_is_trusted(tmp_path, monkeypatch):
    """Linux reports a lost write once. It then calls the file clean, whatever the disk holds."""
    recipe, real_sync, synced = rs.recipes.MultiMNIST("sample", per_digit=100), os.fsync, []

    def sync(descriptor):
        size = os.fstat(descriptor).st_size
        if size > 1 << 20:
            synced.append(size)
        if len(synced) == 2 and size == synced[1]:
            time.sleep(0.5)  # The next checkpoint is then waiting for this one.
            with open(next(tmp_path.glob("out/.recordsmith/staging/*/" + "?" * 32)), "r+b") as file:
                file.seek(synced[0] + 100)
                file.write(bytes(100))
            synced.append(0)
            raise OSError(errno.EIO, "Input/output error")
        real_sync(descriptor)

    monkeypatch.setattr(os, "fsync", sync)
    with pytest.raises(rs.Error, match="Input/output error"):
        rs.build(recipe, tmp_path / "out", splits="train", workers=1)
    monkeypatch.undo()
    (checkpoint,) = tmp_path.glob("out/.recordsmith/staging/*/*.json")
    assert json.loads(checkpoint.read_text())["size"] <= synced[0]
    for name in "out", "calm":
        rs.build(recipe, tmp_path / name, splits="train")
    assert contents(tmp_path / "out") == contents(tmp_path / "calm")


def test_a_folder_that_fails_to_sync_stops_the_build(tmp_path, monkeypatch):
    def sync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "fsync", sync)
    code = errno.EIO
    with pytest.raises(rs.Error, match="Input/output error"):
        rs.build(rs.recipes.Nosaic("sample"), tmp_path, splits="test")
    code = errno.EINVAL  # This only says that folders cannot be synced here.
    assert rs.build(rs.recipes.Nosaic("sample"), tmp_path, splits="test").records == {"test": 200}


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_a_disk_with_no_locks_gets_a_notice(tmp_path, monkeypatch, code):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr("msvcrt.locking" if WINDOWS else "fcntl.flock", flock)
    report = rs.build(rs.recipes.Nosaic("sample"), tmp_path, quiet=True)
    assert "has no locks" in report.notices[0] and rs.verify(tmp_path).ok
