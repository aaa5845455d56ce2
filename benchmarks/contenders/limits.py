"""What the machine can do at best."""

import mmap
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import simplejpeg

from benchmarks.contenders import CORES, data, start_clock

_BLOCK = 2 << 20


def write(out: str, size: str, records: str) -> int:
    """So many bytes into one file, from a buffer that stays in the cache."""
    block = os.urandom(_BLOCK)
    start_clock()
    with open(f"{out}/a", "wb", buffering=0) as file:
        for _ in range(int(size) // _BLOCK):
            file.write(block)
        os.fsync(file.fileno())
    return int(records)


def read(source: str, records: str) -> int:
    buffer = mmap.mmap(-1, _BLOCK // 2)  # aligned to a page, which the kernel copies to fastest
    for path in Path(source).glob("*.tfr*"):
        with open(path, "rb", buffering=0) as file:
            while file.readinto(buffer):
                pass
    return int(records)


def check(source: str, threads: int | str = CORES) -> int:
    """libjpeg-turbo alone, to grey at one-eighth scale, on files already in memory."""

    def decode(jpeg: bytes) -> None:
        simplejpeg.decode_jpeg(jpeg, "GRAY", fastdct=True, min_height=1, min_width=1, min_factor=8)

    jpegs = [Path(path).read_bytes() for path, _ in data.photographs(source)]
    start_clock()
    with ThreadPoolExecutor(int(threads)) as pool:
        list(pool.map(lambda first: list(map(decode, jpegs[first::64])), range(64)))
    return len(jpegs)


def decode(source: str) -> int:
    """libjpeg-turbo alone, on all cores, from JPEGs in memory into a buffer in the cache."""
    import recordsmith as rs

    jpegs = 2 * [record["image/encoded"] for record in rs.open(source, decode=False)]

    def share(first: int) -> None:
        buffer = bytearray(224 * 224 * 3)
        for jpeg in jpegs[first::64]:
            simplejpeg.decode_jpeg(jpeg, "RGB", fastdct=True, buffer=buffer)

    start_clock()
    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(share, range(64)))
    return len(jpegs)


def decode_and_write(source: str, out: str, record_bytes: str) -> int:
    """libjpeg-turbo to RGB on all cores, and a record's worth of bytes written for each."""
    jpegs = [Path(path).read_bytes() for path, _ in data.photographs(source)]
    block = os.urandom(int(record_bytes))
    start_clock()
    with open(f"{out}/a", "wb", buffering=0) as file, ThreadPoolExecutor(CORES) as pool:

        def one(jpeg: bytes) -> None:
            simplejpeg.decode_jpeg(jpeg, "RGB", fastdct=True)
            file.write(block)

        list(pool.map(one, jpegs))
    return len(jpegs)


def tar(source: str, out: str, records: str) -> int:
    subprocess.run(["tar", "-cf", f"{out}/a.tar", "-C", source, "."], check=True)
    return int(records)
