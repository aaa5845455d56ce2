"""One large, uncompressed file checked on many cores, and read only once."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from threading import Event

import numpy as np

from recordsmith import _native
from recordsmith._dataset.file import RecordFile
from recordsmith._dataset.filehash import FileHash
from recordsmith._tfrecord.spans import Bytes

PIECE = 8 << 20

Piece = tuple[Bytes, int, int, int]
"""Its bytes, where its run of intact records starts and stops, and how many they are."""


def sweep(file: RecordFile, pool: Executor, ahead: int, stopped: Event) -> tuple[int, str] | None:
    """The record count and, of a listed file, the hash. None if it must be read in order to tell.

    Each piece is scanned from what looks like its first header. Those guesses are proved by the
    seams: the end of one piece and the start of the next must make whole records.
    """
    records, file_hash, rest = 0, FileHash(), np.empty(0, np.uint8)
    for data, start, stop, count in _pieces(file, pool, ahead):
        seam = np.concatenate([rest, data[:start]])
        starts, _, consumed, _, _ = _native.scan(seam)
        if consumed != len(seam) or stopped.is_set():
            return None
        if file.listed:
            file_hash.update(data)
        records, rest = records + len(starts) + count, data[stop:]
    return None if len(rest) else (records, file_hash.hexdigest())


def _pieces(file: RecordFile, pool: Executor, ahead: int) -> Iterator[Piece]:
    pending: deque[Future[Piece]] = deque()
    for offset in range(0, file.size, PIECE):
        pending.append(pool.submit(_scan, file, offset))
        if len(pending) > ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def _scan(file: RecordFile, offset: int) -> Piece:
    data = file.place.read([(offset, min(offset + PIECE, file.size))])
    start = _native.find_header(data)
    starts, _, consumed, _, _ = _native.scan(data[start:])
    return data, start, start + consumed, len(starts)
