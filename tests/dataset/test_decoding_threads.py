"""Errors, interruptions and memory, where threads decode."""

import gc
import os
import signal
import sqlite3
import subprocess
import sys
import threading
import time
import tracemalloc
from collections import deque
from contextlib import closing, suppress
from itertools import islice

import numpy as np
import pytest
from dataset.samples import KEY, column, encoded, ids, noise, opened, plain, write
from support import framed, needs_posix

import recordsmith as rs

COUNT = 120
READERS = {
    "loader": lambda data, size=8: rs.Loader(data, size, size=128, fit="random", workers=3),
    "floats": lambda data, size=8: rs.Loader(data, size, size=200, mean=0, std=1, workers=7),
    "batches": lambda data, size=8: data.batches(size),
}
every_reader = pytest.mark.parametrize("read", READERS.values(), ids=READERS)


@pytest.fixture(scope="module")
def files():
    return [encoded(noise(n, 160, 120), "JPEG") for n in range(COUNT)]


@pytest.fixture(scope="module")
def path(tmp_path_factory, files):
    return write(tmp_path_factory.mktemp("threads") / "a.tfrecord", {KEY: files})


@pytest.fixture
def threads():
    """Lists the threads that have started since the test did. No garbage is collected."""
    before = set(threading.enumerate())

    def started():
        for thread in set(threading.enumerate()) - before:
            # A slow disk starts these. All readers share them, and they end once they are idle.
            if thread.name == "recordsmith-storage":
                thread.join(5)
        return set(threading.enumerate()) - before

    gc.collect()
    gc.disable()
    yield started
    gc.enable()


@every_reader
@pytest.mark.parametrize("damage", [lambda file: file[:3000], lambda _: b"<html>", lambda _: b""])
def test_the_first_bad_picture_raises_in_its_turn(tmp_path, files, threads, read, damage):
    write(tmp_path / "a.tfrecord", {KEY: files[:20]})
    bad = [damage(file) if n in (43, 44, 58, 90) else file for n, file in enumerate(files)]
    write(tmp_path / "b.tfrecord", {KEY: bad})
    found = []
    with pytest.raises(rs.Error, match=rf"b\.tfrecord: record 43: cannot decode '{KEY}'"):
        found.extend(read(rs.open(tmp_path), 30))
    assert ids(found) == [*range(20), *range(40)]
    assert not threads()


def test_a_record_without_its_picture_is_named(tmp_path, files):
    with pytest.raises(rs.Error, match=r"record 2: .* has none"):
        list(rs.Loader(opened(tmp_path, [*files[:2], None]), 3, size=8))


def bytes_left_by(read, argument, taken):
    """Take some batches, up to any error, and measure what stays allocated."""

    def take():
        with suppress(rs.Error):
            deque(islice(read(argument), taken), maxlen=0)

    take()  # Whatever is imported or cached is not counted.
    tracemalloc.start()
    try:
        take()
        return tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


@every_reader
@pytest.mark.parametrize("taken", [1, 13, 99])
@pytest.mark.parametrize("bad", [None, 30], ids=["sound", "damaged"])
def test_an_ended_pass_leaves_neither_threads_nor_pixels(
    tmp_path, files, threads, read, taken, bad
):
    pictures = opened(tmp_path, [b"?" if n == bad else file for n, file in enumerate(files)])
    assert bytes_left_by(read, pictures, taken=taken) < 200_000
    assert not threads()


@pytest.mark.parametrize("damaged", [False, True])
def test_an_ended_pass_over_small_records_leaves_nothing(tmp_path, threads, damaged):
    records = rs.recipes.MultiMNIST("sample", per_digit=30).open("test").payloads()
    content = framed(*records)
    (tmp_path / "a").write_bytes(content[: len(content) - damaged])
    for taken in 1, 999:
        assert bytes_left_by(rs.open(tmp_path / "a").batches, 100, taken=taken) < 200_000
        assert not threads()


def test_an_iterator_that_is_only_left_alone_keeps_no_thread(path, threads):
    loader = rs.Loader(rs.open(path), 2, size=8, workers=2)
    first = next(batches := iter(loader))
    deadline = time.monotonic() + 30
    while threads():  # A thread that is only just being started cannot be joined.
        assert time.monotonic() < deadline
        time.sleep(0.01)
    assert plain([first, *batches]) == plain(loader)


