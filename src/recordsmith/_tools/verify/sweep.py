"""One large, uncompressed file checked on many cores, and read only once."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Executor, Future

import numpy as np

from recordsmith import _native
from recordsmith._arrays import Bytes
from recordsmith._dataset.file import RecordFile
from recordsmith._dataset.filehash import FileHash
from recordsmith._tools.verify.meter import Meter

Piece = tuple[Bytes, int, int, int]
"""Its bytes, where its run of intact records starts and stops, and how many they are."""


def sweep(file: RecordFile, pool: Executor, ahead: int, meter: Meter) -> tuple[int, str] | None:
    """The record count and, of a listed file, the hash. None if it must be read in order to tell.

    Each piece is scanned from what looks like its first header. Those guesses are proved by the
    seams: the end of one piece and the start of the next must make whole records.
    """
    done, records, file_hash, rest = 0, 0, FileHash(), np.empty(0, np.uint8)
    for data, start, stop, count in _pieces(file, pool, ahead):
        seam = np.concatenate([rest, data[:start]])
        starts, _, consumed, _, _ = _native.scan(seam)
        if consumed != len(seam):
            break
        if file.listed:
            file_hash.update(data)
        records, rest = records + len(starts) + count, data[stop:]
        done += len(data)
        meter.advance(len(data))
    if done == file.size and not len(rest):
        return records, file_hash.hexdigest()
    meter.advance(-done)
    return None


def _pieces(file: RecordFile, pool: Executor, ahead: int) -> Iterator[Piece]:
    pending: deque[Future[Piece]] = deque()
    size = 2 * file.path.block  # larger pieces leave the cache before they are hashed
    for start in range(0, file.size, size):
        pending.append(pool.submit(_scan, file, start, min(start + size, file.size)))
        if len(pending) > ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def _scan(file: RecordFile, start: int, stop: int) -> Piece:
    data = file.path.read([(start, stop)])
    first = _native.find_header(data)
    starts, _, consumed, _, _ = _native.scan(data[first:])
    return data, first, first + consumed, len(starts)
