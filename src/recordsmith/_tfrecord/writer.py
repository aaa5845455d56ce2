"""Writing one record file by hand."""

import threading
import warnings
import weakref
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from recordsmith._arrays import Data, Spans
from recordsmith._errors import Error
from recordsmith._storage import PathLike, Sink, StoragePath, storage_path, system
from recordsmith._tfrecord.compression import Envelope, checked_compression, compress
from recordsmith._tfrecord.encode import encode_batch, encode_record
from recordsmith._tfrecord.frames import frame

_BUFFER = 1 << 20
_LEAST_SIDE = 8
_open_writers: "weakref.WeakSet[Writer]" = weakref.WeakSet()


class Writer:
    """Writes a TFRecord file, which appears under its name only when it is closed cleanly.

    `compression` is "none", "gzip" or "zlib". Threads may share a writer, but processes may not.
    """

    def __init__(self, path: PathLike, *, compression: str | None = "none") -> None:
        self._envelope = Envelope(checked_compression(compression))
        self._path = storage_path(path)
        if self._path.children():
            raise Error(f"cannot write {self._path}: it is a folder")
        self._sink = self._path.create()
        self._guard = weakref.finalize(self, _never_closed, self._sink, self._path)
        self._sink.write(self._envelope.header())
        system.reuse_freed_memory()
        self._buffer = bytearray()
        self._ended: str | None = None
        self._lock = threading.RLock()
        _open_writers.add(self)

    def write(self, record: Mapping[str, Any] | bytes) -> None:
        """Add an Example with these features, or a payload as it is."""
        if type(record) is dict or isinstance(record, Mapping):
            self._add(encode_record(record, _refuse_pixels))
        elif isinstance(record, bytes | bytearray | memoryview):
            self._add(frame(Spans.of_string(bytes(record))).data.data)
        else:
            raise Error(f"a record is a dict or bytes, not {type(record).__name__}")

    def write_batch(self, columns: Mapping[str, Any]) -> None:
        """Add an Example for each row. A column is an array or a list, with a row a record."""
        if not isinstance(columns, Mapping):
            raise Error(f"a batch is a dict of columns, not {type(columns).__name__}")
        for key, column in columns.items():
            if isinstance(column, list | tuple) and np.ndarray in map(type, column):
                for value in column:
                    _refuse_pixels({key: value})
            elif isinstance(column, np.ndarray) and column.ndim > 2 and len(column):
                _refuse_pixels({key: column[0]})
        self._add(encode_batch(columns).data.data)

    def close(self) -> None:
        """Finish the file and give it its name."""
        with self._lock:
            if self._ended == "closed":
                return
            self._check_open()
            self._ended = "closed"
            try:
                self._flush(b"")
                self._sink.write(self._envelope.trailer())
                self._sink.commit()
            except BaseException:
                self._discard()
                raise
            self._guard.detach()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()
        else:
            self._discard()

    def _add(self, frames: bytes | memoryview) -> None:
        if len(self._buffer) + len(frames) < _BUFFER and not self._ended:
            # A lock would cost a quarter of a small write. Appending is atomic, and if the writer
            # is still open afterwards, `close` has yet to take the buffer.
            self._buffer += frames
            if not self._ended:
                return
        with self._lock:
            self._check_open()
            self._flush(np.frombuffer(frames, np.uint8))

    def _check_open(self) -> None:
        if self._ended:
            raise Error(f"the writer of {self._path} was {self._ended}")

    def _flush(self, more: Data) -> None:
        try:
            taken = self._buffer[:]
            del self._buffer[: len(taken)]  # Other threads may have appended since.
            for data in (taken, more):
                self._envelope.add(data)
                self._sink.write(compress(data, self._envelope.compression))
        except BaseException:
            self._discard()  # Some of the bytes may be missing, so the file must never appear.
            raise

    def _discard(self) -> None:
        with self._lock:
            if self._guard.detach():
                self._ended = "abandoned after an error"
                self._sink.abandon()


def _refuse_pixels(record: Mapping[str, Any]) -> None:
    for key, value in record.items():
        if isinstance(value, np.ndarray) and value.ndim > 1 and _is_picture(str(key), value):
            raise Error(
                f"{key!r} is a decoded picture, {value.dtype} of shape {value.shape}, which would "
                "become a flat list of numbers. Give a picture file's bytes, as "
                "recordsmith.open(..., decode=False) does, or build with recipes.Custom, which "
                "keeps arrays. If you do want the flat list, give the array's ravel()."
            )


def _is_picture(key: str, array: NDArray[Any]) -> bool:
    """Tell pixels from other arrays, such as boxes or a matrix of features."""
    large = sum(side >= _LEAST_SIDE for side in array.shape) >= 2
    channels = array.ndim > 2 and bool({array.shape[-1], array.shape[-3]} & {1, 3, 4})
    if key.endswith("/encoded"):
        return True
    if array.dtype in (np.uint8, np.uint16):
        return large or channels
    return array.dtype.kind == "f" and large and channels


def _disown_after_fork() -> None:
    """The draft belongs to the parent, so a child may neither write to it nor delete it."""
    for writer in _open_writers:
        writer._lock = threading.RLock()
        if writer._guard.detach():
            writer._ended = "opened by the parent of this process; give each process its own file"


system.call_in_forked_child(_disown_after_fork)


def _never_closed(sink: Sink, path: StoragePath) -> None:
    sink.abandon()
    warnings.warn(f"{path} was not written, because its Writer was never closed", stacklevel=1)