@every_reader
def test_decoding_goes_on_where_no_thread_can_start(path, monkeypatch, read):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    wanted = plain(read(rs.open(path)))
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert plain(read(rs.open(path))) == wanted


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("options", [{}, {"progressive": True}], ids=str)
@every_reader
@needs_posix("fork")
def test_a_forked_child_goes_on(tmp_path, read, options):
    files = [encoded(noise(n, 160, 120), "JPEG", **options) for n in range(COUNT)]
    pictures = rs.open(write(tmp_path / "a", {KEY: files}, compression="gzip"))
    wanted, batches = plain(read(pictures))[1:], iter(read(pictures))
    next(batches)
    if not (child := os.fork()):
        try:
            signal.alarm(30)
            os._exit(plain(batches) != wanted)
        finally:
            os._exit(2)
    assert plain(batches) == wanted
    assert os.waitpid(child, 0)[1] == 0


def python(path, program):
    start = (
        "import threading, recordsmith as rs\n"
        f"data = rs.open({str(path)!r})[list(range({COUNT})) * 5000]\n"
        "loader = rs.Loader(data, 64, size=224, fit='random', workers=3)\n"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-uc", start + program], text=True, **pipes)


@needs_posix("signal that one process can send another")
def test_ctrl_c_leaves_no_thread(path):
    program = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "try:\n"
        "    for number, batch in enumerate(loader):\n"
        "        if number == 2: print('going')\n"
        "except KeyboardInterrupt:\n"
        "    print(threading.active_count())"
    )
    with python(path, program) as process:
        assert process.stdout.readline() == "going\n"
        process.send_signal(signal.SIGINT)
        assert (*process.communicate(timeout=60), process.returncode) == ("1\n", "", 0)


def test_the_process_may_end_within_an_epoch(path):
    with python(path, "a, b = iter(loader), data.batches(64); next(a), next(b)") as process:
        assert (*process.communicate(timeout=60), process.returncode) == ("", "", 0)


@pytest.mark.parametrize("layout", ["png", "capsules"])
def test_each_batch_is_the_callers_own(tmp_path, path, layout):
    recipe = rs.recipes.MultiMNIST("sample", per_digit=2, layout=layout)
    rs.build(recipe, tmp_path, splits=["test"])
    for source in rs.open(path), rs.open(tmp_path), recipe.open("test"):
        for read in rs.Loader, rs.Dataset.batches:
            wanted = [plain(batch) for batch in read(source, 16)]
            assert plain(list(read(source, 16))) == wanted
            for batch, unchanged in zip(read(source, 16), wanted, strict=True):
                assert plain(batch) == unchanged
                for values in batch.values():
                    for array in values if isinstance(values, list) else [values]:
                        assert array.flags.c_contiguous and array.flags.aligned
                        array[...] = 7


@pytest.mark.filterwarnings("error")
def test_pytorch_shares_a_batchs_memory(path):
    torch = pytest.importorskip("torch", reason="needs PyTorch")
    for read in READERS["loader"], READERS["floats"]:
        batch = next(iter(read(rs.open(path))))
        for array in batch.values():
            torch.from_numpy(array).zero_()
        assert not np.any(column([batch], KEY)) and not batch["id"].any()


def test_many_idle_workers_all_end(path, threads):
    """Workers that wake late, as they do while the GIL is held, must not go on to wait for ever."""
    batches = iter(rs.Loader(rs.open(path), 1, size=16, workers=64))
    for _ in range(8):
        next(batches)
        sum(range(3_000_000))
    for _ in range(2):  # The reading thread may start workers until it has ended.
        for thread in filter(threading.Thread.is_alive, threads()):  # One may be just starting.
            thread.join(10)
    assert not threads()


def test_small_files_of_large_pictures_are_not_decoded_far_ahead(tmp_path, threads):
    data = opened(tmp_path, [encoded(np.zeros((2000, 3000, 3), np.uint8))] * 40)
    tracemalloc.start()
    try:
        batches = data.batches(4)
        batch_bytes = sum(picture.nbytes for picture in next(batches)[KEY])
        for thread in threads():
            thread.join(30)
        assert tracemalloc.get_traced_memory()[0] < 2.5 * batch_bytes
    finally:
        tracemalloc.stop()


def test_batches_call_a_users_function_on_the_users_thread():
    with closing(sqlite3.connect(":memory:")) as database:

        def to_record(n):
            return {"n": database.execute("select ?", [n]).fetchone()[0], "image": noise(n, 4, 4)}

        data = rs.recipes.Custom(range(1200), to_record, pictures="image").open()
        assert [n for batch in data.batches(50) for n in batch["n"]] == list(range(1200))


def test_a_batchs_memory_is_used_again_only_once_no_part_of_it_is_held(path):
    def corners(keep):
        return [keep(batch[KEY][3:, :2, :2]) for batch in rs.Loader(rs.open(path), 6, size=512)]

    wanted = corners(np.copy)
    for keep in np.asarray, memoryview, np.from_dlpack:
        assert np.array_equal(corners(keep), wanted)
