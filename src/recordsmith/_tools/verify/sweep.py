"""One large, uncompressed file checked on many cores, and read only once."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from typing import NamedTuple

import numpy as np

from recordsmith._arrays import Bytes
from recordsmith._dataset.file import RecordFile
from recordsmith._dataset.filehash import FileHash
from recordsmith._tfrecord.frames import first_header, leading_frames
from recordsmith._tools.verify.meter import Meter


class _Piece(NamedTuple):
    """Some of a file's bytes, in which intact records lie from `start` to `stop`."""

    data: Bytes
    start: int
    stop: int
    records: int


def sweep(file: RecordFile, pool: Executor, ahead: int, meter: Meter) -> tuple[int, str] | None:
    """Return the record count and a listed file's hash, or None if it must be read in order.

    Each piece is scanned from what looks like its first header. Those guesses are proved by the
    seams: the end of one piece and the start of the next must make whole records.
    """
    done, records, file_hash, rest = 0, 0, FileHash(), np.empty(0, np.uint8)
    for data, start, stop, count in _pieces(file, pool, ahead):
        seam = np.concatenate([rest, data[:start]])
        if len((joined := leading_frames(seam)).data) != len(seam):
            break
        if file.listed:
            file_hash.update(data)
        records, rest = records + len(joined) + count, data[stop:]
        done += len(data)
        meter.advance(len(data))
    if done == file.size and not len(rest):
        return records, file_hash.hexdigest()
    meter.advance(-done)
    return None


def _pieces(file: RecordFile, pool: Executor, ahead: int) -> Iterator[_Piece]:
    pending: deque[Future[_Piece]] = deque()
    size = 2 * file.path.read_size  # larger pieces leave the cache before they are hashed
    for start in range(0, file.size, size):
        pending.append(pool.submit(_scan, file, start, min(start + size, file.size)))
        if len(pending) > ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def _scan(file: RecordFile, start: int, stop: int) -> _Piece:
    data = file.path.read([(start, stop)])
    frames = leading_frames(data[(first := first_header(data)) :])
    return _Piece(data, first, first + len(frames.data), len(frames))
